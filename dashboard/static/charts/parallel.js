// Parallel coordinates: an axis for each column, and a line for each run, coloured by its result.
// Plotly's own kind needs WebGL, and would be saved as pixels, so these are plain lines.
import { PLOT_CONFIG, plainLayout } from "./figure.js";
import { faded } from "./scales.js";
import { escaped, number, shortened } from "./text.js";
import { scaleOf } from "./value_scales.js";

// From the lowest result to the highest: violet, through teal, to lime. It grows lighter for colour-blind
// readers, suits both themes, and its ends are none of the colours that tell runs and sets apart.
const RAMP = [[125, 50, 215], [50, 140, 155], [150, 200, 20]];
const SHADES = 20;
const [ABSENT, NOT_FINITE] = [-0.13, 1.13];

function colourAt(share) {
  const stop = Math.min(Math.floor(share * 2), 1);
  return `rgb(${RAMP[stop].map((from, part) => Math.round(from + (RAMP[stop + 1][part] - from) * (share * 2 - stop))).join(", ")})`;
}

function axisOf(runs, { name }, options) {
  const scale = scaleOf(runs.map(({ values }) => values[name]).filter((value) => value != null), options);
  const placeOf = ({ values, non_finite: bad }) => (name in bad ? NOT_FINITE : values[name] == null ? ABSENT : scale.place(values[name]));
  const places = runs.map(placeOf);
  const others = [{ at: ABSENT, text: "none" }, { at: NOT_FINITE, text: "NaN" }].filter(({ at }) => places.includes(at));
  return { places, ticks: [...scale.ticks.filter(({ at }) => Number.isFinite(at)), ...others] };
}

/** One trace for each style of line, since Plotly is slow with hundreds. */
function tracesOf(lines) {
  return [...Map.groupBy(lines, ({ style }) => JSON.stringify(style)).values()].map((alike) => {
    const joined = (part) => alike.flatMap((line) => [...line.y.map((y, x) => part(line, x, y)), null]);
    return {
      x: joined((_, x) => x), y: joined((_, x, y) => y), text: joined(({ text }) => text), customdata: joined(({ name }) => name),
      mode: "lines", line: alike[0].style,
      ...(alike[0].isPicked ? { hovertemplate: "%{text}<extra></extra>" } : { hoverinfo: "skip" }),
    };
  });
}

/** Each of `columns` has a `name` and a `title`, and the last is the result. `picks` maps an axis to a range on it. */
export function parallel(runs, { columns, picks, log, palette, width, height }) {
  const axes = columns.map((column, at) => axisOf(runs, column, at === columns.length - 1 ? { log } : {}));
  const result = columns.at(-1);
  const lines = runs.map((run, index) => {
    const y = axes.map(({ places }) => places[index]);
    const isPicked = [...picks].every(([axis, [low, high]]) => y[axis] >= low && y[axis] <= high);
    const shade = Math.round(y.at(-1) * SHADES) / SHADES;
    const colour = y.at(-1) === NOT_FINITE ? palette.bad : y.at(-1) === ABSENT ? palette.muted : colourAt(shade);
    const isCrashed = run.activity === "crashed";
    const text = `${run.name}: ${run.non_finite[result.name] ?? number(run.values[result.name])}${isCrashed ? " (crashed)" : ""}`;
    const color = isPicked ? faded(colour, 0.75) : faded(palette.muted, 0.1);
    return { name: run.name, text: escaped(text), y, isPicked, style: { color, dash: isCrashed ? "4px,3px" : "solid", width: runs.length > 60 ? 1 : 1.6 } };
  });
  // The picked runs go on top, and among them those whose results stand out.
  const median = axes.at(-1).places.toSorted((a, b) => a - b)[runs.length >> 1];
  lines.sort((a, b) => a.isPicked - b.isPicked || Math.abs(a.y.at(-1) - median) - Math.abs(b.y.at(-1) - median));
  const key = (meta, color, dash) => ({ x: [null], y: [null], mode: "lines", line: { color, dash, width: 2 }, meta });
  const keys = [
    key(`Highest ${escaped(result.subject)}`, colourAt(1)),
    key(`Lowest ${escaped(result.subject)}`, colourAt(0)),
    ...(axes.at(-1).places.includes(NOT_FINITE) ? [key("NaN or ±∞", palette.bad)] : []),
    ...(runs.some(({ activity }) => activity === "crashed") ? [key("Crashed run", palette.muted, "4px,3px")] : []),
  ];
  const upright = (x, y0, y1, line) => ({ type: "line", x0: x, x1: x, y0, y1, line });
  const ticks = axes.flatMap(({ ticks: own }) => own.map(({ at }) => at));
  const characters = Math.max(8, Math.floor(width / columns.length / 7));
  const wrapped = (title) => title.match(new RegExp(`.{1,${characters}}(?:[ ./_]|$)|.{1,${characters}}`, "gu")).slice(-3).map((part) => escaped(shortened(part, characters + 1)));
  return {
    data: [...tracesOf(lines), ...keys],
    layout: {
      ...plainLayout(palette, width, height),
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "select",
      selections: [],
      margin: { l: 8, r: 8, t: 12, b: 28 },
      xaxis: {
        range: [-0.4, axes.length - 0.6], tickvals: axes.map((_, at) => at), ticktext: columns.map(({ title }) => wrapped(title).join("<br>")),
        showgrid: false, zeroline: false, fixedrange: true, automargin: true, tickangle: 0, tickfont: { size: 11, color: palette.text },
      },
      yaxis: { range: [Math.min(0, ...ticks) - 0.05, Math.max(1, ...ticks) + 0.05], visible: false },
      shapes: [
        ...axes.map((_, at) => upright(at, 0, 1, { color: palette["line-strong"], width: 1 })),
        ...[...picks].map(([at, [low, high]]) => upright(at, low, high, { color: faded(palette.accent, 0.45), width: 9 })),
      ],
      annotations: axes.flatMap((axis, at) => axis.ticks.map((tick) => ({
        x: at, y: tick.at, text: tick.text, showarrow: false, borderpad: 0, bgcolor: faded(palette.surface, 0.75), font: { size: 10.5 },
        ...(at === axes.length - 1 ? { xanchor: "left", xshift: 4 } : { xanchor: "right", xshift: -4 }),
      }))),
    },
    config: PLOT_CONFIG,
    picked: lines.filter(({ isPicked }) => isPicked).length,
  };
}
