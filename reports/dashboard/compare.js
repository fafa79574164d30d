// Two runs side by side.

const CHANGES = {
  "newly failing": "failed",
  "no longer judged": "unjudged",
  fixed: "passed",
  "still failing": "failed",
  "new": "passed",
  gone: "skipped",
  unchanged: "skipped",
};

/** A cell that failed and is now skipped or gone is not fixed: only a pass, or a caught control, is. */
function changeOf(before, after) {
  const good = (cell) => cell?.standing === "passed" || cell?.standing === "caught";
  if (!after) return "gone";
  if (after.standing === "failed") return before?.standing === "failed" ? "still failing" : "newly failing";
  if (!before) return "new";
  if (good(after)) return good(before) ? "unchanged" : before.standing === "skipped" ? "new" : "fixed";
  return after.standing === before.standing ? "unchanged" : "no longer judged";
}

function changesBetween(base, head) {
  const changes = new Map(Object.keys(CHANGES).map((name) => [name, []]));
  for (const id of new Set([...head.byId.keys(), ...base.byId.keys()])) {
    changes.get(changeOf(base.byId.get(id), head.byId.get(id))).push(id);
  }
  return [...changes].filter(([name, ids]) => ids.length > 0 || name === "newly failing" || name === "fixed");
}

const changesText = (changes) => changes.map(([name, ids]) => `${ids.length} ${name}`).join(", ");

const resultOf = (cell) =>
  !cell
    ? "not in this run"
    : [
        badge(cell.standing, cell.outcome),
        cell.label !== cell.outcome && el("span", { class: "muted" }, ` ${resultText(cell)}`),
      ];

function environmentChanges(base, head) {
  const [before, after] = [environmentOf(base), environmentOf(head)];
  const rows = [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => name !== "started" && before.get(name) !== after.get(name))
    .map((name) => [name, before.get(name) ?? "–", after.get(name) ?? "–"]);
  return (
    rows.length > 0 &&
    el("section", { class: "card" }, el("h2", {}, "What else differs"), factsTable(["name", "before", "after"], rows))
  );
}

function compareView(route) {
  const chosen = { base: runs[route.get("base") - 1] ?? runs.at(-2), head: runs[route.get("head") - 1] ?? latest };
  const results = el("div", {});
  const draw = () => {
    const { base, head } = chosen;
    const changes = changesBetween(base, head);
    const worst = changes.find(([, ids]) => ids.length > 0)?.[0];
    replaceContent(
      results,
      el(
        "section",
        { class: `card toned ${CHANGES[worst] ?? "skipped"}` },
        el("h1", {}, changesText(changes)),
        el("p", { class: "muted" }, `Before: ${base.heading}, ${base.tally}. After: ${head.heading}, ${head.tally}.`),
      ),
      changes
        .filter(([, ids]) => ids.length > 0)
        .map(([name, ids]) =>
          el(
            "section",
            { class: "card", "data-change": name },
            fold(
              el("span", { class: `badge ${CHANGES[name]}` }, `${ids.length} ${name}`),
              () =>
                factsTable(
                  ["cell", "before", "after"],
                  ids.map((id) => [cellLink(id), resultOf(base.byId.get(id)), resultOf(head.byId.get(id))]),
                ),
              name !== "unchanged" && ids.length <= 50,
            ),
          ),
        ),
      environmentChanges(base, head),
    );
  };
  const chooser = (label, side) =>
    labelledSelect(
      label,
      runs.map((run) => [run, runLabel(run)]),
      chosen[side],
      (run) => {
        chosen[side] = run;
        history.replaceState(
          null,
          "",
          link({ view: "compare", base: runs.indexOf(chosen.base) + 1, head: runs.indexOf(chosen.head) + 1 }),
        );
        draw();
      },
    );
  draw();
  return [
    el("section", { class: "card" }, el("div", { class: "row" }, chooser("Before", "base"), chooser("After", "head"))),
    results,
  ];
}
