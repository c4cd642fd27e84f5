// Applies the overview's search and sort as they are typed, and keeps them in the address.
const filters = document.getElementById("filters");
const runs = document.getElementById("runs");
let waiting;

function apply() {
  const chosen = [...new FormData(filters)].filter(([, value]) => value && value !== "attention");
  const query = chosen.length ? `?${new URLSearchParams(chosen)}` : "";
  history.replaceState(null, "", location.pathname + query);
  runs.dataset.live = runs.dataset.live.split("?")[0] + query;
  runs.dispatchEvent(new Event("refresh"));
}

filters?.addEventListener("input", () => {
  clearTimeout(waiting);
  waiting = setTimeout(apply, 150);
});
filters?.addEventListener("submit", (event) => event.preventDefault());
