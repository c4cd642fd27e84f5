// Saves a figure as a file for print: on white, with labelled axes and a legend, whatever the page's theme.
import { plotly } from "./drawing.js";
import { escaped } from "./text.js";

const [WHITE, BLACK] = ["rgb(255, 255, 255)", "rgb(0, 0, 0)"];
const PALETTE = {
  surface: WHITE, text: BLACK, muted: "rgb(80, 80, 80)", line: "rgb(230, 230, 230)", "line-strong": BLACK,
  accent: "rgb(0, 114, 178)", good: "rgb(19, 108, 58)", warn: "rgb(133, 80, 0)", bad: "rgb(179, 38, 30)", drifted: "rgb(245, 163, 0)",
  font: "Arial, Helvetica, sans-serif",
};
const PLOT = { width: 560, height: 400 };
// The average width of a character in the legend, and the height of an entry.
const [CHARACTER_PIXELS, ENTRY_PIXELS] = [6.8, 21];

function labelled(axis, title) {
  if (!title) return { ...axis, automargin: true, tickfont: { size: 13, color: BLACK } };
  const tickfont = { size: 12, color: BLACK };
  const frame = { showline: true, linecolor: BLACK, ticks: "outside", ticklen: 4, tickcolor: BLACK, automargin: true };
  return { ...axis, ...frame, tickfont, ticksuffix: "", title: { text: escaped(title), font: { size: 14 }, standoff: 8 } };
}

/**
 * `draw` takes a size and a palette, and returns the figure. Each trace's `meta` is its entry in the legend.
 * `labels` has the file's `name`, the titles of the axes `x` and `y`, and the title of the `legend`.
 */
export async function saveFigure(format, draw, labels) {
  const { data, layout } = draw({ ...PLOT, palette: PALETTE });
  const entries = [...new Set(data.map(({ meta }) => meta).filter(Boolean))];
  const longest = Math.max(0, ...[...entries, labels.legend ?? ""].map(({ length }) => length));
  const legendWidth = Math.round(longest * CHARACTER_PIXELS) + 64;
  const size = { width: PLOT.width + legendWidth, height: Math.max(PLOT.height, entries.length * ENTRY_PIXELS + 130) };
  const isFirst = (trace) => Boolean(trace.meta) && data.find(({ meta }) => meta === trace.meta) === trace;
  const picture = {
    data: data.map((trace) => ({ ...trace, name: trace.meta, showlegend: isFirst(trace) })),
    layout: {
      ...layout,
      ...size,
      font: { family: PALETTE.font, size: 12, color: BLACK },
      margin: { l: 64, r: legendWidth, t: 30, b: 52 },
      xaxis: labelled(layout.xaxis, labels.x),
      // Small values read better as 0.0005 than as 500μ.
      yaxis: labelled({ ...layout.yaxis, tickformat: ".6~g" }, labels.y),
      showlegend: true,
      legend: { x: 1.02, y: 1, traceorder: "normal", title: { text: labels.legend } },
    },
  };
  const filename = labels.name.replace(/[^\p{L}\p{N}_-]+/gu, "-");
  await (await plotly()).downloadImage(picture, { ...size, format, scale: format === "png" ? 3 : 1, filename });
}
