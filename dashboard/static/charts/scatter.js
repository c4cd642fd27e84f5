// One of the table's columns against another, with a point for each run.
import { PLOT_CONFIG, plainLayout } from "./figure.js";
import { NON_FINITE_AXIS, faded } from "./scales.js";
import { escaped, number } from "./text.js";
import { roundTicks, scaleOf, textOf, tickText } from "./value_scales.js";

/** With `headroom`, the top is left free for the runs that are NaN, so that they do not seem to have a value. */
function yAxis(values, log, headroom) {
  const positions = values.filter((value) => !log || value > 0).map(log ? Math.log10 : Number);
  if (!positions.length) return { visible: false };
  const [low, high] = [Math.min(...positions), Math.max(...positions)];
  const spare = (high - low || Math.abs(high) || 1) * 0.07;
  const [from, to] = [low - spare, high + spare];
  const tickvals = log ? roundTicks(10 ** from, 10 ** to, to - from > 0.7) : roundTicks(from, to, false);
  return { type: log ? "log" : "linear", range: [from, to + (headroom ? 2 * spare : 0)], tickvals, ticktext: tickvals.map(tickText) };
}

/** `table` is the API's. `x` and `y` are names of its columns. */
export function scatter(table, { x, y, log, palette, width, height }) {
  const placed = table.items.filter(({ values }) => values[x] != null && y in values);
  const scale = scaleOf(placed.map(({ values }) => values[x]));
  const points = (runs, meta, marker, heightOf = ({ values }) => values[y]) => ({
    x: runs.map(({ values }) => scale.place(values[x])), y: runs.map(heightOf), mode: "markers", marker, meta,
    customdata: runs.map(({ name }) => name),
    text: runs.map(({ name, values, non_finite: bad }) => escaped(`${name}: ${bad[y] ?? number(values[y])} at ${textOf(values[x])}`)),
    hovertemplate: "%{text}<extra></extra>",
  });
  const finite = placed.filter(({ values }) => values[y] != null);
  const [crashed, changed] = [({ activity }) => activity === "crashed", (run) => x in run.changed];
  const sets = (table.sets ?? []).filter(({ config, values }) => config[x.replace(/^config\./, "")] != null && values[y].stdev != null && placed.length);
  const means = {
    x: sets.map(({ config }) => scale.place(config[x.replace(/^config\./, "")])), y: sets.map(({ values }) => values[y].mean),
    error_y: { array: sets.map(({ values }) => values[y].stdev), color: palette.text, thickness: 1.2, width: 5 },
    mode: "markers", marker: { symbol: "line-ew-open", size: 16, color: palette.text, line: { width: 2 } }, meta: "Mean ± standard deviation",
    text: sets.map(({ label, values }) => escaped(`${label}: ${number(values[y].mean)} ± ${number(values[y].stdev)}`)),
    hovertemplate: "%{text}<extra></extra>",
  };
  const data = [
    means,
    points(finite.filter((run) => !crashed(run) && !changed(run)), "Run", { size: 8, color: faded(palette.accent, 0.65) }),
    points(finite.filter((run) => !crashed(run) && changed(run)), "Key changed during the run", { symbol: "circle-open", size: 8, color: palette.warn }),
    points(finite.filter(crashed), "Crashed run", { symbol: "diamond-open", size: 8, color: palette.bad, line: { width: 1.6 } }),
    { ...points(placed.filter(({ values }) => values[y] == null), "NaN or ±∞", { symbol: "x", size: 9, color: palette.bad }, () => 0.97), yaxis: "y2" },
  ];
  const heights = [...finite.map(({ values }) => values[y]), ...means.y.flatMap((mean, at) => [-1, 1].map((sign) => mean + sign * means.error_y.array[at]))];
  const axis = { gridcolor: palette.line, zeroline: false, fixedrange: true, automargin: true, tickfont: { size: 10.5 } };
  return {
    data: data.filter((trace) => trace.x.length),
    layout: {
      ...plainLayout(palette, width, height),
      hovermode: "closest",
      dragmode: false,
      margin: { l: 48, r: 16, t: 12, b: 28 },
      xaxis: { ...axis, range: [-0.08, 1.08], tickvals: scale.ticks.map(({ at }) => at), ticktext: scale.ticks.map(({ text }) => text) },
      yaxis: { ...axis, ...yAxis(heights, log, finite.length < placed.length) },
      yaxis2: NON_FINITE_AXIS,
    },
    config: PLOT_CONFIG,
    isLogX: scale.isLog,
    unplaced: table.items.length - placed.length,
  };
}
