// One metric's lines as a Plotly figure. Pages and the standalone report both draw with this.
import { LEFT_MARGIN, boundLines, marks } from "./marks.js";
import { phasePixels } from "./phases.js";
import { NON_FINITE_AXIS, colours, faded, plottedX, yRange } from "./scales.js";
import { escaped } from "./text.js";

const RIGHT_MARGIN = 14;
const TICK_PIXELS = 80;
// With more lines, a hover shows only the nearest one.
const MOST_LINES_HOVERED = 12;
export const PLOT_CONFIG = {
  displayModeBar: false,
  showSendToCloud: false,
  showTips: false,
  showAxisDragHandles: false,
  doubleClick: false,
};

const NON_FINITE = {
  nan: { name: "NaN", symbol: "x", y: 0.96 },
  inf: { name: "+∞", symbol: "triangle-up", y: 0.96 },
  "-inf": { name: "−∞", symbol: "triangle-down", y: 0.04 },
};

/** A line, from the API's chart of one metric in one run. */
export function lineOf(chart, style) {
  const nonFinite = {};
  chart.non_finite.kind.forEach((kind, index) => (nonFinite[kind] ??= []).push(chart.non_finite.x[index]));
  return { ...chart, nonFinite, name: chart.metric, ...style };
}

function band(x, line, colour) {
  if (!line.low) return [];
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", connectgaps: !line.hasGaps };
  return [
    { ...edge, y: line.low },
    // The outline keeps a spike visible where its bucket is thinner than a pixel.
    { ...edge, y: line.high, fill: "tonexty", fillcolor: faded(colour, 0.2) },
  ].map((trace) => ({ ...trace, line: { width: 0.6, color: faded(colour, 0.35) } }));
}

export function nonFinite(line, place, palette) {
  return Object.entries(NON_FINITE).flatMap(([kind, { name, symbol, y }]) => {
    const x = place(line.nonFinite[kind] ?? []);
    const marker = { symbol, size: 8, color: line.colour ?? palette.bad };
    const trace = { x, y: x.map(() => y), yaxis: "y2", mode: "markers", marker, name, meta: name, legendrank: 1003 };
    return x.length ? [{ ...trace, cliponaxis: false, hovertemplate: `${name}<extra></extra>` }] : [];
  });
}

function superseded({ superseded: points }, place, palette) {
  if (!points?.x.length) return [];
  const marker = { size: 3.5, color: faded(palette.muted, 0.55) };
  const hovertemplate = "%{y:.6~g} (replaced after a resume)<extra></extra>";
  return [{ x: place(points.x), y: points.y, mode: "markers", marker, name: "superseded", meta: "Replaced after a resume", hovertemplate }];
}

function traces(line, { axis, palette }, alone) {
  const place = (values) => values.map((x) => plottedX(x, axis));
  if (line.traces) return line.traces(place, palette);
  const colour = line.colour ?? palette.accent;
  const meta = escaped(line.legend ?? line.name);
  const x = place(line.x);
  const sparse = line.y.filter((y) => y != null).length <= 30;
  const main = {
    x, y: line.y, name: escaped(line.name), meta: line.smoothed ? undefined : meta, connectgaps: !line.hasGaps,
    mode: sparse ? "lines+markers" : "lines",
    marker: { size: 5, color: faded(colour, line.smoothed ? 0.5 : 1) },
    line: { color: faded(colour, line.smoothed ? 0.28 : 1), width: line.smoothed ? 1 : 1.5, dash: line.dash },
    hovertemplate: "%{fullData.name}: %{y:.6~g}<extra></extra>",
  };
  const smoothed = line.smoothed && {
    x: place(line.smoothed.x), y: line.smoothed.y, name: "smoothed", meta: `${meta} (smoothed)`, mode: "lines", connectgaps: true,
    line: { color: colour, width: 1.8, dash: line.dash },
    ...(alone ? { hovertemplate: "smoothed: %{y:.6~g}<extra></extra>" } : { hoverinfo: "skip" }),
  };
  return [
    ...band(x, line, colour),
    ...(alone ? superseded(line, place, palette) : []),
    main,
    ...(smoothed ? [smoothed] : []),
    ...nonFinite(line, place, palette),
  ];
}

function xEnds(lines, markers, zoom) {
  if (zoom) return zoom;
  const all = lines.flatMap((line) => [line.x, line.superseded?.x ?? [], ...Object.values(line.nonFinite)].flat());
  if (!all.length) return [0, 1];
  // A change made after a metric's last point still belongs on its chart.
  const sorted = Float64Array.from([...all, ...markers.map(({ x }) => x)].filter((x) => x != null)).sort();
  return sorted[0] === sorted.at(-1) ? [sorted[0] - 1, sorted[0] + 1] : [sorted[0], sorted.at(-1)];
}

export const plainLayout = (palette, width, height) => ({
  width,
  height,
  paper_bgcolor: palette.surface,
  plot_bgcolor: palette.surface,
  font: { family: palette.font, color: palette.muted },
  showlegend: false,
  hoverlabel: { bgcolor: palette.surface, bordercolor: palette["line-strong"], font: { color: palette.text, size: 11 } },
});

/**
 * `options` holds the axis, the zoom, `log`, `ignoreOutliers`, the size, and perhaps another palette than the theme's.
 * A line with a function `traces` draws itself.
 */
export function figure(metric, lines, notes, options) {
  const palette = options.palette ?? colours();
  const ends = xEnds(lines, notes.markers ?? [], options.zoom);
  const frame = { ...options, palette, ends, plotWidth: options.width - LEFT_MARGIN - RIGHT_MARGIN };
  const bounds = boundLines(notes.bounds ?? [], metric);
  const range = yRange(lines, bounds.map(({ value }) => value), options);
  const alone = lines.length === 1;
  const spare = options.zoom ? 0 : (ends[1] - ends[0]) * 0.015;
  const plain = { gridcolor: palette.line, zeroline: false, automargin: false, tickfont: { size: 10.5 } };
  return {
    data: lines.flatMap((line) => traces(line, frame, alone)),
    layout: {
      ...marks(notes, bounds, alone ? lines[0].resumes : [], frame),
      ...plainLayout(palette, options.width, options.height),
      margin: { l: LEFT_MARGIN, r: RIGHT_MARGIN, t: notes.markers?.length > 1 ? 28 : 16, b: (options.axis === "time" ? 36 : 24) + phasePixels(notes) },
      hovermode: lines.length > MOST_LINES_HOVERED || lines.some(({ isFaint }) => isFaint) ? "closest" : "x unified",
      // On a touch screen, dragging has to scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      xaxis: {
        ...plain,
        type: options.axis === "time" ? "date" : "linear",
        range: [ends[0] - spare, ends[1] + spare].map((x) => plottedX(x, options.axis)),
        ticklabelstandoff: phasePixels(notes),
        showgrid: false, showline: true, linecolor: palette["line-strong"],
        nticks: Math.floor(Math.min(Math.max(frame.plotWidth / TICK_PIXELS, 4), 9)) + 1,
        exponentformat: "SI", hoverformat: options.axis === "time" ? "%Y-%m-%d %H:%M:%S" : ",.12~r",
        ticksuffix: options.axis === "elapsed" ? " s" : "",
        spikecolor: palette.muted, spikethickness: -1, spikedash: "solid",
      },
      yaxis: {
        ...plain,
        type: options.log ? "log" : "linear",
        range,
        // With no finite value, Plotly would invent a scale.
        visible: Boolean(range),
        fixedrange: true, nticks: 6, exponentformat: "SI", minorloglabels: "complete",
      },
      yaxis2: NON_FINITE_AXIS,
    },
    config: PLOT_CONFIG,
  };
}
