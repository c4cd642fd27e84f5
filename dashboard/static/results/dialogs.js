// Opens a page's dialogs. Those for columns and keys are loaded when asked for, and change the address.
import { getText, tolerate } from "../site/server.js";
import { showFailure } from "../site/staleness.js";

async function openPicker(url) {
  const picker = document.getElementById("picker");
  try {
    picker.innerHTML = await getText(url);
    picker.showModal();
  } catch (error) {
    tolerate(error);
    showFailure(error.message);
  }
}

document.addEventListener("click", ({ target }) => {
  const { opens, closes, picker: url } = target.closest("button")?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  if (closes != null) target.closest("dialog").close();
  if (url) openPicker(url);
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("#picker [data-finds]")) return;
  const wanted = target.value.trim().toLowerCase();
  for (const choice of document.querySelectorAll("#picker [data-name]")) {
    choice.hidden = !choice.dataset.name.toLowerCase().includes(wanted);
  }
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.closest("#picker")) return;
  event.preventDefault();
  const option = form.dataset.sets;
  const values = submitter?.hasAttribute("value") ? [submitter.value] : new FormData(form).getAll(option);
  const query = new URLSearchParams(location.search);
  for (const name of [option, "page"]) query.delete(name);
  for (const value of values.filter(Boolean)) query.append(option, value);
  location.search = query;
});
