// The run on a page of charts: its metrics and lines, kept current. `Comparison` extends it to several.
import { getJSON, poll, refreshPart, sendJSON, tolerate } from "../site/server.js";
import { showFailure } from "../site/staleness.js";
import { lineOf } from "./figure.js";
import { number } from "./text.js";
import { toggle, view } from "./view.js";

export const apiPath = (run) => `/api/v1/runs/${encodeURIComponent(run.name)}`;
export const windowOf = ({ axis, zoom, width }) => ({ axis, width, from: zoom?.[0], to: zoom?.[1] });

const eitherButNotBoth = (some, others) =>
  [...some, ...others].filter((name) => some.includes(name) !== others.includes(name));

function withLatest(metric) {
  return { ...metric, latest: metric.turned_non_finite || !metric.count ? "NaN or ±∞" : number(metric.last) };
}

export class Source extends EventTarget {
  metrics = [];
  notes = {};
  version = null;
  pollSeconds = 0.5;
  #listedAt = -Infinity;
  #listed = null;

  /** Pins are saved with the run for those who may change it, and in the address for others. */
  constructor({ runs, pinned = [], savesPins = false }) {
    super();
    Object.assign(this, { runs, savedPins: pinned, savesPins, selection: { run: runs.map(({ name }) => name) } });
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

  #get(route, parameters) {
    return getJSON(`${apiPath(this.runs[0])}/${route}`, parameters);
  }

  catalog() {
    return this.#get("metrics", { limit: 100_000 });
  }

  async lines(metric, request) {
    const [chart] = await this.#get("charts", { metric, ...windowOf(request) });
    return [lineOf(chart, { legend: this.runs[0].name })];
  }

  smoothed(metric, request) {
    return this.#get("smoothed", { metric, weight: request.smoothing, ...windowOf(request) });
  }

  csvURL(metric) {
    return `${apiPath(this.runs[0])}/export?${new URLSearchParams({ metric })}`;
  }

  async #list() {
    this.metrics = (await this.catalog()).items.map(withLatest);
    this.#listedAt = performance.now();
    this.notify();
  }

  async #check() {
    const version = (await getJSON("/api/v1/version", this.selection)).version;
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
    poll(part, this.pollSeconds, () => this.#check());
  }
}
