// Several runs as a source of charts: a line for each run, or a mean in a band for each set of runs.
import { getJSON } from "../site/server.js";
import { bandLine, captionOf, faintLines } from "./bands.js";
import { lineOf } from "./figure.js";
import { Source, windowOf } from "./source.js";
import { view } from "./view.js";

// With many runs, each line gets fewer points, so that a chart has about this many buckets in all.
const MOST_BUCKETS = 12_000;
const LEAST_WIDTH = 40;

const strokes = () => JSON.parse(document.getElementById("strokes").textContent);
const narrowed = (request, lines) =>
  ({ ...windowOf(request), width: Math.min(request.width, Math.max(LEAST_WIDTH, Math.ceil(MOST_BUCKETS / lines))) });

export class Comparison extends Source {
  #latest = Promise.resolve();

  constructor({ runs, version, selection, by }) {
    super({ runs, version });
    Object.assign(this, { selection, by, pollSeconds: 0.5 + runs.length / 20 });
  }

  get options() {
    return [strokes(), view.all("band"), view.all("singles")];
  }

  catalog() {
    return getJSON("/api/v1/compare/metrics", this.selection);
  }

  /** The charts take turns, so that with hundreds of runs the first one does not wait for all the others. */
  lines(metric, request) {
    const fetchLines = () => (this.by.length ? this.#setLines(metric, request) : this.#runLines(metric, request));
    return (this.#latest = this.#latest.then(fetchLines, fetchLines));
  }

  /** The smoothed lines come with the others. */
  async smoothed() {}

  caption(lines) {
    return captionOf(lines, { band: view.all("band")[0], smoothing: view.smoothing });
  }

  csvURL(metric) {
    const selected = Object.entries(this.selection).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
    return `/api/v1/compare/export?${new URLSearchParams([["metric", metric], ...selected])}`;
  }

  async #charts(metric, request) {
    const options = { metric, weight: request.smoothing, ...narrowed(request, this.runs.length) };
    const charts = await getJSON("/api/v1/compare/charts", { ...this.selection, ...options });
    return charts.map((chart) => lineOf(chart, { name: chart.run }));
  }

  async #runLines(metric, request) {
    const lines = new Map((await this.#charts(metric, request)).map((line) => [line.name, line]));
    const coloured = strokes().filter(({ run }) => lines.has(run)).map((stroke) => ({ ...lines.get(stroke.run), ...stroke }));
    for (const { run } of coloured) lines.delete(run);
    return [...faintLines([...lines.values()], { legend: `${lines.size} other runs` }), ...coloured];
  }

  async #setLines(metric, request) {
    const options = { metric, by: this.by, band: view.all("band")[0], weight: request.smoothing };
    const [{ sets }, singles] = await Promise.all([
      getJSON("/api/v1/aggregate", { ...this.selection, ...options, ...narrowed(request, this.runs.length / 4) }),
      view.all("singles").length ? this.#charts(metric, request) : [],
    ]);
    const coloured = new Map(strokes().map((stroke) => [sets.find(({ runs }) => runs.includes(stroke.run)), stroke]));
    coloured.delete(undefined);
    const others = sets.filter((set) => !coloured.has(set)).map((set) => bandLine(set, { name: set.label }, request.axis));
    return [
      ...faintLines(others, { legend: `${others.length} other sets` }),
      ...[...coloured].flatMap(([set, { colour }]) => faintLines(singles.filter(({ name }) => set.runs.includes(name)), { colour })),
      ...[...coloured].map(([set, stroke], turn) => bandLine(set, { ...stroke, turn }, request.axis)),
    ];
  }
}
