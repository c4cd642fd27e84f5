// Applies the overview's search and sort as they are typed, and keeps them and the ticked runs in the address.
const filters = document.getElementById("filters");
const compare = document.getElementById("compare");
const runs = document.getElementById("runs");
let waiting;

function withTicks(query) {
  query.delete("run");
  for (const name of new FormData(compare).getAll("run")) query.append("run", name);
  return query.size ? `?${query}` : "";
}

function show(query) {
  const search = withTicks(query);
  history.replaceState(null, "", location.pathname + search);
  runs.dataset.live = runs.dataset.live.split("?")[0] + search;
  runs.dispatchEvent(new Event("refresh"));
}

function applyFilters() {
  const isDefault = ([name, value]) => !value || (name === "sort" && value === "attention");
  show(new URLSearchParams([...new FormData(filters)].filter((option) => !isDefault(option))));
}

filters?.addEventListener("input", () => {
  clearTimeout(waiting);
  waiting = setTimeout(applyFilters, 150);
});
filters?.addEventListener("submit", (event) => event.preventDefault());
runs.addEventListener("change", () => compare && show(new URLSearchParams(location.search)));

// A link to another view of the overview, such as a tag or the next page, takes the ticks along.
document.getElementById("content").addEventListener("click", (event) => {
  const link = event.target.closest("a:not([data-unticks])");
  if (compare && link?.pathname === location.pathname) link.search = withTicks(new URLSearchParams(link.search));
});
