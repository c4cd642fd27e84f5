// The run on a page of charts: its metrics and lines, kept current. `Comparison` extends it to several.
import { getJSON, poll, refreshPart, sendJSON, tolerate } from "../site/server.js";
import { showFailure } from "../site/staleness.js";
import { lineOf } from "./figure.js";
import { number } from "./text.js";
import { toggle, view } from "./view.js";

// Charts that are wanted together share a request, until it has this many or their names are this long.
const [BATCH_METRICS, BATCH_CHARACTERS] = [16, 400];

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
  /** A promise for the first `notes`, on a page that has any. */
  annotated = null;
  pollSeconds = 0.5;
  #listedAt = -Infinity;
  #listed = null;
  #batches = new Map();

  /** Pins are saved with the run for those who may change it, and in the address for others. `metrics` may be left out. */
  constructor({ runs, version, metrics, pinned = [], savesPins = false }) {
    super();
    Object.assign(this, { runs, version, savedPins: pinned, savesPins, selection: { run: runs.map(({ name }) => name) } });
    if (metrics) this.#setMetrics(metrics, version);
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

  #batch(range) {
    const key = JSON.stringify(range);
    const open = this.#batches.get(key);
    if (open?.metrics.length < BATCH_METRICS && open.metrics.join("").length < BATCH_CHARACTERS) return open;
    const metrics = [];
    const charts = Promise.resolve().then(() => {
      this.#batches.delete(key);
      return this.#get("charts", { metric: metrics, ...range });
    });
    return this.#batches.set(key, { metrics, charts }).get(key);
  }

  async lines(metric, request) {
    const { metrics, charts } = this.#batch(windowOf(request));
    const place = metrics.push(metric) - 1;
    return [lineOf((await charts)[place], { legend: this.runs[0].name })];
  }

  smoothed(metric, request) {
    return this.#get("smoothed", { metric, weight: request.smoothing, approximate: true, ...windowOf(request) });
  }

  csvURL(metric) {
    return `${apiPath(this.runs[0])}/export?${new URLSearchParams({ metric })}`;
  }

  #setMetrics(metrics, version) {
    this.metrics = metrics.map(withLatest);
    [this.#listed, this.#listedAt] = [version, performance.now()];
  }

  async #list() {
    const { version } = this;
    this.#setMetrics((await this.catalog()).items, version);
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
    if (version !== this.#listed && due) await this.#list();
  }

  /** `part` is the element that shows these runs. */
  async follow(part) {
    if (this.#listed) this.notify();
    else await refreshPart(part, () => this.#list());
    poll(part, this.pollSeconds, () => this.#check());
  }
}
