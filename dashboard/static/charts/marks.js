// What is drawn over a run's line: config changes, drift, evidence bounds and resumes.
import { faded, plottedX } from "./scales.js";
import { escaped, number, shortened } from "./text.js";

const upright = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line });
const label = (text, color) => ({ text: escaped(text), showarrow: false, font: { color, size: 10.5 } });

function markerMarks(markers, { axis, ends, palette }) {
  const inView = markers.filter(({ x }) => x != null && x >= ends[0] && x <= ends[1]);
  return inView.flatMap((marker, index) => {
    const color = marker.kind === "push" ? palette.good : palette.warn;
    const x = plottedX(marker.x, axis);
    const { changes } = marker;
    const late = marker.x > (ends[0] + ends[1]) / 2;
    const common = {
      name: marker.id,
      hovertext: [marker.title, ...changes.slice(0, 12)].map((line) => escaped(shortened(line, 70))).join("<br>"),
      x, yref: "paper", y: 1,
    };
    const above = { yanchor: "bottom", yshift: -4 };
    const sign = { shape: upright(x, { color, width: 1.5 }), annotation: { ...label("▼", color), ...common, ...above } };
    // Only the latest has room for words; the others speak when hovered.
    if (index < inView.length - 1) return [sign];
    // Beside its sign, they would cover the signs of the others.
    const place = inView.length > 1 ? { ...above, yshift: 8 } : above;
    const side = { xanchor: late ? "right" : "left", xshift: late ? -5 : 5 };
    return [sign, { annotation: { ...label(shortened(changes.join(", "), 46), color), ...common, ...side, ...place } }];
  });
}

function spanMarks(spans, { axis, ends, palette }) {
  return spans
    .map(({ start, end }) => [Math.max(start ?? ends[0], ends[0]), Math.min(end ?? ends[1], ends[1])])
    .filter(([start, end]) => start < end)
    .map(([start, end]) => ({
      shape: {
        type: "rect", x0: plottedX(start, axis), x1: plottedX(end, axis), yref: "paper", y0: 0, y1: 1,
        fillcolor: faded(palette.drifted, 0.11), line: { width: 0 }, layer: "below",
      },
    }));
}

export function boundLines(bounds, metric) {
  return bounds.filter((bound) => bound.metric === metric).flatMap(({ key, repo, live }) => {
    if (repo === live) return [{ value: live, text: key }];
    return [{ value: live, text: `live ${key}` }, { value: repo, text: `repo ${key}`, differs: true }];
  }).filter(({ value }) => value != null);
}

function boundMarks(lines, { log, palette }) {
  return lines.filter(({ value }) => !log || value > 0).map(({ value, text, differs }) => {
    const color = differs ? palette.bad : palette.muted;
    return {
      shape: {
        type: "line", xref: "paper", x0: 0, x1: 1, y0: value, y1: value,
        line: { color, width: 1, dash: "4px,3px" },
      },
      annotation: {
        ...label(`${shortened(text, 40)} ${number(value)}`, color),
        xref: "paper", x: 0, xanchor: "left", xshift: 3, y: log ? Math.log10(value) : value, yanchor: "bottom", yshift: -2,
      },
    };
  });
}

function breakMarks(resumes, segments, { axis, ends, palette }) {
  const breaks = [
    ...segments.map(({ x, cause }) => ({ x, sign: "⋮", word: "new file", meaning: `The log's file was ${cause} here.` })),
    ...resumes.map((x) => ({ x, sign: "↺", word: "resumed", meaning: "The step went back. The points that it superseded are grey." })),
  ];
  const inView = breaks.filter(({ x }) => x != null && x >= ends[0] && x <= ends[1]).slice(-30);
  return inView.map(({ x, sign, word, meaning }) => ({
    shape: upright(plottedX(x, axis), { color: palette.muted, width: 1, dash: "dot" }),
    annotation: {
      ...label(inView.length > 2 ? sign : `${sign} ${word}`, palette.muted),
      hovertext: escaped(meaning),
      x: plottedX(x, axis), xanchor: "left", yref: "paper", y: 1, yanchor: "top",
    },
  }));
}

/** `frame` holds the axis, the x range in view as `ends`, `log` and the palette. */
export function marks({ markers = [], spans = [], segments = [] }, bounds, resumes, frame) {
  const all = [
    ...spanMarks(spans, frame),
    ...boundMarks(bounds, frame),
    ...breakMarks(resumes, segments, frame),
    ...markerMarks(markers, frame),
  ];
  return {
    shapes: all.map(({ shape }) => shape).filter(Boolean),
    annotations: all.map(({ annotation }) => annotation).filter(Boolean),
  };
}
