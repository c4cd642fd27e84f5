// The Compare page's scatter plot and parallel coordinates, and the controls that they share.
import { getJSON, refreshPart } from "../site/server.js";
import { queueDraw } from "./drawing.js";
import { saveFigure } from "./paper.js";
import { parallel } from "./parallel.js";
import { colours } from "./scales.js";
import { scatter } from "./scatter.js";
import { element, number } from "./text.js";
import { spansDecades } from "./value_scales.js";
import { onChange, update, view } from "./view.js";

const WORDS = { last: "last", min: "lowest", max: "highest" };
const MOST_OFFERED = 1000;
const LEAST_AXIS_PIXELS = 72;

function columnNamed(name) {
  const [, kind, subject] = name.match(/^(\w*)\.?(.*)$/s);
  return { name, kind, subject, title: kind in WORDS ? `${WORDS[kind]} ${subject}` : subject };
}

function offer(select, options, value) {
  if (select.options.length !== options.length) select.replaceChildren(...options.map(([name, text]) => element("option", { value: name }, text)));
  if (document.activeElement !== select) select.value = value;
}

/** `draw` takes a size and a palette. It returns a figure, with its `caption` and the `labels` for print. */
function plotIn(card, draw) {
  const [frame, plot] = [".frame", ".plot"].map((selector) => card.querySelector(selector));
  const redraw = () => queueDraw(card, async (Plotly) => {
    if (!frame.clientWidth || plot._dragging) return;
    const figure = draw({ width: frame.clientWidth, height: frame.clientHeight, palette: colours() });
    await Plotly.react(plot, figure);
    card.querySelector(".caption span").textContent = figure.caption;
    if ("drawn" in card.dataset) return;
    card.dataset.drawn = "";
    plot.on("plotly_click", ({ points: [{ customdata: run }] }) => run && location.assign(`/runs/${encodeURIComponent(run)}/`));
    card.dispatchEvent(new CustomEvent("drawn", { detail: plot }));
  });
  card.addEventListener("click", ({ target }) => {
    const format = target.closest("[data-act]")?.dataset.act;
    if (format) saveFigure(format, draw, draw({ width: 600, height: 400, palette: colours() }).labels);
  });
  new ResizeObserver(redraw).observe(frame);
  document.addEventListener("themechange", redraw);
  return redraw;
}

export function showResultPlots(source, setup) {
  const root = document.getElementById("plots");
  const { kind, metric, key, log } = root.querySelector("form").elements;
  const axes = setup.axes.map((name) => columnNamed(`config.${name}`));
  const picks = new Map();
  let [shown, asked, redraws] = [null, null, null];

  function drawScatter(frame) {
    const { table, x, y } = shown;
    const figure = scatter(table, { ...frame, x: x.name, y: y.name, log: log.checked });
    const title = `${x.title}${figure.isLogX ? " (log scale)" : ""}`;
    const left = figure.unplaced ? ` ${number(figure.unplaced)} of the runs lack a value, and are left out.` : "";
    return { ...figure, caption: `The ${y.title} against ${title}.${left}`, labels: { name: `${y.subject}-by-${x.subject}`, x: title, y: y.title } };
  }

  function drawParallel(frame) {
    const { table: { items }, y } = shown;
    const fitting = axes.slice(0, Math.max(2, Math.floor(frame.width / LEAST_AXIS_PIXELS) - 1));
    for (const axis of picks.keys()) if (axis > fitting.length) picks.delete(axis);
    const figure = parallel(items, { ...frame, columns: [...fitting, y], picks, log: log.checked });
    const caption = [
      picks.size ? `${number(figure.picked)} of ${number(items.length)} runs.` : "",
      fitting.length < axes.length ? `${axes.length - fitting.length} more keys do not fit. Choose them under Columns.` : "",
    ];
    return { ...figure, caption: caption.join(" "), labels: { name: `${y.subject}-parallel` } };
  }

  function start() {
    const card = document.getElementById("parallel");
    const redraw = plotIn(card, drawParallel);
    card.addEventListener("drawn", ({ detail: plot }) => {
      plot.on("plotly_selected", (event) => {
        if (!event?.range) return;
        const axis = Math.round((event.range.x[0] + event.range.x[1]) / 2);
        picks.set(Math.max(axis, 0), event.range.y.toSorted((a, b) => a - b));
        setTimeout(redraw);
      });
      plot.on("plotly_doubleclick", () => (picks.clear(), setTimeout(redraw)));
    });
    return [plotIn(document.getElementById("scatter"), drawScatter), redraw];
  }

  async function load() {
    const y = columnNamed(view.all("result")[0] ?? setup.result);
    const x = columnNamed(view.all("key")[0] ?? `config.${setup.keys[0]}`);
    const metrics = [...new Set([y.subject, ...source.metrics.slice(0, MOST_OFFERED).map(({ name }) => name)])].sort();
    const keys = setup.keys.slice(0, MOST_OFFERED).map((name) => [`config.${name}`, name]);
    offer(metric, metrics.map((name) => [name, name]), y.subject);
    offer(key, [...keys, ...metrics.map((name) => [`last.${name}`, `last ${name}`])], x.name);
    kind.value = y.kind;
    const wanted = JSON.stringify([x.name, y.name, source.version]);
    if (wanted !== asked) {
      asked = wanted;
      const column = [x, y, ...axes].map(({ name }) => name);
      const table = await getJSON("/api/v1/table", { ...setup.selection, column, by: setup.by }).catch((error) => {
        asked = null;
        throw error;
      });
      if (wanted !== asked) return;
      shown = { table, x, y };
    }
    if (!shown) return;
    const results = shown.table.items.map(({ values }) => values[shown.y.name]).filter((value) => value != null);
    log.disabled = results.some((value) => value <= 0);
    log.checked = !log.disabled && (view.all("scale")[0] ?? (spansDecades(results) && "log")) === "log";
    for (const redraw of (redraws ??= start())) redraw();
  }

  const refresh = () => refreshPart(root, load);
  for (const select of [kind, metric]) select.addEventListener("change", () => (picks.clear(), update({ result: `${kind.value}.${metric.value}` })));
  key.addEventListener("change", () => update({ key: key.value }));
  log.addEventListener("change", () => update({ scale: log.checked ? "log" : "linear" }));
  onChange(["result", "key", "scale"], refresh);
  source.addEventListener("change", refresh);
  refresh();
}
