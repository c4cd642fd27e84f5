// What every page does: live panels, previews, confirmations, copy buttons and local times.
import { morph } from "./morph.js";
import { followLinks } from "./navigation.js";
import { getText, poll, postForText, refreshPart } from "./server.js";
import { markAllCurrent } from "./staleness.js";
import { duringVisit, later } from "./visit.js";

const TYPING_PAUSE_MS = 250;
const latestReplies = new WeakMap();

/** Fill `part` with a reply's element of the same id, or else all of it. A later request wins. */
async function fill(part, reply) {
  latestReplies.set(part, reply);
  const parsed = document.createElement("template");
  parsed.innerHTML = await reply;
  if (latestReplies.get(part) !== reply) return;
  morph(part, (part.id && parsed.content.getElementById(part.id)) || parsed.content);
}

function update({ dataset }, reply) {
  const part = document.getElementById(dataset.updates);
  if (part.dataset.load) part.closest("details").open = true;
  return refreshPart(part, () => fill(part, reply).then(() => (part.hidden = false)));
}

let previewTimer;
document.addEventListener("input", ({ target }) => {
  const control = target.closest("[data-preview]");
  if (!control) return;
  const names = control.dataset.fields.split(" ");
  const query = new URLSearchParams([...new FormData(target.form)].filter(([name]) => names.includes(name)));
  clearTimeout(previewTimer);
  const pause = target.type === "checkbox" ? 0 : TYPING_PAUSE_MS;
  previewTimer = later(() => update(control, getText(`${control.dataset.preview}?${query}`)), pause);
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if (!form.dataset.updates) return;
  event.preventDefault();
  const reply = postForText(form.getAttribute("action"), new FormData(form, submitter));
  submitter?.toggleAttribute("disabled", true);
  await update(form, reply);
  submitter?.toggleAttribute("disabled", false);
});

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  // Plain HTTP has no clipboard; the text is then left selected.
  await navigator.clipboard?.writeText(source.value ?? source.textContent.trim());
});

document.addEventListener("pointerover", (event) => {
  const time = event.target.closest("time[datetime]");
  if (time) time.title = new Date(time.dateTime).toLocaleString();
});

async function showPage() {
  markAllCurrent();
  for (const panel of document.querySelectorAll("[data-live]")) {
    const refresh = () => fill(panel, getText(panel.dataset.live));
    poll(panel, Number(panel.dataset.every ?? 2), refresh, { now: !panel.firstElementChild });
    panel.addEventListener("refresh", () => refreshPart(panel, refresh));
  }

  // What costs a connection to a host is fetched once, when its section is open.
  for (const part of document.querySelectorAll("details [data-load]")) {
    const section = part.closest("details");
    const load = () => section.open && !latestReplies.has(part) && refreshPart(part, () => fill(part, getText(part.dataset.load)));
    section.addEventListener("toggle", load);
    load();
  }

  // On a phone, the current tab may lie beyond the edge.
  for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
    tab.parentNode.scrollLeft = tab.offsetLeft + tab.offsetWidth * 1.6 - innerWidth;
  }

  const { script } = document.body.dataset;
  if (script) await (await duringVisit(import(script))).show();
}

followLinks(showPage);
showPage().catch(reportError);
