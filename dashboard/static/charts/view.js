// The chart options. They are all kept in the URL, so that a view can be shared as a link.
import { visit } from "../site/visit.js";

const query = () => new URLSearchParams(location.search);
const textAt = (name) => query().get(name);
const numberAt = (name) => (textAt(name) && Number.isFinite(+textAt(name)) ? +textAt(name) : null);

export const view = {
  get search() { return textAt("q") ?? ""; },
  get axis() { return textAt("x") ?? "step"; },
  get smoothing() { return Math.min(Math.max(numberAt("smooth") ?? 0, 0), 0.999); },
  get ignoreOutliers() { return query().has("calm"); },
  get full() { return textAt("full"); },
  get marker() { return textAt("marker"); },
  get zoom() {
    const ends = [numberAt("from"), numberAt("to")];
    return ends.includes(null) || ends[0] >= ends[1] ? null : ends;
  },
  all: (name) => query().getAll(name),
};

const changes = new EventTarget();

/** An empty value removes its option. */
export function update(options) {
  const next = query();
  for (const [name, value] of Object.entries(options)) {
    next.delete(name);
    for (const item of [value].flat()) {
      if (item != null && item !== "" && item !== false) next.append(name, item === true ? 1 : item);
    }
  }
  history.replaceState(null, "", location.pathname + (next.size ? `?${next}` : ""));
  changes.dispatchEvent(new CustomEvent("change", { detail: Object.keys(options) }));
}

export function toggle(name, item) {
  const items = view.all(name);
  update({ [name]: items.includes(item) ? items.filter((other) => other !== item) : [...items, item] });
}

export function onChange(names, act) {
  changes.addEventListener("change", ({ detail }) => detail.some((name) => names.includes(name)) && act(), { signal: visit });
}
