// The dialog that a marker opens: each metric's level before and after the change.
import { getJSON } from "../site/server.js";
import { apiPath } from "./source.js";
import { element, number } from "./text.js";
import { update } from "./view.js";

const LISTED_MOVES = 40;

const percent = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero", maximumSignificantDigits: 2 });
const cell = (tag, text, className = "number") => element(tag, { className }, text);

function row(name, before, after) {
  const change = before && after != null ? percent.format((after - before) / Math.abs(before)) : "–";
  const figures = [number(before), number(after), change].map((text) => cell("td", text, "number nowrap"));
  return element("tr", {}, element("th", { scope: "row" }, element("code", {}, name)), ...figures);
}

function table({ moves, steps_per_second_before: before, steps_per_second_after: after }) {
  const head = element("tr", {}, cell("th", "Metric", ""), ...["Before", "After", "Change"].map((text) => cell("th", text)));
  const rows = moves.slice(0, LISTED_MOVES).map((move) => row(move.metric, move.before, move.after));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, row("steps per second", before, after), ...rows));
}

export async function showBeforeAndAfter(run, marker) {
  const shift = await getJSON(`${apiPath(run)}/annotations/${marker.id}`);
  const dialog = document.getElementById("shift");
  dialog.onclose = () => update({ marker: null });
  const close = element("button", { type: "button", onclick: () => dialog.close() }, "Close");
  const points = (side) => Math.max(0, ...shift.moves.slice(0, LISTED_MOVES).map((move) => move[side]));
  const method = `Medians of up to ${points("points_before")} points before and ${points("points_after")} after, largest changes first`;
  const cut = shift.moves.length > LISTED_MOVES ? ` (${LISTED_MOVES} of ${number(shift.moves.length)})` : "";
  dialog.firstElementChild.replaceChildren(
    element("div", { className: "spread" }, element("h2", {}, marker.title), close),
    element("pre", {}, marker.changes.join("\n")),
    element("p", { className: "muted small" }, `${method}${cut}. This shows what came after the change, not what caused it. `, element("a", { href: marker.url }, "See the change")),
    table(shift),
  );
  if (!dialog.open) dialog.showModal();
}
