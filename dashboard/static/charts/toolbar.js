// Ties the toolbar's controls to the view.
import { later, visit } from "../site/visit.js";
import { plottedX } from "./scales.js";
import { element } from "./text.js";
import { onChange, update, view } from "./view.js";

const form = () => document.getElementById("toolbar");
// The slider's upper half spreads over 0.9 to 0.999, where long runs need it.
const WEIGHTS = [0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999];

function showSmoothing() {
  const { smooth } = form().elements;
  smooth.value = WEIGHTS.findLastIndex((weight) => weight <= view.smoothing);
  smooth.ariaValueText = form().querySelector("output").value = view.smoothing || "off";
}

/** Seconds since 1970 as a date field takes them: in local time, like the axis. */
const localTime = (seconds) => plottedX(seconds, "time")?.slice(0, 19) ?? "";

function writtenZoom([start, end]) {
  if (view.axis === "time") return [Math.floor(start), Math.ceil(end)].map(localTime);
  return [start, end].map((value) => (Math.abs(value) > 100 ? Math.round(value) : +value.toPrecision(4)));
}

const typedEnd = (field) => (view.axis === "time" ? new Date(field.value) / 1000 : field.valueAsNumber);

function showZoom() {
  const { from, to, whole } = form().elements;
  const kind = view.axis === "time" ? { type: "datetime-local", step: "1" } : { type: "number", step: "any" };
  const values = view.zoom ? writtenZoom(view.zoom) : ["", ""];
  [from, to].forEach((field, index) => {
    if (field.type !== kind.type) Object.assign(field, kind);
    // Setting a date field while it is being typed in would start its current part over.
    const isTyped = field === document.activeElement && typedEnd(field) === view.zoom?.[index];
    if (!isTyped) field.value = values[index];
  });
  whole.hidden = !view.zoom;
}

/** Offer each metric that never decreases as an x axis. */
export function offerAxes(metrics) {
  const { x } = form().elements;
  const group = x.querySelector("optgroup");
  const wanted = metrics.filter(({ rising }) => rising).slice(0, 50).map(({ name }) => `metric:${name}`);
  const values = [...new Set([...wanted, view.axis].filter((value) => value.startsWith("metric:")))];
  if (values.join() !== [...group.children].map(({ value }) => value).join()) {
    group.replaceChildren(...values.map((value) => element("option", { value }, value.slice("metric:".length))));
  }
  group.hidden = !values.length;
  if (document.activeElement !== x) x.value = view.axis;
}

export function showToolbar() {
  const { q, x, smooth, calm, from, to, whole } = form().elements;
  q.value = view.search;
  x.value = view.axis;
  calm.checked = view.ignoreOutliers;
  smooth.max = WEIGHTS.length - 1;
  showSmoothing();
  showZoom();

  let typing;
  q.addEventListener("input", () => {
    clearTimeout(typing);
    typing = later(() => update({ q: q.value }), 120);
  });
  x.addEventListener("change", () => update({ x: x.value === "step" ? null : x.value, from: null, to: null }));
  smooth.addEventListener("input", () => update({ smooth: WEIGHTS[smooth.value] || null }));
  calm.addEventListener("change", () => update({ calm: calm.checked }));
  whole.addEventListener("click", () => update({ from: null, to: null }));
  for (const end of [from, to]) {
    end.addEventListener("change", () => {
      if (typedEnd(from) < typedEnd(to)) update({ from: typedEnd(from), to: typedEnd(to) });
    });
  }
  form().addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    q.focus();
  }, { signal: visit });
  onChange(["smooth"], showSmoothing);
  onChange(["from", "to"], showZoom);
}
