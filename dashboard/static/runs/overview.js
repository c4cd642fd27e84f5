// Applies the overview's filter and sort as they are typed, and keeps them and the ticked runs in the address.
import "../results/dialogs.js";
import { later } from "../site/visit.js";
import { followTicks, tickedIds } from "./ticks.js";

function changed(search, options) {
  const query = new URLSearchParams(search);
  for (const [name, value] of Object.entries({ ...options, run: "", ids: tickedIds() })) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `?${query}` : "";
}

export function show() {
  const runs = document.getElementById("runs");
  let waiting;

  function showRuns(options) {
    const search = changed(location.search, options);
    history.replaceState(null, "", location.pathname + search);
    runs.dataset.live = runs.dataset.live.split("?")[0] + search;
    runs.dispatchEvent(new Event("refresh"));
  }

  runs.addEventListener("input", ({ target: { form } }) => {
    if (form?.id !== "filters") return;
    clearTimeout(waiting);
    waiting = later(() => showRuns({ archived: "", page: "", ...Object.fromEntries(new FormData(form)) }), 200);
  });
  runs.addEventListener("submit", (event) => event.target.id === "filters" && event.preventDefault());
  followTicks(runs, showRuns);

  // A link to another view of the overview, such as a tag or the next page, takes the ticks along.
  document.getElementById("content").addEventListener("click", ({ target }) => {
    const link = target.closest("a");
    if (link?.pathname === location.pathname) link.search = changed(link.search);
  });

  for (const form of document.querySelectorAll("[data-about-view]")) {
    form.addEventListener("formdata", ({ formData }) => {
      formData.set("ids", tickedIds());
      formData.set("query", location.search);
    });
  }
}
