// The Compare page.
import "../results/dialogs.js";
import { Comparison } from "./comparison.js";
import { plotly } from "./drawing.js";
import { showResultPlots } from "./result_plots.js";
import { readSetup, start } from "./start.js";
import { onChange, update, view } from "./view.js";

// Nothing stands in for these charts, so Plotly starts while their lines are fetched.
plotly();
const setup = readSetup();
const source = new Comparison(setup);
const table = document.getElementById("comparison");
const { band, singles } = document.getElementById("toolbar").elements;

if (band) {
  band.value = view.all("band")[0] ?? "";
  singles.checked = view.all("singles").length > 0;
  band.addEventListener("change", () => update({ band: band.value }));
  singles.addEventListener("change", () => update({ singles: singles.checked }));
  onChange(["band", "singles"], () => source.notify());
}

// The table's links keep the chart options that have been chosen since the page was loaded.
table.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (link?.pathname !== location.pathname) return;
  const isTables = ([name]) => ["run", "ids", "by", "sort"].includes(name);
  const [now, next] = [location.search, link.search].map((search) => [...new URLSearchParams(search)]);
  link.search = new URLSearchParams([...next.filter(isTables), ...now.filter((option) => !isTables(option))]);
});

// The table is the charts' legend, and its order can change as the runs go on.
new MutationObserver(() => source.notify()).observe(table, { childList: true, characterData: true, subtree: true });
await start(source);
if (document.getElementById("plots")) showResultPlots(source, setup);
