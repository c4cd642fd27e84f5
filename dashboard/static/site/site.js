// What every page does: live panels, confirmations, copy buttons and local times.
import { morph } from "./morph.js";
import { csrfToken, getText, poll, tolerate } from "./server.js";

export async function refresh(panel) {
  const url = panel.dataset.live;
  const markup = await getText(url);
  if (url !== panel.dataset.live) return;
  const parsed = document.createElement("template");
  parsed.innerHTML = markup;
  morph(panel, parsed.content);
  htmx.process(panel);
}

for (const panel of document.querySelectorAll("[data-live]")) {
  const seconds = Number(panel.dataset.every ?? 2);
  poll(seconds, () => refresh(panel), { now: !panel.firstElementChild });
  panel.addEventListener("refresh", () => refresh(panel).catch(tolerate));
}

document.addEventListener("htmx:configRequest", (event) => {
  event.detail.headers["X-CSRFToken"] = csrfToken();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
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

// On a phone, the current tab may lie beyond the edge.
for (const tab of document.querySelectorAll(".tabs [aria-current]")) {
  tab.parentNode.scrollLeft = tab.offsetLeft + tab.offsetWidth * 1.6 - innerWidth;
}
