// One metric's card: it fetches and draws only while it is in view.
import { Lost, tolerate } from "../site/server.js";
import { later } from "../site/visit.js";
import { queueDraw } from "./drawing.js";
import { figure } from "./figure.js";
import { saveFigure } from "./paper.js";
import { unplottedX } from "./scales.js";
import { standIn } from "./stand_in.js";
import { element, number } from "./text.js";
import { toggle, update, view } from "./view.js";

const RETRY_SECONDS = 3;
const AXIS_TITLES = { time: "Wall time", elapsed: "Elapsed time (s)" };
const charts = new WeakMap();
export const inView = new Set();

const visibility = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const chart = charts.get(target);
    if (isIntersecting) inView.add(chart);
    else inView.delete(chart);
    chart.refresh();
  }
}, { rootMargin: "150px" });
const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) charts.get(target).draw();
});

const isSame = (drawn, state) => drawn?.every((part, index) => part === state[index]);
const resetZoom = () => update({ from: null, to: null });

function shareHover(source, xval) {
  for (const chart of inView) {
    if (chart === source || !chart.drawn) continue;
    if (xval == null) window.Plotly.Fx.unhover(chart.plot);
    else window.Plotly.Fx.hover(chart.plot, { xval });
  }
}

export class Chart {
  drawn = null;
  #lines = null;
  #fetched = null;
  #fetching = false;
  #standIn = {};

  constructor(metric, source) {
    this.name = metric.name;
    this.source = source;
    this.card = document.getElementById("chart-card").content.firstElementChild.cloneNode(true);
    this.frame = this.card.querySelector(".frame");
    this.plot = this.card.querySelector(".plot");
    Object.assign(this.card.querySelector("h3"), { textContent: metric.name, title: metric.name });
    this.card.dataset.metric = metric.name;
    this.card.querySelector(".tools").ariaLabel = `Tools for ${metric.name}`;
    this.card.addEventListener("click", (event) => this.#act(event.target.closest("[data-act]")?.dataset.act));
    this.frame.addEventListener("dblclick", resetZoom);
    this.describe(metric);
    charts.set(this.frame, this);
    visibility.observe(this.frame);
    sizes.observe(this.frame);
  }

  describe(metric) {
    const { card, source, name } = this;
    card.querySelector(".latest").textContent = source.runs.length > 1 ? "" : metric.latest;
    card.querySelector("[data-act=pin]").ariaPressed = String(source.pinned.has(name));
    card.querySelector("[data-act=log]").ariaPressed = String(view.all("log").includes(name));
    card.querySelector("[data-act=full]").ariaPressed = String(view.full === name);
    const streaks = (source.notes.streaks ?? []).filter((streak) => streak.metrics.includes(name) && streak.rows);
    const streak = streaks.find(({ firing }) => firing) ?? streaks[0];
    const badge = card.querySelector(".streak");
    badge.hidden = !streak;
    if (streak) {
      badge.className = `streak badge ${streak.firing ? "bad" : "warn"}`;
      badge.textContent = `${streak.name}: ${Math.min(streak.rows, streak.needed)} of ${streak.needed} rows`;
      badge.title = `This rule alerts once its condition has been true for ${streak.needed} rows in a row.`;
    }
    const range = metric.min == null ? "" : `, from ${number(metric.min)} to ${number(metric.max)}`;
    const figures = `${number(metric.count)} points${range}, latest ${metric.latest}`;
    this.frame.ariaLabel = source.runs.length > 1 ? `${name} in the compared runs` : `${name}: ${figures}`;
  }

  /** It stays as it is drawn, and fetches nothing more. */
  stop() {
    visibility.unobserve(this.frame);
    sizes.unobserve(this.frame);
    inView.delete(this);
  }

  dispose() {
    this.stop();
    if (this.drawn) window.Plotly.purge(this.plot);
    this.card.remove();
  }

  #request() {
    // Rounded, so that a small change of size fetches nothing.
    const width = Math.ceil(this.frame.clientWidth / 200) * 200 || 400;
    return { axis: this.source.axis ?? view.axis, zoom: view.zoom, smoothing: view.smoothing, width };
  }

  /** Fetch again if the rows or the view have changed; otherwise only redraw. */
  async refresh() {
    if (!inView.has(this) || this.#fetching) return;
    const request = this.#request();
    const wanted = JSON.stringify([request, this.source.version, this.source.options]);
    if (wanted === this.#fetched) return this.draw();
    this.#fetching = true;
    await this.#fetch(request).then(() => (this.#fetched = wanted), (error) => {
      tolerate(error);
      this.#fetched = null;
      this.#showMessage(error.message);
      // A run that gets no more rows would otherwise keep this message for good.
      if (error instanceof Lost) later(() => this.refresh(), RETRY_SECONDS * 1000);
    });
    this.#fetching = false;
    if (wanted === this.#fetched) this.refresh();
  }

  async #fetch(request) {
    const smoothing = request.smoothing && this.source.smoothed(this.name, request).catch(tolerate);
    // The marks of config changes can move the axes, so the first drawing waits for them.
    const [lines] = await Promise.all([this.source.lines(this.name, request), this.source.annotated]);
    // The raw line does not wait. Until the new smoothing comes, the last one stays up.
    const earlier = smoothing && this.#lines?.request.axis === request.axis ? this.#lines.lines : [];
    lines.forEach((line, index) => (line.smoothed ??= earlier[index]?.smoothed));
    this.#lines = { lines, request };
    this.card.querySelector(".caption").textContent = this.source.caption?.(lines).text ?? "";
    const hasPoints = lines.some((line) => line.x.length || Object.keys(line.nonFinite).length);
    const absent = this.source.emptyMessage ?? "This metric has no points on this X axis. Choose another axis.";
    this.#showMessage(hasPoints ? "" : request.zoom ? "No points in this range. Reset the zoom to see them all." : absent);
    this.draw();
    const smoothed = await smoothing;
    if (!smoothed) return;
    this.#lines = { request, lines: lines.map((line, index) => ({ ...line, smoothed: smoothed[index] })) };
  }

  #showMessage(text) {
    this.card.querySelector(".trouble").textContent = text;
  }

  #figure(size) {
    const { lines, request } = this.#lines;
    const notes = this.source.notes.axis === request.axis ? this.source.notes : {};
    const options = { ...request, ...size, log: view.all("log").includes(this.name), ignoreOutliers: view.ignoreOutliers };
    return figure(this.name, lines, notes, options);
  }

  get #size() {
    return { width: this.frame.clientWidth, height: this.frame.clientHeight };
  }

  /** All that a drawing depends on. */
  get #state() {
    const options = [this.#size, view.all("log").includes(this.name), view.ignoreOutliers, document.documentElement.dataset.theme];
    return [this.#lines, this.source.notes, JSON.stringify(options)];
  }

  #drawStandIn() {
    const state = this.#state;
    if (isSame(this.#standIn.state, state)) return;
    this.#standIn.svg?.remove();
    this.#standIn = { state, svg: standIn(this.#figure(this.#size)) };
    if (this.#standIn.svg) this.plot.before(this.#standIn.svg);
  }

  draw() {
    const canDraw = () => this.#lines && inView.has(this) && this.frame.clientWidth;
    if (!canDraw()) return;
    if (!this.drawn && this.source.runs.length === 1 && !this.#lines.lines.some((line) => line.traces)) this.#drawStandIn();
    queueDraw(this, async (Plotly) => {
      if (!canDraw()) return;
      // Redrawing under a held pointer would drop the zoom box that it is dragging.
      if (this.plot._dragging) return;
      const state = this.#state;
      if (isSame(this.drawn, state)) return;
      await Plotly.react(this.plot, this.#figure(this.#size));
      this.#standIn.svg?.remove();
      this.#standIn = {};
      if (!this.drawn) this.#listen();
      this.drawn = state;
      this.card.dataset.drawn = "";
    });
  }

  #listen() {
    this.plot.on("plotly_relayout", (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (ends.includes(undefined)) return;
      const [from, to] = ends.map((end) => Number(unplottedX(end, this.source.axis ?? view.axis).toPrecision(13)));
      update({ from, to });
    });
    // Inside the axes Plotly takes the pointer, and the browser's own event never comes.
    this.plot.on("plotly_doubleclick", resetZoom);
    this.plot.on("plotly_hover", ({ event, xvals }) => event?.type && shareHover(this, xvals[0]));
    this.plot.addEventListener("pointerleave", () => shareHover(this, null));
    this.plot.on("plotly_clickannotation", ({ annotation }) => annotation.name && update({ marker: annotation.name }));
  }

  #save(format) {
    if (!this.#lines) return;
    const { lines, request: { axis } } = this.#lines;
    const x = AXIS_TITLES[axis] ?? document.querySelector("#toolbar [name=x] :checked").textContent;
    saveFigure(format, (frame) => this.#figure(frame), { name: this.name, x, y: this.name, legend: this.source.caption?.(lines).title });
  }

  #act(action) {
    if (action === "pin") this.source.togglePin(this.name);
    if (action === "log") toggle("log", this.name);
    if (action === "full") update({ full: view.full === this.name ? null : this.name });
    if (action === "png" || action === "svg") this.#save(action);
    if (action === "csv") element("a", { href: this.source.csvURL(this.name), download: "" }).click();
  }
}
