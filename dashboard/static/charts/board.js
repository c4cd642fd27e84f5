// Lays the charts out in sections, and makes cards only for those that are unfolded.
import { later, visit } from "../site/visit.js";
import { Chart, inView } from "./chart.js";
import { sections } from "./grouping.js";
import { element, number } from "./text.js";
import { onChange, update, view } from "./view.js";

const CARDS_AT_ONCE = 24;
const SECTIONS_AT_ONCE = 20;

/** Give `parent` exactly these children, and move none that is already in its place. */
function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

function moreButton(onclick) {
  const button = element("button", { type: "button", className: "more", onclick });
  button.offer = (left, what) => {
    button.hidden = left <= 0;
    button.textContent = `Show more (${number(left)} ${what} not shown)`;
  };
  return button;
}

export class Board {
  #charts = new Map();
  #sections = new Map();
  #sectionLimit = SECTIONS_AT_ONCE;
  #full = null;

  constructor(root, source) {
    this.root = root;
    this.source = source;
    this.dialog = document.getElementById("full-screen");
    this.dialog.addEventListener("close", () => view.full && update({ full: null }));
    this.more = moreButton(() => {
      this.#sectionLimit += SECTIONS_AT_ONCE;
      this.layOut();
    });
    this.empty = element("p", { className: "card empty muted" });
    onChange(["q", "log", "full", "pin"], () => this.layOut());
    onChange(["x", "from", "to", "smooth", "calm", "log"], () => this.refresh());
    document.addEventListener("themechange", () => this.refresh(), { signal: visit });
    // The charts stay on the screen until the next page has come.
    const charts = () => [...this.#charts.values(), this.#full].filter(Boolean);
    visit.addEventListener("abort", () => charts().forEach((chart) => chart.stop()));
    document.addEventListener("bodychange", () => charts().forEach((chart) => chart.dispose()), { once: true });
  }

  refresh() {
    for (const chart of inView) chart.refresh();
  }

  #section({ key, title, folded }) {
    if (!this.#sections.has(key)) {
      const section = { limit: CARDS_AT_ONCE, grid: element("div", { className: "charts" }) };
      section.count = element("span", { className: "muted small" });
      section.more = moreButton(() => {
        section.limit += 2 * CARDS_AT_ONCE;
        this.layOut();
      });
      const summary = element("summary", {}, element("h2", {}, title), section.count);
      section.box = element("details", { className: "section", open: !folded }, summary, section.grid, section.more);
      summary.addEventListener("click", () => later(() => this.layOut()));
      this.#sections.set(key, section);
    }
    return this.#sections.get(key);
  }

  #chart(metric) {
    if (!this.#charts.has(metric.name)) this.#charts.set(metric.name, new Chart(metric, this.source));
    this.#charts.get(metric.name).describe(metric);
    return this.#charts.get(metric.name);
  }

  layOut() {
    const { metrics, pinned, main, notes } = this.source;
    const focused = document.activeElement;
    const all = sections(metrics, { search: view.search, pinned, main, named: new Set(notes.named) });
    const kept = new Set();
    const boxes = all.slice(0, this.#sectionLimit).map((wanted) => {
      const section = this.#section(wanted);
      const charts = section.box.open ? wanted.metrics.slice(0, section.limit).map((metric) => this.#chart(metric)) : [];
      charts.forEach((chart) => kept.add(chart));
      arrange(section.grid, charts.map(({ card }) => card));
      section.count.textContent = number(wanted.metrics.length);
      section.more.offer(wanted.metrics.length - section.limit, "charts");
      return section.box;
    });
    for (const [name, chart] of this.#charts) {
      if (kept.has(chart)) continue;
      chart.dispose();
      this.#charts.delete(name);
    }
    this.more.offer(all.length - this.#sectionLimit, "sections");
    this.empty.textContent = metrics.length ? "No metric matches the search." : this.root.dataset.empty;
    arrange(this.root, all.length ? [...boxes, this.more] : [this.empty]);
    // Pinning moves a card, which would drop the focus.
    if (focused.isConnected && document.activeElement !== focused) focused.focus();
    this.#layOutFullScreen();
  }

  #layOutFullScreen() {
    const metric = this.source.metrics.find(({ name }) => name === view.full);
    if (this.#full?.name !== metric?.name) {
      this.#full?.dispose();
      this.#full = metric ? new Chart(metric, this.source) : null;
      if (metric) {
        this.dialog.append(this.#full.card);
        this.dialog.showModal();
      } else {
        this.dialog.close();
      }
    }
    this.#full?.describe(metric);
  }
}
