// What is drawn over a run's line: config changes, drift, evidence bounds and resumes.
import { phaseMarks } from "./phases.js";
import { faded, plottedX } from "./scales.js";
import { escaped, number, shortened } from "./text.js";

export const LEFT_MARGIN = 48;
// The average width of a character in a label.
const CHARACTER_PIXELS = 5.8;

const upright = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line });
const label = (text, color) => ({ text: escaped(text), showarrow: false, font: { color, size: 10.5 } });

/** The text that describes a marker, and the side of the marker that it goes on. */
function markerCaption(marker, hasEarlier, { ends, plotWidth }) {
  const text = shortened(marker.changes.join(", "), 46);
  const roomBefore = (plotWidth * (marker.x - ends[0])) / (ends[1] - ends[0]);
  const roomAfter = plotWidth - roomBefore;
  if (roomAfter >= Math.min(text.length * CHARACTER_PIXELS, roomBefore)) return { text, xanchor: "left", xshift: 4 };
  // On the left it passes over the earlier markers, so it says which change it is about.
  const prefix = marker.step == null ? "last change: " : `step ${marker.step.toLocaleString("en")}: `;
  const fitting = Math.floor((roomBefore + LEFT_MARGIN) / CHARACTER_PIXELS);
  return { text: hasEarlier ? shortened(prefix + text, fitting) : text, xanchor: "right", xshift: -4 };
}

function markerMarks(markers, frame) {
  const { axis, ends, palette } = frame;
  const inView = markers.filter(({ x }) => x != null && x >= ends[0] && x <= ends[1]);
  return inView.flatMap((marker, index) => {
    const color = marker.kind === "push" ? palette.good : palette.warn;
    const x = plottedX(marker.x, axis);
    const common = {
      name: marker.id,
      hovertext: [marker.title, ...marker.changes.slice(0, 12)].map((line) => escaped(shortened(line, 70))).join("<br>"),
      x, yref: "paper", y: 1, yanchor: "bottom", yshift: -4,
    };
    const line = upright(x, { color, width: 1.5 });
    const sign = { shape: line, annotation: { ...label("▼", color), ...common } };
    // There is room for only one caption. The other markers show their text when hovered.
    if (index < inView.length - 1) return [sign];
    const { text, ...side } = markerCaption(marker, index > 0, frame);
    const caption = { ...label(text, color), ...common, ...side };
    if (index === 0) return [sign, { annotation: caption }];
    // The caption stands above the other markers, and its own marker's line reaches up to it.
    const pole = { ...line, ysizemode: "pixel", yanchor: 1, y0: 0, y1: 23 };
    return [sign, { shape: pole, annotation: { ...caption, yshift: 8 } }];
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
    return [{ value: live, text: `host's ${key}` }, { value: repo, text: `repo's ${key}`, differs: true }];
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
    ...resumes.map((x) => ({ x, sign: "↺", word: "resumed", meaning: "Training resumed from an earlier step. The points that were logged before for those steps are grey." })),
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

/** `frame` holds the axis, the x range in view as `ends`, `plotWidth` in pixels, `log` and the palette. */
export function marks(notes, bounds, resumes, frame) {
  const { markers = [], spans = [], segments = [] } = notes;
  const all = [
    ...spanMarks(spans, frame),
    ...phaseMarks(notes, frame),
    ...boundMarks(bounds, frame),
    ...breakMarks(resumes, segments, frame),
    ...markerMarks(markers, frame),
  ];
  return {
    shapes: all.map(({ shape }) => shape).filter(Boolean),
    annotations: all.map(({ annotation }) => annotation).filter(Boolean),
  };
}
