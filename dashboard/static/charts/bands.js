// Lines that stand for many runs, for `figure`: a set's mean in its band, and faint lines in the background.
import { nonFinite } from "./figure.js";
import { faded } from "./scales.js";
import { escaped } from "./text.js";

// About the width of a label, as a share of a chart's.
const LABEL_SHARE = 0.05;
// Beyond this many changes in a set's number of runs, only the hover gives it.
const MOST_COUNTS_LABELLED = 4;
const ALIGNMENTS = {
  averaged: "Each run is first averaged over equal intervals of x.",
  interpolated: "A run is interpolated between its own points, and never beyond them.",
  exact: "The runs share their steps.",
};

/** One trace for them all, since Plotly is slow with hundreds. They are grey unless `colour` is given. */
export function faintLines(lines, { colour, legend }) {
  if (!lines.length) return [];
  const joined = (part) => lines.flatMap((line) => [...part(line.smoothed ?? line, line), null]);
  const [x, y] = [joined((points) => points.x), joined((points) => points.y)];
  const text = joined((points, { name }) => points.x.map(() => escaped(name)));
  // Only the first of each run is marked.
  const bad = {};
  for (const [kind, at] of lines.flatMap((line) => Object.entries(line.nonFinite))) (bad[kind] ??= []).push(at[0]);
  const traces = (place, palette) => [
    {
      x: place(x), y, text, mode: lines.some((line) => line.x.length === 1) ? "lines+markers" : "lines", meta: legend,
      line: { width: 0.8, color: faded(colour ?? palette.muted, colour ? 0.5 : Math.min(0.3, 0.04 + 12 / lines.length)) }, marker: { size: 3 },
      hovertemplate: "%{text}: %{y:.6~g}<extra></extra>",
    },
    ...nonFinite({ nonFinite: bad, colour: colour ?? palette.muted }, place, palette),
  ];
  return [{ x, y, nonFinite: bad, resumes: [], traces, isFaint: true, alignments: lines.flatMap((line) => line.alignments ?? []) }];
}

/** A polygon for each stretch without a gap. */
function bandTrace(x, { low, high }, colour) {
  const outline = [];
  for (let start = 0, end = 0; start < x.length; start = ++end) {
    while (low[end] != null) end++;
    const stretch = x.slice(start, end).map((_, offset) => start + offset);
    outline.push(...stretch.map((at) => [x[at], high[at]]), ...stretch.reverse().map((at) => [x[at], low[at]]), [null, null]);
  }
  return {
    x: outline.map(([at]) => at), y: outline.map(([, value]) => value),
    mode: "lines", line: { width: 0 }, fill: "toself", fillcolor: faded(colour, 0.17), hoverinfo: "skip",
  };
}

/** An upright line wherever the number of runs changes, with that number on top. `turn` sets its height. */
function countTrace(x, { count, mean }, colour, turn) {
  const changes = count.map((_, at) => at).filter((at) => count[at] && count[at] !== (count[at - 1] ?? Math.max(...count)));
  const shown = changes.length > MOST_COUNTS_LABELLED ? [] : changes;
  // The numbers go below a curve that rises, and above one that falls.
  const known = mean.filter((value) => value != null);
  const top = known.at(-1) > known[0] ? 0.08 + 0.08 * (turn % 7) : 0.84 - 0.08 * (turn % 7);
  // Labels that stand close together would overlap, so only the last of them is kept.
  const isCrowded = (at, place) => x[shown[place + 1]] - x[at] < LABEL_SHARE * (x.at(-1) - x[0]);
  return {
    x: shown.flatMap((at) => [x[at], x[at], null]), y: shown.flatMap(() => [0, top, null]), yaxis: "y2",
    text: shown.flatMap((at, place) => ["", isCrowded(at, place) ? "" : `n=${count[at]}`, ""]), textposition: "top center", textfont: { color: colour, size: 11 },
    mode: "lines+text", line: { color: faded(colour, 0.5), width: 0.8 }, cliponaxis: false, hoverinfo: "skip",
  };
}

function crashTrace(steps, place, colour) {
  return {
    x: place(steps), y: steps.map(() => 0.04), yaxis: "y2", mode: "markers", meta: "A run crashed", legendrank: 1002,
    marker: { symbol: "diamond-open", size: 8, color: colour, line: { width: 1.6 } }, hovertemplate: "A run crashed<extra></extra>",
  };
}

/** `set` comes from the API's `/aggregate`. The mean is dotted where some of its runs are not in it. */
export function bandLine(set, { name, colour, dash, turn }, axis) {
  const { mean, count, runs } = set;
  const bad = set.x.filter((_, at) => set.non_finite[at] > (set.non_finite[at - 1] ?? 0));
  const crashes = axis === "step" ? set.crash_steps : [];
  const line = { name, colour, x: set.x, y: mean, low: set.low, high: set.high, resumes: [], nonFinite: bad.length ? { nan: bad } : {} };
  const isShort = (at) => count[at] > 0 && count[at] < runs.length;
  const traces = (place, palette) => {
    const x = place(set.x);
    const whole = mean.map((value, at) => (isShort(at) ? null : value));
    const short = mean.map((value, at) => ([at - 1, at, at + 1].some(isShort) ? value : null));
    const drawn = { x, mode: x.length <= 30 ? "lines+markers" : "lines", marker: { size: 4 }, hoverinfo: "skip" };
    return [
      bandTrace(x, set, colour),
      ...(count.some((_, at) => isShort(at)) ? [{ ...drawn, y: short, line: { color: colour, width: 2, dash: "2px,2px" }, meta: "Mean of fewer runs", legendrank: 1001 }] : []),
      { ...drawn, y: whole, line: { color: colour, width: 2, dash }, meta: `${escaped(name)} (n=${runs.length})` },
      {
        x, y: mean, name: escaped(name), customdata: count, mode: "lines", line: { color: colour, width: 0 },
        hovertemplate: `%{fullData.name}: %{y:.6~g} (%{customdata} of ${runs.length} runs)<extra></extra>`,
      },
      countTrace(x, set, colour, turn),
      ...(crashes.length ? [crashTrace(crashes, place, colour)] : []),
      ...nonFinite(line, place, palette),
    ];
  };
  return { ...line, traces, alignments: [set.alignment], isShort: count.some((_, at) => isShort(at)), hasCrash: crashes.length > 0 };
}

/** What a chart of these lines has to say of them: a legend's `title`, and a whole `text`. */
export function captionOf(lines, { band, smoothing }) {
  const alignments = lines.flatMap((line) => line.alignments ?? []);
  if (!alignments.length) return {};
  const spread = band === "range" ? "Mean, with the lowest to the highest run" : "Mean ± standard deviation";
  const title = smoothing ? `${spread}, smoothed by ${smoothing}` : spread;
  const signs = [
    lines.some((line) => line.isShort) && "Dotted: fewer runs.",
    lines.some((line) => line.hasCrash) && "◇ Crash.",
    lines.some((line) => line.nonFinite.nan) && "✕ NaN or ±∞.",
  ];
  const alignment = ALIGNMENTS[Object.keys(ALIGNMENTS).find((kind) => alignments.includes(kind))];
  return { title, text: [`${title}.`, alignment, ...signs.filter(Boolean)].join(" ") };
}
