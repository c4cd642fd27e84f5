// A run's charts, with its config changes on them.
import { getJSON, poll, refreshPart, tolerate } from "../site/server.js";
import { showFailure } from "../site/staleness.js";
import { showBeforeAndAfter } from "./before_after.js";
import { Source, apiPath } from "./source.js";
import { readSetup, start } from "./start.js";
import { element, shortened } from "./text.js";
import { onChange, update, view } from "./view.js";

const LISTED_MARKERS = 8;

function markerButton(marker) {
  const changes = shortened(marker.changes.join(", "), 90);
  const className = `small ${marker.kind === "push" ? "good" : "warn"}`;
  const onclick = () => update({ marker: marker.id });
  const text = `${marker.title}: ${changes}`;
  return element("button", { type: "button", className, onclick }, text);
}

function listMarkers(strip, source) {
  const { markers, spans } = source.notes;
  const listed = "listsAll" in strip.dataset ? markers : markers.slice(-LISTED_MARKERS);
  const parts = listed.map(markerButton);
  if (listed.length < markers.length) {
    const onclick = () => {
      strip.dataset.listsAll = "";
      listMarkers(strip, source);
    };
    parts.unshift(element("a", { href: "#changes", onclick }, `${markers.length - listed.length} earlier`));
  }
  if (spans.length) {
    const swatch = element("span", { className: "swatch" });
    parts.push(element("span", { className: "check muted" }, swatch, "Live config differed from the repo"));
  }
  if (source.notes.trials?.length) {
    parts.push(element("span", { className: "muted" }, "A thin bar under the axis is a trial: green if it passed, red if it failed"));
  }
  const shown = parts.map((part) => part.textContent).join("");
  if (shown !== strip.textContent) strip.replaceChildren(...parts);
  strip.hidden = !parts.length;
}

function openMarker({ runs: [run], notes }) {
  const marker = notes.markers?.find(({ id }) => id === view.marker);
  if (!marker) return;
  showBeforeAndAfter(run, marker).catch((error) => {
    tolerate(error);
    showFailure(`The change could not be shown. ${error.message}`);
  });
}

export async function show() {
  const source = new Source(readSetup());
  const strip = document.getElementById("changes");

  async function annotate() {
    const notes = await getJSON(`${apiPath(source.runs[0])}/annotations`, { axis: view.axis });
    if (notes.axis !== view.axis || JSON.stringify(notes) === JSON.stringify(source.notes)) return;
    source.notes = notes;
    listMarkers(strip, source);
    source.notify();
  }

  onChange(["x"], () => refreshPart(strip, annotate));
  onChange(["marker"], () => openMarker(source));
  source.annotated = refreshPart(strip, annotate);
  await Promise.all([start(source), source.annotated]);
  openMarker(source);
  poll(strip, 2, annotate);
}
