// The charts of a host's vitals, on its own page or on a run's.
import { getJSON, poll } from "../site/server.js";
import { element } from "./text.js";
import { onChange, update, view } from "./view.js";

const REFRESH_SECONDS = 10;
const root = document.getElementById("vitals-charts");
const { url, run } = root.dataset;
const period = root.querySelector("[name=hours]");
const whole = root.querySelector("[name=whole]");
const charts = new Map();

function showLegend(title, lines) {
  const entries = lines.map(({ name, colour, dash }) => {
    const swatch = element("span", { className: "key" });
    Object.assign(swatch.style, { borderColor: colour, borderStyle: dash ? "dotted" : "solid" });
    return element("span", { title: name }, swatch, name);
  });
  charts.get(title).card.querySelector(".legend").replaceChildren(...entries);
}

/** What a `Chart` asks of its source. */
const source = {
  axis: "time",
  runs: [],
  pinned: new Set(),
  notes: { axis: "time", bounds: [] },
  version: 0,
  emptyMessage: "There are no readings in this period.",

  async lines(title, { zoom, width }) {
    const window = { hours: period.value, from: zoom?.[0], to: zoom?.[1], width };
    const { lines, limits } = await getJSON(`${url}/chart`, { title, run, ...window });
    const others = this.notes.bounds.filter(({ metric }) => metric !== title);
    const own = limits.map(({ label, value }) => ({ metric: title, key: label, repo: value, live: value }));
    this.notes = { axis: "time", bounds: [...others, ...own] };
    showLegend(title, lines);
    return lines.map((line) => ({ ...line, hasGaps: true, startsAtZero: true, nonFinite: {}, resumes: [] }));
  },

  smoothed: async () => null,
};

function refresh() {
  whole.hidden = !view.zoom;
  for (const chart of charts.values()) chart.refresh();
}

async function list() {
  const titles = await getJSON(`${url}/charts`, { run });
  if (!titles.length) return;
  // Plotly is large, so it is loaded only once there is something to draw.
  const { Chart } = await import("./chart.js");
  const added = titles.filter((title) => !charts.has(title));
  for (const name of added) {
    const chart = new Chart({ name, latest: "" }, source);
    chart.frame.ariaLabel = `${name} over time`;
    chart.frame.after(element("div", { className: "legend" }));
    charts.set(name, chart);
  }
  if (added.length) root.querySelector(".charts").append(...titles.map((title) => charts.get(title).card));
  root.hidden = false;
  source.version += 1;
  refresh();
}

const [hours] = view.all("hours");
if ([...period.options].some(({ value }) => value === hours)) period.value = hours;
period.addEventListener("change", () => {
  source.version += 1;
  update({ hours: period.value, from: null, to: null });
});
whole.addEventListener("click", () => update({ from: null, to: null }));
onChange(["from", "to", "log"], refresh);
document.addEventListener("themechange", refresh);
poll(root, REFRESH_SECONDS, list, { now: true });
