// The page's data, and helpers. A report's text enters the page only as text nodes and attribute values.

const linesOf = (id) => document.getElementById(id).textContent.split("\n").filter(Boolean);
const overview = JSON.parse(document.getElementById("overview-data").textContent);
const runs = linesOf("runs-data").map((line) => JSON.parse(line));
const latest = runs.at(-1);
latest.cells.forEach((cell, index) => Object.assign(cell, overview.places[index], { index }));
for (const run of runs) run.byId = new Map(run.cells.map((cell) => [cell.id, cell]));

const STANDINGS = {
  failed: { sign: "✕", word: "failed" },
  unjudged: { sign: "?", word: "inconclusive" },
  passed: { sign: "✓", word: "passed" },
  caught: { sign: "◆", word: "control caught" },
  skipped: { sign: "–", word: "skipped" },
};
const isProblem = (item) => item.standing === "failed" || item.standing === "unjudged";
const standingOfRun = (run) => ({ PASSED: "passed", FAILED: "failed" })[run.heading] ?? "unjudged";

/** Shows control characters, and those that reverse the direction of writing, as escapes. */
const visible = (text) =>
  text.replace(
    /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0"),
  );

/** el("a", {href}, "text", child, [more]). Attributes and children that are false, null or empty are left out. */
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child !== false && child != null && child !== "") node.append(visible(String(child)));
  }
  return node;
}

/** A report's sentence, with what it has in backticks as code. */
const prose = (text) => text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 === 1 ? el("code", {}, part) : part));

/** JSON has no NaN or infinity, so a report spells them. */
const number = (value) => (value === "inf" ? Infinity : value === "-inf" ? -Infinity : Number(value ?? NaN));
const valueText = (value) => (value === undefined ? "–" : typeof value === "string" ? value : JSON.stringify(value));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function errorText(value) {
  const error = number(value);
  if (error === 0 || !Number.isFinite(error)) return String(error);
  return error >= 0.01 && error < 100 ? error.toPrecision(2) : error.toExponential(1);
}

const percentText = (share) => `${Number((100 * number(share)).toPrecision(2))}%`;

/** How much of its threshold an error used. Far beyond it, the figure says nothing more. */
function shareText(value) {
  if (value === undefined) return "";
  const used = number(value);
  if (!(used < 1000)) return "over 1000×";
  if (used <= 1) return used > 0 && used < 0.01 ? "<1%" : `${Math.round(100 * used)}%`;
  return `${used < 10 ? used.toFixed(2) : Math.round(used)}×`;
}

const link = (route) => "#" + new URLSearchParams(route);
const badge = (standing, text) =>
  el(
    "span",
    { class: `badge ${standing}` },
    el("span", { "aria-hidden": "true" }, STANDINGS[standing].sign),
    " ",
    text,
  );
const cellLink = (id) => el(latest.byId.has(id) ? "a" : "span", { class: "id", href: link({ cell: id }) }, id);
const block = (text) => el("pre", { tabindex: 0 }, text);

function select(label, options, chosen, change) {
  const node = el(
    "select",
    { "aria-label": label, change: () => change(options[node.selectedIndex][0]) },
    options.map(([value, text]) => el("option", { selected: value === chosen && "" }, text)),
  );
  return node;
}
const labelledSelect = (label, ...rest) => el("label", {}, label, " ", select(label, ...rest));

function factsTable(header, rows) {
  return el(
    "div",
    { class: "scroll" },
    el(
      "table",
      { class: "facts" },
      el(
        "thead",
        {},
        el(
          "tr",
          {},
          header.map((name) => el("th", { scope: "col" }, name)),
        ),
      ),
      el(
        "tbody",
        {},
        rows.map((row) =>
          el(
            "tr",
            {},
            row.map((entry) => el("td", {}, entry)),
          ),
        ),
      ),
    ),
  );
}

/** A fold whose content is built when it is first opened, so that long lists cost nothing until then. */
function fold(summary, build, open = false) {
  const node = el("details", { open: open && "" }, el("summary", {}, summary));
  const fill = () => node.open && node.children.length === 1 && node.append(...[build()].flat());
  node.addEventListener("toggle", fill);
  fill();
  return node;
}

function commandBox(command, name) {
  const text = el("pre", {}, command);
  const button = el("button", { type: "button", "aria-label": `Copy ${name}`, "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      // There is no clipboard for pages served over plain HTTP.
      getSelection().selectAllChildren(text);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  return el("div", { class: "command" }, text, button);
}

function commitText({ environment }) {
  return environment.commit ? String(environment.commit).slice(0, 8) + (environment.dirty ? "+changes" : "") : "";
}
const startedText = ({ environment }) =>
  String(environment.started ?? "")
    .replace("T", " ")
    .replace(/:\d\d(\.\d+)?Z$/, " UTC");
const runLabel = (run) => [`#${runs.indexOf(run) + 1}`, commitText(run), startedText(run)].filter(Boolean).join(" · ");
