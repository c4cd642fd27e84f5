// The form for rules: adds and removes its lines, shows the fields that apply, and asks for previews.
import { postForText, refreshPart } from "../site/server.js";
import { drawPreview } from "./preview.js";

const TYPING_PAUSE_MS = 350;
const NAME_HINTS = { key: "Choose a key", expression: 'metric["loss"] > 2 * metric["val_loss"]' };
const LISTS = { key: "keys", metric: "metrics" };

const form = document.getElementById("rule");
const preview = document.getElementById("preview");

function offer(input, list) {
  if (list) input.setAttribute("list", list);
  else input.removeAttribute("list");
}

/** Fields that do not apply are hidden and still sent, so that every line sends the same ones. */
function arrange(line) {
  const field = (name) => line.querySelector(`[name$="-${name}"]`);
  const show = (part, isShown) => (line.querySelector(`[data-part="${part}"]`).hidden = !isShown);
  if (field("how")) return show("limit", ["multiply", "add"].includes(field("how").value));
  const [reads, against] = [field("reads").value, field("against").value];
  const readsEarlierRows = ["earlier", "before"].includes(against);
  show("comparison", reads !== "expression");
  show("window", reads === "latest" ? readsEarlierRows : !(reads in NAME_HINTS));
  offer(field("name"), reads === "expression" ? null : (LISTS[reads] ?? "metrics"));
  offer(field("operand"), LISTS[against]);
  field("name").placeholder = NAME_HINTS[reads] ?? "Choose a metric";
  field("operand").placeholder = LISTS[against] ? `Choose a ${against}` : "";
}

let timer;
let isAsking = false;
let isOutdated = false;

/** One request at a time, since trying a rule on a long run keeps the server busy. */
async function refresh() {
  isOutdated = true;
  if (isAsking) return;
  isAsking = true;
  while (isOutdated) {
    isOutdated = false;
    await refreshPart(preview, async () => {
      const html = await postForText(form.dataset.previewUrl, new FormData(form));
      if (!isOutdated) drawPreview(preview, html);
    });
  }
  isAsking = false;
}

function changed() {
  form.querySelectorAll(".line").forEach(arrange);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_PAUSE_MS);
}

form.addEventListener("input", changed);
form.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-add], [data-remove]");
  if (!button) return;
  if (button.dataset.add) {
    const lines = form.querySelector(`[data-lines="${button.dataset.add}"]`);
    lines.append(document.querySelector(`[data-line="${button.dataset.add}"]`).content.cloneNode(true));
    lines.lastElementChild.querySelector(".name").focus();
  } else {
    button.closest("fieldset").querySelector("[data-add]").focus();
    button.closest(".line").remove();
  }
  changed();
});

form.querySelectorAll(".line").forEach(arrange);
refresh();
