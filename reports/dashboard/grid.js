// The grid as a heat map. Every axis runs down the rows or across the columns, so each cell has a tile of its own.
// It is a table of links and not a chart, so that keyboards and screen readers can walk it.

const HEAT_STEPS = [0.001, 0.01, 0.1, 0.5];

function tileClass(cell) {
  const heat = HEAT_STEPS.filter((step) => number(cell.used) >= step).length;
  return `tile ${cell.standing}${cell.standing === "passed" ? ` heat-${heat}` : ""}${cell.look ? " later-look" : ""}`;
}

/** What is wrong with a cell, or else how near it came to failing. */
const resultText = (cell) =>
  cell.label ?? (cell.metric ? `${cell.metric} at ${shareText(cell.used)} of its threshold` : "");

const cellSummary = (cell) =>
  [`${cell.id}: ${cell.outcome}`, cell.label !== cell.outcome && resultText(cell), restsOnText(cell)]
    .filter(Boolean)
    .join(", ");

/** The axes that vary, each with its values in order, every cell's place among them, and a side to start on. */
function axesOf(scenario, cells) {
  const declared = Object.hasOwn(overview.axes, scenario) ? overview.axes[scenario] : Object.keys(cells[0].params);
  const axisOf = (name, valueOf) => {
    const counts = new Map();
    for (const cell of cells) counts.set(valueOf(cell), (counts.get(valueOf(cell)) ?? 0) + 1);
    const values = [...counts.keys()];
    if (values.every((value) => Number.isFinite(Number(value)))) values.sort((a, b) => a - b);
    const places = new Map(values.map((value, place) => [value, place]));
    const sparse = Math.max(...counts.values()) > 0.75 * cells.length; // Set by `include` in a few cells.
    return { name, values, sparse, place: (cell) => places.get(valueOf(cell)), side: "rows", only: null };
  };
  const axes = declared
    .map((name) => axisOf(name, (cell) => valueText(cell.params[name])))
    .filter((axis) => axis.values.length > 1)
    .sort((a, b) => b.sparse - a.sparse);
  const combinations = (some) => new Set(cells.map((cell) => some.map((axis) => axis.place(cell)).join())).size;
  if (combinations(axes) < cells.length || axes.length === 0) return [...axes, axisOf("cell", (cell) => cell.id)];
  const room = cells.length > 400 ? 40 : 16;
  const across = [];
  for (const axis of axes.toReversed()) {
    const short = axis.values.every((value) => value.length <= 12);
    if (axis.sparse || !short || combinations([...across, axis]) > room) continue;
    if (across.length > 0 && across.length === axes.length - 1) continue;
    across.push(axis);
    axis.side = "columns";
  }
  return axes;
}

/** The combinations of `axes` that occur, in order, and a function that gives a cell's among them. */
function lanesOf(axes, cells) {
  const placesOf = (cell) => axes.map((axis) => axis.place(cell));
  const lanes = [...new Map(cells.map((cell) => [placesOf(cell).join(), placesOf(cell)])).values()];
  lanes.sort((a, b) => a.map((place, level) => place - b[level]).find(Boolean) ?? 0);
  const index = new Map(lanes.map((lane, at) => [lane.join(), at]));
  return { lanes, of: (cell) => index.get(placesOf(cell).join()) };
}

/** How many lanes the heading at `level` covers from lane `at`; 0 if an earlier heading covers it. */
function spanAt(lanes, at, level) {
  const same = (other) => lanes[other]?.every((place, i) => i > level || place === lanes[at][i]);
  if (same(at - 1)) return 0;
  let span = 1;
  while (same(at + span)) span++;
  return span;
}

function heatTable(axes, cells) {
  const [down, across] = ["rows", "columns"].map((side) => axes.filter((axis) => axis.side === side));
  const [rows, columns] = [lanesOf(down, cells), lanesOf(across, cells)];
  const roomy = columns.lanes.length <= 16;
  const heading = (axis, lanes, at, level, direction) => {
    const span = spanAt(lanes, at, level);
    const value = axis.values[lanes[at][level]];
    return (
      span > 0 && el("th", { [`${direction}span`]: span, scope: direction, title: `${axis.name} = ${value}` }, value)
    );
  };
  const head = across.map((axis, level) =>
    el(
      "tr",
      {},
      el("th", { class: "name", colspan: Math.max(down.length, 1) }, axis.name, " →"),
      columns.lanes.map((_, at) => heading(axis, columns.lanes, at, level, "col")),
    ),
  );
  if (down.length > 0)
    head.push(
      el(
        "tr",
        {},
        down.map((axis) => el("th", { class: "name" }, axis.name, " ↓")),
      ),
    );

  const byRow = rows.lanes.map(() => []);
  for (const cell of cells) byRow[rows.of(cell)].push([columns.of(cell), cell]);
  const body = byRow.map((entries, at) => {
    let next = 0;
    const tiles = entries
      .sort((a, b) => a[0] - b[0])
      .map(([column, cell]) => {
        const gap = column > next && el("td", { colspan: column - next });
        next = column + 1;
        return [
          gap,
          el(
            "td",
            {},
            el(
              "a",
              {
                class: tileClass(cell),
                href: link({ cell: cell.id }),
                tabindex: -1,
                "aria-label": cellSummary(cell),
                "data-cell": cell.index,
                "data-column": column,
              },
              STANDINGS[cell.standing].sign,
              roomy && ` ${cell.label ?? shareText(cell.used)}`,
            ),
          ),
        ];
      });
    const headings = down.map((axis, level) => heading(axis, rows.lanes, at, level, "row"));
    return el("tr", {}, down.length > 0 ? headings : el("td", {}), tiles);
  });
  return el(
    "table",
    { role: "grid", "aria-label": "Cells", class: roomy && "roomy" },
    el("thead", {}, head),
    el("tbody", {}, body),
  );
}

function tileAfterKey(tile, key) {
  const row = tile.closest("tr");
  const tiles = [...row.querySelectorAll(".tile")];
  const rowsDown = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 }[key];
  if (rowsDown === undefined) {
    const at = tiles.indexOf(tile);
    return { ArrowLeft: tiles[at - 1] ?? tile, ArrowRight: tiles[at + 1] ?? tile, Home: tiles[0], End: tiles.at(-1) }[
      key
    ];
  }
  const { rows } = row.parentElement;
  const target = rows[Math.max(0, Math.min(rows.length - 1, row.sectionRowIndex + rowsDown))];
  const distance = (other) => Math.abs(other.dataset.column - tile.dataset.column);
  return [...target.querySelectorAll(".tile")].reduce((best, other) =>
    distance(other) < distance(best) ? other : best,
  );
}

function legend(cells) {
  const swatch = (cell) => el("span", { class: tileClass(cell) }, STANDINGS[cell.standing].sign);
  const present = new Set(cells.map((cell) => cell.standing));
  return el(
    "div",
    { class: "row legend muted" },
    Object.entries(STANDINGS)
      .filter(([standing]) => present.has(standing))
      .map(([standing, { word }]) =>
        standing === "passed"
          ? el(
              "span",
              {},
              [0, ...HEAT_STEPS].map((used) => swatch({ standing, used })),
              " passed, using up to 0.1, 1, 10, 50, 100% of a threshold",
            )
          : el("span", {}, swatch({ standing }), " ", word),
      ),
    cells.some((cell) => cell.look) &&
      el("span", {}, el("span", { class: "tile later-look" }, "\u00a0"), " judged by a later look, such as a pinned one"),
  );
}

/** A scenario's card, and `mark(cell)`, which shows the open cell on it and gives its tile. */
function gridCard(scenario, cells) {
  const HINT = "Arrow keys move, Enter opens a cell. A pass shows its worst error as a share of the threshold.";
  const axes = axesOf(scenario, cells);
  const readout = el("p", { class: "muted readout" }, HINT);
  const shownCount = el("span", { class: "muted", role: "status" });
  let standing = null;
  let open = null;

  const tabStop = (tile) => {
    // The whole grid is one stop for the Tab key.
    map.querySelector('.tile[tabindex="0"]')?.setAttribute("tabindex", -1);
    tile?.setAttribute("tabindex", 0);
  };
  const describe = ({ target }) => readout.replaceChildren(visible(target.closest(".tile")?.ariaLabel ?? HINT));
  const map = el("div", {
    class: "heatmap",
    mouseover: describe,
    mouseleave: describe,
    focusin: (event) => event.target.matches(".tile") && (describe(event), tabStop(event.target)),
    keydown: (event) => {
      const tile =
        event.target.matches(".tile") && !event.altKey && !event.metaKey && tileAfterKey(event.target, event.key);
      if (!tile) return;
      event.preventDefault();
      tile.focus();
    },
  });
  const mark = (cell) => {
    open = cell;
    map.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const tile = cell && map.querySelector(`[data-cell="${cell.index}"]`);
    tile?.setAttribute("aria-current", "true");
    tabStop(tile ?? map.querySelector(".tile.failed") ?? map.querySelector(".tile"));
    return tile;
  };
  const draw = () => {
    const shown = cells.filter(
      (cell) =>
        (standing === null || cell.standing === standing) &&
        axes.every((axis) => axis.only === null || axis.place(cell) === axis.only),
    );
    shownCount.textContent = (shown.length < cells.length ? `${shown.length} of ` : "") + counted(cells.length, "cell");
    map.replaceChildren(shown.length > 0 ? heatTable(axes, shown) : el("p", {}, "No cell matches these filters."));
    mark(open);
  };
  const axisControl = (axis) =>
    el(
      "div",
      { class: "axis" },
      el("strong", {}, axis.name),
      select(
        `Place of ${axis.name}`,
        [
          ["rows", "rows"],
          ["columns", "columns"],
        ],
        axis.side,
        (side) => ((axis.side = side), draw()),
      ),
      select(
        `Filter ${axis.name}`,
        [[null, "all"], ...axis.values.entries()],
        null,
        (only) => ((axis.only = only), draw()),
      ),
    );
  const standings = Object.entries(STANDINGS).filter(([name]) => cells.some((cell) => cell.standing === name));

  draw();
  const node = el(
    "section",
    { class: "card grid" },
    el(
      "div",
      { class: "row" },
      el("h2", {}, scenario || "Cells"),
      shownCount,
      labelledSelect(
        "Show",
        [[null, "all cells"], ...standings.map(([name, { word }]) => [name, word])],
        null,
        (chosen) => ((standing = chosen), draw()),
      ),
    ),
    cells.length > 1 && el("div", { class: "row" }, axes.map(axisControl)),
    map,
    readout,
    legend(cells),
  );
  return { node, mark };
}
