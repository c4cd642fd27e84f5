// Draws the charts of a standalone report, from the data inside it.
import { figure, lineOf } from "./figure.js";

const { charts, notes } = JSON.parse(document.getElementById("data").textContent);
const frames = [...document.querySelectorAll(".frame")];

const drawing = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
    drawing.unobserve(target);
    const chart = charts[frames.indexOf(target)];
    const options = { axis: "step", width: target.clientWidth, height: target.clientHeight };
    const drawn = figure(chart.metric, [lineOf(chart)], notes, options);
    Plotly.newPlot(target.firstElementChild, { ...drawn, config: { ...drawn.config, doubleClick: "reset" } });
  }
}, { rootMargin: "600px" });
frames.forEach((frame) => drawing.observe(frame));
