// Draws a rule's metrics, shaded where the rule would have held.
import { plotly, queueDraw } from "../charts/drawing.js";
import { figure, lineOf } from "../charts/figure.js";
import { colours, faded } from "../charts/scales.js";
import { element } from "../charts/text.js";

let drawn = [];
const resized = new ResizeObserver((entries) => entries.forEach(({ target }) => target.draw()));
document.addEventListener("themechange", () => drawn.forEach((frame) => frame.draw()));

/** Stretches that are less than a pixel apart are joined, since there can be thousands. */
function joined(stretches, pixel) {
  const spans = [];
  const ends = stretches.map(({ first_step: a, last_step: b }) => [Math.min(a, b), Math.max(a, b)]);
  for (const [start, end] of ends.sort(([a], [b]) => a - b)) {
    const last = spans.at(-1);
    if (last && start - last[1] < 2 * pixel) last[1] = Math.max(last[1], end);
    else spans.push([start, end]);
  }
  return spans;
}

/** All the spans as one filled trace, which Plotly draws far faster than as many shapes. */
function shading(stretches, pixel, colour, name) {
  const spans = joined(stretches, pixel).map(([start, end]) => [start - pixel, end + pixel]);
  return {
    x: spans.flatMap(([start, end]) => [start, start, end, end, null]),
    y: spans.flatMap(() => [0, 1, 1, 0, null]),
    name, yaxis: "y2", mode: "none", fill: "toself", fillcolor: colour, hoverinfo: "skip",
  };
}

function draw(frame, chart, { kind, stretches, markers, bounds, tried_from: triedFrom }) {
  const size = { width: frame.clientWidth, height: frame.clientHeight };
  const zoom = triedFrom == null || !(triedFrom < chart.x.at(-1)) ? undefined : [triedFrom, chart.x.at(-1)];
  const made = figure(chart.metric, [lineOf(chart)], { markers, bounds }, { axis: "step", zoom, ...size });
  const [start, end] = made.layout.xaxis.range;
  const pixel = (end - start) / size.width;
  const palette = colours();
  const isMet = ({ met_at: step }) => step != null;
  made.data.unshift(
    shading(stretches.filter((each) => !isMet(each)), pixel, faded(palette.muted, 0.18), "too few rows"),
    shading(stretches.filter(isMet), pixel, faded(kind === "gate" ? palette.good : palette.bad, 0.24), "enough rows"),
  );
  queueDraw(frame, (Plotly) => Plotly.react(frame.firstElementChild, { ...made, config: { ...made.config, doubleClick: "reset" } }));
}

/** Replace the preview with the server's, and draw the charts whose data that holds. */
export function drawPreview(preview, html) {
  const wasOpen = preview.querySelector("details")?.open;
  const old = drawn;
  resized.disconnect();
  plotly().then((Plotly) => old.forEach((frame) => Plotly.purge(frame.firstElementChild)));
  preview.innerHTML = html;
  preview.querySelector("details")?.toggleAttribute("open", Boolean(wasOpen));
  const place = preview.querySelector("#figures");
  const data = place ? JSON.parse(place.dataset.figures) : { charts: [] };
  drawn = data.charts.filter(({ missing }) => !missing).map((chart) => {
    const frame = element("div", { className: "frame", role: "img", ariaLabel: `The chart of ${chart.metric}` }, element("div", { className: "plot" }));
    frame.draw = () => draw(frame, chart, data);
    place.append(element("article", { className: "chart" }, element("div", { className: "top" }, element("h3", {}, chart.metric)), frame));
    resized.observe(frame);
    return frame;
  });
}
