// The address after # says what is shown: `cell=ID`, `view=compare&base=1&head=2` or `view=history`.

const main = document.getElementById("main");

/** The first that failed, or else the one that came closest to it. */
function mostTellingCell() {
  const problem = overview.causes.find(isProblem);
  if (problem) return latest.cells[problem.cells[0]];
  const used = (cell) => (cell.standing === "passed" ? number(cell.used) || 0 : -1);
  return latest.cells.reduce((best, cell) => (used(cell) > used(best) ? cell : best), latest.cells[0]);
}

function runView() {
  const scenarios = new Map();
  for (const cell of latest.cells) {
    if (!scenarios.has(cell.scenario)) scenarios.set(cell.scenario, []);
    scenarios.get(cell.scenario).push(cell);
  }
  const grids = new Map([...scenarios].map(([name, cells]) => [name, gridCard(name, cells)]));
  let tile = null;
  const holder = el("div", { keydown: (event) => event.key === "Escape" && tile?.focus() });
  const node = el(
    "div",
    {},
    verdictCard(),
    findingCards(),
    asidesCard(),
    [...grids.values()].map((grid) => grid.node),
    holder,
    environmentCard(),
  );

  /** Opens the cell with this id under its grid. Without one, the most telling is opened quietly. */
  const open = (id) => {
    const cell = id === null ? mostTellingCell() : latest.byId.get(id);
    for (const grid of grids.values()) grid.mark(null);
    tile = cell && grids.get(cell.scenario).mark(cell);
    if (cell) grids.get(cell.scenario).node.after(holder);
    replaceContent(
      holder,
      cell
        ? cellCard(cell)
        : id !== null && el("section", { id: "cell", class: "card", tabindex: -1 }, `This run has no cell ${id}.`),
    );
    for (const log of holder.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
    if (id === null) return;
    holder.firstChild.focus({ preventScroll: true });
    holder.firstChild.scrollIntoView();
  };
  return { node, open };
}

const run = runView();
const otherView = el("div", { tabindex: -1 });

function showRoute() {
  const route = new URLSearchParams(location.hash.slice(1));
  const views = new Map([
    ["compare", compareView],
    ["history", historyView],
  ]);
  const view = runs.length > 1 && views.has(route.get("view")) ? route.get("view") : "run";
  for (const tab of document.querySelectorAll("#tabs a")) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  run.node.hidden = view !== "run";
  replaceContent(otherView, views.get(view)?.(route));
  if (view === "run") run.open(route.get("cell"));
  else if (!document.activeElement.dataset.view) otherView.focus({ preventScroll: true });
  if (!route.has("cell")) scrollTo(0, 0);
}

function setUpTheme() {
  const button = document.getElementById("theme");
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light theme" : "Dark theme";
    drawCharts(run.node.hidden ? otherView : run.node);
  };
  button.hidden = false;
  button.addEventListener("click", () => apply(document.documentElement.dataset.theme !== "dark"));
  dark.addEventListener("change", () => apply(dark.matches));
  apply(dark.matches);
}

setUpTheme();
if (runs.length > 1) {
  document
    .getElementById("tabs")
    .append(
      ...Object.entries({ run: "Latest run", compare: "Compare", history: "History" }).map(([view, text]) =>
        el("a", { href: link({ view }), "data-view": view }, text),
      ),
    );
}
main.replaceChildren(run.node, otherView);
showRoute();
addEventListener("hashchange", showRoute);
addEventListener("DOMContentLoaded", () => drawCharts(main));
// Following a link to the cell that is already open changes no address, but should still go there.
main.addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && showRoute());
