// The runs on a page of charts: their metrics and lines, kept current.
import { getJSON, poll, refreshPart, sendJSON, tolerate } from "../site/server.js";
import { showFailure } from "../site/staleness.js";
import { lineOf } from "./figure.js";
import { number } from "./text.js";
import { toggle, view } from "./view.js";

export const apiPath = (run) => `/api/v1/runs/${encodeURIComponent(run.name)}`;
const windowOf = ({ axis, zoom, width }) => ({ axis, width, from: zoom?.[0], to: zoom?.[1] });

const eitherButNotBoth = (some, others) =>
  [...some, ...others].filter((name) => some.includes(name) !== others.includes(name));

function merged(catalogs) {
  const metrics = new Map();
  for (const metric of catalogs.flatMap(({ items }) => items)) {
    const other = metrics.get(metric.name);
    const constant = metric.constant && (!other || (other.constant && other.last === metric.last));
    const latest = metric.turned_non_finite || !metric.count ? "NaN or ±∞" : number(metric.last);
    metrics.set(metric.name, { ...metric, constant, latest });
  }
  return [...metrics.values()];
}

export class Source extends EventTarget {
  metrics = [];
  notes = {};
  version = null;
  #listedAt = -Infinity;
  #listed = null;

  /** Pins are saved with the run for those who may change it, and in the address for others. */
  constructor({ runs, pinned = [], savesPins = false }) {
    super();
    Object.assign(this, { runs, savedPins: pinned, savesPins });
  }

  get main() {
    return this.metrics[0]?.name;
  }

  get pinned() {
    return new Set(eitherButNotBoth(this.savedPins, view.all("pin")));
  }

  togglePin(name) {
    // What a link pinned or unpinned is undone in the address, and the saved pins stay as they are.
    if (!this.savesPins || view.all("pin").includes(name)) return toggle("pin", name);
    this.#flipSavedPin(name);
    sendJSON("PATCH", apiPath(this.runs[0]), { pinned_metrics: this.savedPins }).catch((error) => {
      tolerate(error);
      this.#flipSavedPin(name);
      showFailure(`The pin was not saved. ${error.message}`);
    });
  }

  #flipSavedPin(name) {
    this.savedPins = eitherButNotBoth(this.savedPins, [name]);
    this.notify();
  }

  notify() {
    this.dispatchEvent(new Event("change"));
  }

  #each(route, parameters) {
    return Promise.all(this.runs.map((run) => getJSON(`${apiPath(run)}/${route}`, parameters)));
  }

  async lines(metric, request) {
    const replies = await this.#each("charts", { metric, ...windowOf(request) });
    return replies.map(([chart], index) => lineOf(chart, this.runs.length > 1 && this.runs[index]));
  }

  async smoothed(metric, request) {
    const replies = await this.#each("smoothed", { metric, weight: request.smoothing, ...windowOf(request) });
    return replies.map(([line]) => line);
  }

  csvURL(metric) {
    const query = new URLSearchParams([["metric", metric], ...this.runs.map(({ name }) => ["run", name])]);
    return this.runs.length > 1 ? `/api/v1/compare/export?${query}` : `${apiPath(this.runs[0])}/export?${query}`;
  }

  async #list() {
    this.metrics = merged(await this.#each("metrics", { limit: 100_000 }));
    this.#listedAt = performance.now();
    this.notify();
  }

  async #check() {
    const version = (await getJSON("/api/v1/version", { run: this.runs.map(({ name }) => name) })).version;
    if (version !== this.version) {
      this.version = version;
      this.notify();
    }
    // A long list of metrics is costly, and only gives new names and the latest values.
    const due = performance.now() - this.#listedAt > this.metrics.length * 5;
    if (version !== this.#listed && due) {
      await this.#list();
      this.#listed = version;
    }
  }

  /** `part` is the element that shows these runs. */
  async follow(version, part) {
    this.version = version;
    await refreshPart(part, () => this.#list().then(() => (this.#listed = version)));
    poll(part, 0.5, () => this.#check());
  }
}
