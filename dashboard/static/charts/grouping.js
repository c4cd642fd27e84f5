// Sorts metrics into the sections of a page.

// Names such as `task_0001` get a section only where they would crowd out the others.
const MIN_SHARING_A_PREFIX = 13;
const natural = new Intl.Collator("en", { numeric: true }).compare;

const isFolded = (metric, named) => !named.has(metric.name) && (metric.constant || metric.bookkeeping);

function prefixes(names) {
  const stem = (name) => name.match(/^[^_.]+(?=[_.])/)?.[0];
  const sharing = new Map();
  for (const name of names) if (!name.includes("/")) sharing.set(stem(name), (sharing.get(stem(name)) ?? 0) + 1);
  return (name) => {
    if (name.indexOf("/") > 0) return name.split("/")[0];
    return stem(name) && sharing.get(stem(name)) >= MIN_SHARING_A_PREFIX ? stem(name) : "";
  };
}

function rank(name, main, named) {
  if (named.has(name)) return 0;
  if (name === main) return 1;
  return /loss|reward|return/i.test(name) ? 2 : 3;
}

/** Every word must occur in the name; `a|b` means either. */
function matcher(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.split("|").filter(Boolean));
  return (name) => words.every((options) => options.some((option) => name.toLowerCase().includes(option)));
}

/** Each section has a `key`, a `title`, its `metrics`, and whether it starts `folded`. */
export function sections(metrics, { search, pinned, named, main }) {
  const matches = matcher(search);
  const ranks = new Map(metrics.map(({ name }) => [name, rank(name, main, named)]));
  const sorted = metrics
    .filter(({ name }) => matches(name))
    .sort((a, b) => ranks.get(a.name) - ranks.get(b.name) || natural(a.name, b.name));
  const prefixOf = prefixes(metrics.map(({ name }) => name));
  // Folding everything would leave an empty page.
  const folding = !search && sorted.some((metric) => !isFolded(metric, named));

  const found = new Map([["pinned", { title: "Pinned", metrics: [] }]]);
  const folded = { key: "folded", title: "Constants and bookkeeping", metrics: [], folded: true };
  for (const metric of sorted) {
    const prefix = prefixOf(metric.name);
    const key = pinned.has(metric.name) ? "pinned" : `prefix:${prefix}`;
    if (key !== "pinned" && folding && isFolded(metric, named)) {
      folded.metrics.push(metric);
      continue;
    }
    if (!found.has(key)) found.set(key, { title: prefix || "Metrics", metrics: [] });
    found.get(key).metrics.push(metric);
  }
  const all = [...[...found].map(([key, section]) => ({ key, ...section })), folded];
  return all.filter((section) => section.metrics.length);
}
