// Many runs, by commit.

/** Each cell that is no control, with the share of its threshold that it used in every run; the closest first. */
function trends() {
  const shareIn = (run, id) => {
    const cell = run.byId.get(id);
    return cell && cell.standing !== "caught" && Number.isFinite(cell.used) ? cell.used : null;
  };
  return latest.cells
    .filter((cell) => cell.standing === "passed" && Number.isFinite(cell.used))
    .map((cell) => {
      const shares = runs.map((run) => shareIn(run, cell.id));
      const first = shares.find((share) => share !== null && share <= 1);
      return { cell, shares, first, creeping: cell.used >= 0.1 && cell.used >= 2 * first };
    })
    .sort((a, b) => b.creeping - a.creeping || b.cell.used - a.cell.used);
}

function runAxis() {
  const every = Math.ceil(runs.length / 16);
  const ticks = runs.map((_, at) => at).filter((at) => (runs.length - 1 - at) % every === 0);
  return axisStyle("", {
    tickvals: ticks,
    showgrid: false,
    range: [-0.5, runs.length - 0.5],
    ticktext: ticks.map((at) => plotText(`#${at + 1} ${commitText(runs[at])}`)),
  });
}

function standingsChart() {
  const patterns = { failed: "x", unjudged: "/", caught: ".", skipped: "-", passed: "" };
  return chart(
    "Cells in each run",
    "The number of cells of each standing, by run; the table below has the figures",
    240,
    () => ({
      traces: Object.entries(STANDINGS)
        .map(([standing, { word }]) => ({
          type: "bar",
          name: word,
          x: runs.map((_, at) => at),
          y: runs.map((run) => run.cells.filter((cell) => cell.standing === standing).length),
          marker: {
            color: colour(standing === "passed" ? "heat-3" : standing),
            pattern: { shape: patterns[standing], fillmode: "overlay" },
          },
        }))
        .filter((trace) => trace.y.some(Boolean)),
      layout: { barmode: "stack", bargap: 0.4, xaxis: runAxis(), yaxis: axisStyle("cells") },
    }),
  );
}

function trendChart(shown) {
  const symbols = ["circle", "square", "diamond", "triangle-up", "cross"];
  const colours = ["accent", "caught", "passed", "unjudged", "muted"];
  const scale = () =>
    logAxis([1, ...shown.flatMap(({ shares }) => shares)], (tick) => `${Number((100 * tick).toPrecision(1))}%`);
  return chart(
    "Worst error, as a share of its threshold",
    "The share of their thresholds that the closest cells used, by run",
    380,
    () => ({
      traces: [
        {
          name: "threshold",
          x: [-0.5, runs.length - 0.5],
          y: [1, 1],
          mode: "lines",
          hoverinfo: "skip",
          line: { color: colour("failed"), dash: "dash", width: 1.5 },
        },
        ...shown.map(({ cell, shares }, i) => ({
          name: plotText(shortened(cell.id, 70)),
          x: runs.map((_, at) => at),
          mode: "lines+markers",
          y: shares.map(scale().place),
          text: shares.map((share) => plotText(shareText(share))),
          hovertemplate: "%{text}",
          line: { color: colour(colours[i]), width: 2 },
          marker: { symbol: symbols[i], size: 8 },
        })),
      ],
      layout: { xaxis: runAxis(), yaxis: scale().axis },
    }),
  );
}

function historyView() {
  const all = trends();
  const creeping = all.filter((trend) => trend.creeping);
  const runRow = (run, at) => [
    runLabel(run),
    badge(standingOfRun(run), run.heading),
    run.tally,
    at > 0 &&
      el(
        "a",
        { href: link({ view: "compare", base: at, head: at + 1 }) },
        changesText(changesBetween(runs[at - 1], run).filter(([name]) => name !== "unchanged")),
      ),
  ];
  return [
    el(
      "section",
      { id: "creep", class: `card toned ${creeping.length > 0 ? "unjudged" : "passed"}` },
      el(
        "h1",
        {},
        creeping.length > 0
          ? `Errors creep toward their thresholds in ${counted(creeping.length, "cell")}`
          : "No error creeps toward its threshold",
      ),
      el(
        "p",
        { class: "muted" },
        "A cell creeps if it still passes, but uses at least 10% of a threshold, and at least twice what it first did.",
      ),
      creeping.length > 0 &&
        fold(
          "The cells",
          () =>
            factsTable(
              ["cell", "metric", "at first", "now"],
              creeping.map(({ cell, first }) => [
                cellLink(cell.id),
                cell.metric,
                shareText(first),
                shareText(cell.used),
              ]),
            ),
          creeping.length <= 12,
        ),
    ),
    el("section", { class: "card" }, all.length > 0 && trendChart(all.slice(0, 5)), standingsChart()),
    el(
      "section",
      { id: "runs", class: "card" },
      el("h2", {}, counted(runs.length, "run")),
      factsTable(["run", "verdict", "cells", "since the run before"], runs.map(runRow).reverse()),
    ),
  ];
}
