// Charts, drawn with plotly.js. Series differ in dash and marker as well as in colour.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads some HTML in its labels, and %{…} in its templates. */
const plotText = (text) => visible(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortened = (text, length) => (text.length > length ? "…" + text.slice(1 - length) : text);

const axisStyle = (title, more) => ({
  title: { text: title, standoff: 6 },
  gridcolor: colour("inset"),
  linecolor: colour("line"),
  zeroline: false,
  automargin: true,
  exponentformat: "e",
  ...more,
});
const stepAxis = (steps) => axisStyle("step", steps.at(-1) - steps[0] < 13 ? { dtick: 1 } : {});

/** A figure. `describe()` gives its traces and layout, and is called again when the theme changes. */
function chart(caption, label, height, describe) {
  const plot = el("div", { class: "plot", role: "img", "aria-label": label });
  plot.style.height = `${height}px`;
  plot.draw = () => {
    const { traces, layout } = describe();
    return Plotly.react(
      plot,
      traces,
      {
        height,
        margin: { l: 10, r: 10, t: 30, b: 10 },
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        font: { color: colour("muted"), family: getComputedStyle(document.body).fontFamily, size: 12 },
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
        showlegend: true,
        hovermode: "x unified",
        hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
        ...layout,
      },
      { displayModeBar: false, responsive: true },
    );
  };
  return el("figure", {}, el("figcaption", { class: "row" }, caption), plot);
}

/** Plotly is the last script, so that the verdict shows before it is parsed. */
function drawCharts(within) {
  if (window.Plotly) for (const plot of within.querySelectorAll(".plot")) plot.draw();
}

/** Replaces a node's children, and frees what Plotly holds for those that go. */
function replaceContent(node, ...children) {
  for (const plot of node.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (node.isConnected) drawCharts(node);
}

const finiteOrGap = (values) => values.map(number).map((value) => (Number.isFinite(value) ? value : null));

/** A line at the first bad step, and a label where the candidate stops being a number, as its curve just ends there. */
function stepMarks(metric) {
  const broken = metric.candidate.findIndex((value) => !Number.isFinite(number(value)));
  const step = metric.first_bad_step;
  return {
    shapes:
      step == null
        ? []
        : [
            {
              type: "line",
              x0: step,
              x1: step,
              yref: "paper",
              y0: 0,
              y1: 1,
              line: { color: colour("failed"), width: 1, dash: "dot" },
            },
          ],
    annotations:
      broken < 0
        ? []
        : [
            {
              x: metric.steps[broken],
              yref: "paper",
              y: 1,
              yanchor: "top",
              showarrow: false,
              text: `${number(metric.candidate[broken])} here`,
              font: { color: colour("failed") },
              bgcolor: colour("card"),
            },
          ],
  };
}

const lineMode = (metric) => (metric.steps.length > 60 ? "lines" : "lines+markers");

function curveChart(name, metric, { reference_name: referenceName, candidate_name: candidateName }) {
  return chart(name, `${name} by step, in this cell and in its reference`, 240, () => ({
    traces: [
      {
        name: referenceName ? plotText(referenceName) : "reference",
        x: metric.steps,
        y: finiteOrGap(metric.reference),
        mode: metric.steps.length > 1 ? "lines" : "markers",
        line: { color: colour("muted"), width: 6 },
        marker: { size: 16 },
        opacity: 0.4,
        yhoverformat: ".9g",
      },
      {
        name: candidateName ? plotText(candidateName) : "this cell",
        x: metric.steps,
        y: finiteOrGap(metric.candidate),
        mode: lineMode(metric),
        line: { color: colour("accent"), width: 2 },
        yhoverformat: ".9g",
      },
    ],
    layout: { xaxis: stepAxis(metric.steps), yaxis: axisStyle(""), ...stepMarks(metric) },
  }));
}

/** A log axis between powers of ten. It has no zero, so zeros are drawn at `floor`, below all other values. */
function logAxis(values, label) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.floor(Math.min(0, ...powers));
  const high = powers.length > 0 ? Math.ceil(Math.max(...powers)) : low;
  const every = Math.ceil((high - low + 1) / 6);
  const ticks = [];
  for (let power = high; power >= low; power -= every) ticks.push(10 ** power);
  const floor = 10 ** (low - every);
  const zero = values.includes(0);
  const axis = axisStyle("", {
    type: "log",
    range: [(zero ? low - every : low) - 0.2 * every, high + 0.2 * every],
    tickvals: [...ticks, floor],
    ticktext: [...ticks.map(label), "0"],
  });
  return { axis, place: (value) => (value === 0 ? floor : value) };
}

function errorChart(caption, name, metric) {
  const [errors, thresholds] = [finiteOrGap(metric.errors), finiteOrGap(metric.thresholds)];
  const scale = () => logAxis([...errors, ...thresholds], (tick) => tick.toExponential(0).replace("e+0", ""));
  const beyond = (i) => errors[i] > thresholds[i];
  const series = (values) => ({
    x: metric.steps,
    y: values.map(scale().place),
    text: values.map((value) => errorText(value)),
    hovertemplate: "%{text}",
  });
  return chart(caption, `Relative error of ${name} by step, against its threshold, on a log scale`, 240, () => ({
    traces: [
      {
        name: "threshold",
        ...series(thresholds),
        mode: metric.steps.length > 1 ? "lines" : "markers",
        line: { color: colour("text"), width: 1.5, dash: "dash" },
        marker: { symbol: "line-ew-open", size: 30 },
      },
      {
        name: "relative error",
        ...series(errors),
        mode: "lines+markers",
        line: { color: colour("accent"), width: 2 },
        marker: {
          symbol: errors.map((_, i) => (beyond(i) ? "x" : "circle")),
          size: metric.steps.length > 60 ? 4 : 8,
          color: errors.map((_, i) => colour(beyond(i) ? "failed" : "accent")),
          opacity: 1,
          line: { width: 0 },
        },
      },
    ],
    layout: { xaxis: stepAxis(metric.steps), yaxis: scale().axis, ...stepMarks(metric) },
  }));
}

function tensorChart(caption, name, metric) {
  const { tensors, steps } = metric;
  const [LOW, HIGH] = [-3, 3]; // Powers of ten of the threshold.
  const level = (value) =>
    Number.isNaN(number(value)) ? HIGH : Math.max(LOW, Math.min(HIGH, Math.log10(number(value))));
  const perStep = (entry) => tensors.map((tensor) => tensor.threshold_used.map((used, i) => entry(used, tensor, i)));
  const sign = (used) => (number(used) <= 1 ? "" : "✕");
  const rows = tensors.map((_, row) => row);
  return chart(
    caption,
    `Error of ${name} as a share of the threshold, by tensor and step`,
    Math.max(170, 70 + 19 * tensors.length),
    () => ({
      traces: [
        {
          type: "heatmap",
          x: steps,
          y: rows,
          z: perStep(level),
          zmin: LOW,
          zmax: HIGH,
          ygap: 2,
          xgap: steps.length > 60 ? 0 : 2,
          colorscale: [
            [0, colour("heat-0")],
            [0.5, colour("heat-4")],
            [0.500001, "#f6b8a8"],
            [1, "#d6403f"],
          ],
          colorbar: {
            thickness: 12,
            outlinewidth: 0,
            tickvals: [-3, -2, -1, 0, 1, 2, 3].filter((v) => tensors.length > 7 || v % 3 === 0),
            ticktext: ["≤0.1%", "1%", "10%", "threshold", "10×", "100×", "≥1000×"].filter(
              (_, i) => tensors.length > 7 || i % 3 === 0,
            ),
          },
          text: perStep(sign),
          texttemplate: steps.length > 80 ? "" : "%{text}",
          textfont: { color: "#1a1f27", size: 11 },
          customdata: perStep(
            (used, tensor, i) =>
              `${plotText(tensor.name)}<br>step ${steps[i]}: ${plotText(shareText(used))} of the threshold`,
          ),
          hovertemplate: "%{customdata}<extra></extra>",
        },
      ],
      layout: {
        showlegend: false,
        hovermode: "closest",
        margin: { l: 10, r: 10, t: 8, b: 10 },
        xaxis: { ...stepAxis(steps), showgrid: false },
        yaxis: axisStyle("", {
          autorange: "reversed",
          showgrid: false,
          tickvals: rows,
          ticklabelstandoff: 6,
          ticktext: tensors.map((tensor) => plotText(shortened(tensor.name, 48))),
        }),
      },
    }),
  );
}
