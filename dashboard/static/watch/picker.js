// Browses the host's files, and fills the form with the chosen ones.
import { getText, tolerate } from "../site/server.js";

const picker = document.getElementById("picker");
const fields = document.getElementById("watch").elements;
let latest = 0;

async function open(path) {
  const mine = ++latest;
  const hadFocus = picker.contains(document.activeElement);
  picker.ariaBusy = "true";
  if (!picker.firstElementChild) picker.textContent = "Connecting…";
  const query = new URLSearchParams({ host: fields.host.value, path });
  const markup = await getText(`${picker.dataset.url}?${query}`).catch(tolerate);
  if (mine !== latest) return;
  picker.ariaBusy = "false";
  if (markup) picker.innerHTML = markup;
  if (hadFocus) picker.focus();
}

function use(kind, path) {
  const field = fields[kind === "log" ? "logs" : kind];
  const kept = kind === "log" ? field.value.split("\n").filter(Boolean) : [];
  field.value = [...new Set([...kept, path])].join("\n");
  field.closest("details")?.setAttribute("open", "");
  if (kind === "log" && !fields.name.value) {
    fields.name.value = (path.split("/").at(-2) ?? "").replace(/[^\p{L}\p{N}_.@+=,-]+/gu, "-");
  }
}

picker.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.open) open(button.dataset.open);
  if (button?.dataset.use) {
    use(button.dataset.use, button.value);
    button.ariaPressed = "true";
  }
});
picker.addEventListener("submit", (event) => {
  event.preventDefault();
  open(event.target.elements.path.value);
});
fields.host.addEventListener("change", () => open(""));
open("");
