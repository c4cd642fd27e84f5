// The trainer's text log: it follows the end until the reader scrolls up.
import { getJSON, poll } from "../site/server.js";
import { tracebackGrouper } from "./tracebacks.js";

const KEPT_LINES = 10_000;
const TONES = [
  ["bad", /\b(error|exception|traceback|fatal)\b|\wError\b/i],
  ["warn", /warn(ing)?\b/i],
  ["info", /\breload|tailboard-ack/i],
];
const [box, lines, unfinished, filter, follow, problem] =
  ["output", "lines", "unfinished", "filter", "follow", "output-problem"]
    .map((id) => document.getElementById(id));
let after = 0;

const following = () => follow.ariaPressed === "true";
const toEnd = () => following() && box.scrollTo(0, box.scrollHeight);

// The lines that are shown or hidden together: a whole traceback, or else one line.
const groups = new WeakMap();
const groupOf = tracebackGrouper();

function applyFilter(changed) {
  const wanted = filter.value.toLowerCase();
  for (const group of new Set([...changed].map((line) => groups.get(line)))) {
    const hidden = !group.some((line) => line.textContent.toLowerCase().includes(wanted));
    for (const line of group) line.hidden = hidden;
  }
}

function lineOf(text) {
  const line = document.createElement("div");
  line.textContent = text;
  line.className = TONES.find(([, pattern]) => pattern.test(text))?.[0] ?? "";
  const group = groupOf(text);
  group.push(line);
  groups.set(line, group);
  return line;
}

async function update() {
  const run = encodeURIComponent(box.dataset.run);
  const reply = await getJSON(`/api/v1/runs/${run}/output`, { after });
  after = reply.lines.at(-1)?.id ?? after;
  const added = reply.lines.map(({ text }) => lineOf(text));
  applyFilter(added);
  lines.append(...added);
  for (let extra = lines.childElementCount - KEPT_LINES; extra > 0; extra--) lines.firstChild.remove();
  unfinished.textContent = reply.unfinished;
  problem.textContent = reply.error || (after || reply.unfinished ? "" : "The trainer has printed nothing to this file yet.");
  problem.hidden = !problem.textContent;
  toEnd();
}

filter.value = new URLSearchParams(location.search).get("q") ?? "";
filter.addEventListener("input", () => {
  const query = filter.value && `?${new URLSearchParams({ q: filter.value })}`;
  history.replaceState(null, "", location.pathname + query);
  applyFilter(lines.children);
  toEnd();
});
box.addEventListener("scroll", () => {
  follow.ariaPressed = String(box.scrollHeight - box.scrollTop - box.clientHeight < 8);
});
follow.addEventListener("click", () => {
  follow.ariaPressed = String(!following());
  toEnd();
});
poll(box, 1, update, { now: true });
