// Draws a run's figure as plain SVG, which stands in until Plotly has started and drawn it.
// Everything is placed where Plotly will put it, so the rules for ticks and labels are Plotly's.

const PREFIXES = ["f", "p", "n", "μ", "m", "", "k", "M", "G", "T"];
const SYMBOLS = { x: "✖", "triangle-up": "▲", "triangle-down": "▼" };
const ANCHORS = { left: "start", right: "end" };
const FARTHEST_PIXELS = 1e6;
const TICK_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 14, useGrouping: "min2" });

function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** The power of ten that an axis writes as a prefix, as in "20k". */
function exponentOf({ range }) {
  const power = Math.floor(Math.log10(Math.max(...range.map(Math.abs))) + 0.01);
  return Math.abs(power) > 3 ? 3 * Math.round((power - 1) / 3) : 0;
}

const prefixOf = (axis) => PREFIXES[exponentOf(axis) / 3 + PREFIXES.indexOf("")];

function ticksOf(axis) {
  const [low, high] = axis.range;
  const rough = (high - low) / axis.nticks;
  const base = 10 ** Math.floor(Math.log10(rough));
  const spacing = base * ([2, 5].find((factor) => factor > rough / base) ?? 10);
  const [first, last] = [Math.ceil(low / spacing - 1e-4), Math.floor(high / spacing + 1e-4)];
  return Array.from({ length: last - first + 1 }, (_, index) => {
    const value = (first + index) * spacing;
    const scaled = Math.abs(value) / 10 ** exponentOf(axis);
    const digits = TICK_DIGITS.format(scaled);
    return { value, text: `${value < 0 ? "−" : ""}${digits}${value ? prefixOf(axis) : ""}${axis.ticksuffix ?? ""}` };
  });
}

/** A function from values in `range` to pixels. */
function scaleOf([low, high], start, end) {
  return (value) => {
    const pixels = start + ((value - low) / (high - low)) * (end - start);
    return Math.round(Math.max(-FARTHEST_PIXELS, Math.min(pixels, FARTHEST_PIXELS)) * 100) / 100;
  };
}

const stroke = ({ color, width, dash }) =>
  ({ fill: "none", stroke: color, "stroke-width": width, "stroke-dasharray": dash === "dot" ? "3,3" : dash, "stroke-miterlimit": 2 });
const label = (text, x, y, anchor, { size, color }) => svg("text", { x, y, "text-anchor": anchor, "font-size": size, fill: color }, text);
const unescaped = (text) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

function traceParts(trace, previous, place) {
  const placeY = trace.yaxis ? place.paperY : place.y;
  const pointsOf = ({ x, y }) => x.map((at, index) => (y[index] == null ? null : [place.x(at), placeY(y[index])]));
  const all = pointsOf(trace);
  const known = all.filter(Boolean);
  const points = trace.connectgaps ? known : all;
  const d = points.map((point, index) => (point ? `${points[index - 1] ? "L" : "M"}${point}` : "")).join("");
  const parts = [];
  if (trace.fill) parts.push(svg("polygon", { points: [...known, ...pointsOf(previous).filter(Boolean).reverse()].join(" "), fill: trace.fillcolor }));
  if (trace.mode.includes("lines")) parts.push(svg("path", { d, ...stroke(trace.line) }));
  if (!trace.mode.includes("markers")) return parts;
  const { symbol, size, color } = trace.marker;
  const marker = ([x, y]) =>
    symbol ? label(SYMBOLS[symbol], x, y + 4, "middle", { size: size + 3, color }) : svg("circle", { cx: x, cy: y, r: size / 2, fill: color });
  return [...parts, ...known.map(marker)];
}

const placeX = ({ xref }, place) => (xref === "paper" ? place.paperX : place.x);
const placeY = ({ yref }, place) => (yref === "paper" ? place.paperY : place.y);

function shapePart(shape, place) {
  const [x0, x1] = [shape.x0, shape.x1].map(placeX(shape, place));
  const toY = placeY(shape, place);
  const [y0, y1] = [shape.y0, shape.y1].map((y) => (shape.ysizemode ? toY(shape.yanchor) - y : toY(y)));
  if (shape.type === "line") return svg("line", { x1: x0, y1: y0, x2: x1, y2: y1, ...stroke(shape.line) });
  return svg("rect", { x: x0, y: Math.min(y0, y1), width: x1 - x0, height: Math.abs(y1 - y0), fill: shape.fillcolor });
}

function annotationPart(note, place) {
  const { xanchor, xshift = 0, yshift = 0, borderpad = 1, font } = note;
  const padding = borderpad + 1;
  const x = placeX(note, place)(note.x) + xshift + ({ left: padding, right: -padding }[xanchor] ?? 0);
  const y = placeY(note, place)(note.y) - yshift + (note.yanchor === "top" ? padding + 0.9 * font.size : -padding - font.size / 4);
  return label(unescaped(note.text), x, y, ANCHORS[xanchor] ?? "middle", font);
}

/** The SVG of a `figure` of one run. There is none with a log scale, dates, or numbers that have no prefix. */
export function standIn({ data, layout }) {
  const { width, height, margin, xaxis, yaxis, font, shapes, annotations } = layout;
  if (![xaxis, yaxis].every((axis) => axis.type === "linear" && axis.range && prefixOf(axis) != null)) return null;
  const [left, right, top, bottom] = [margin.l, width - margin.r, margin.t, height - margin.b];
  const place = {
    x: scaleOf(xaxis.range, left, right), paperX: scaleOf([0, 1], left, right),
    y: scaleOf(yaxis.range, bottom, top), paperY: scaleOf([0, 1], bottom, top),
  };
  const rule = (y, color) => svg("line", { x1: left, x2: right, y1: y, y2: y, stroke: color, "shape-rendering": "crispEdges" });
  const layer = (name) => shapes.filter((shape) => shape.layer === name).map((shape) => shapePart(shape, place));
  const traces = (axis) => data.flatMap((trace, index) => (trace.yaxis === axis ? traceParts(trace, data[index - 1], place) : []));
  const area = { x: left, y: top, width: right - left, height: bottom - top };
  const [xTicks, yTicks] = [xaxis, yaxis].map(ticksOf);
  const tickFont = { ...xaxis.tickfont, color: font.color };
  return svg(
    "svg", { class: "stand-in", width, height, "aria-hidden": true },
    ...layer("below"),
    ...yTicks.map(({ value }) => rule(place.y(value), yaxis.gridcolor)),
    svg("svg", { ...area, viewBox: Object.values(area).join(" ") }, ...traces(undefined)),
    rule(bottom + 0.5, xaxis.linecolor),
    ...xTicks.map(({ value, text }) => label(text, place.x(value), bottom + 2 + tickFont.size + xaxis.ticklabelstandoff, "middle", tickFont)),
    ...yTicks.map(({ value, text }) => label(text, left - 1, place.y(value) + 0.35 * tickFont.size, "end", tickFont)),
    ...traces("y2"),
    ...layer(undefined),
    ...annotations.map((note) => annotationPart(note, place)),
  );
}
