// Ties the toolbar's controls to the view.
import { element } from "./text.js";
import { onChange, update, view } from "./view.js";

const form = document.getElementById("toolbar");
const { q, x, smooth, calm, from, to, whole } = form.elements;
// The slider's upper half spreads over 0.9 to 0.999, where long runs need it.
const WEIGHTS = [0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999];

function showSmoothing() {
  smooth.value = WEIGHTS.findLastIndex((weight) => weight <= view.smoothing);
  smooth.ariaValueText = form.querySelector("output").value = view.smoothing || "off";
}

function showZoom() {
  [from.value, to.value] = view.zoom?.map((end) => (Math.abs(end) > 100 ? Math.round(end) : +end.toPrecision(4))) ?? ["", ""];
  whole.hidden = !view.zoom;
}

/** Offer each rising metric as an x axis. */
export function offerAxes(metrics) {
  const group = x.querySelector("optgroup");
  const wanted = metrics.filter(({ rising }) => rising).slice(0, 50).map(({ name }) => `metric:${name}`);
  const values = [...new Set([...wanted, view.axis].filter((value) => value.startsWith("metric:")))];
  if (values.join() !== [...group.children].map(({ value }) => value).join()) {
    group.replaceChildren(...values.map((value) => element("option", { value }, value.slice("metric:".length))));
  }
  group.hidden = !values.length;
  if (document.activeElement !== x) x.value = view.axis;
}

q.value = view.search;
x.value = view.axis;
calm.checked = view.calm;
smooth.max = WEIGHTS.length - 1;
showSmoothing();
showZoom();

let typing;
q.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => update({ q: q.value }), 120);
});
x.addEventListener("change", () => update({ x: x.value === "step" ? null : x.value, from: null, to: null }));
smooth.addEventListener("input", () => update({ smooth: WEIGHTS[smooth.value] || null }));
calm.addEventListener("change", () => update({ calm: calm.checked }));
whole.addEventListener("click", () => update({ from: null, to: null }));
for (const end of [from, to]) {
  end.addEventListener("change", () => {
    if (from.value && to.value && +from.value < +to.value) update({ from: from.value, to: to.value });
  });
}
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  q.focus();
});
onChange(["smooth"], showSmoothing);
onChange(["from", "to"], showZoom);
