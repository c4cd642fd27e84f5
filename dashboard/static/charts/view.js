// The chart options. They are all kept in the URL, so that a view can be shared as a link.

const query = new URLSearchParams(location.search);
const numberAt = (name) => (query.get(name) && Number.isFinite(+query.get(name)) ? +query.get(name) : null);

export const view = {
  get search() { return query.get("q") ?? ""; },
  get axis() { return query.get("x") ?? "step"; },
  get smoothing() { return Math.min(Math.max(numberAt("smooth") ?? 0, 0), 0.999); },
  get ignoreOutliers() { return query.has("calm"); },
  get full() { return query.get("full"); },
  get marker() { return query.get("marker"); },
  get zoom() {
    const ends = [numberAt("from"), numberAt("to")];
    return ends.includes(null) || ends[0] >= ends[1] ? null : ends;
  },
  all: (name) => query.getAll(name),
};

export const changes = new EventTarget();

/** An empty value removes its option. */
export function update(options) {
  for (const [name, value] of Object.entries(options)) {
    query.delete(name);
    for (const item of [value].flat()) {
      if (item != null && item !== "" && item !== false) query.append(name, item === true ? 1 : item);
    }
  }
  history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
  changes.dispatchEvent(new CustomEvent("change", { detail: Object.keys(options) }));
}

export function toggle(name, item) {
  const items = view.all(name);
  update({ [name]: items.includes(item) ? items.filter((other) => other !== item) : [...items, item] });
}

export function onChange(names, act) {
  changes.addEventListener("change", ({ detail }) => detail.some((name) => names.includes(name)) && act());
}
