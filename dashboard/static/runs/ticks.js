// The runs that are ticked in the overview, by their ids, and the bar of what can be done with them.
let ticked;

/** Ids are written as numbers and ranges between dots, as in "3-9.12". */
function readIds(text) {
  return text.split(".").filter(Boolean).flatMap((part) => {
    const [first, last = first] = part.split("-").map(Number);
    return Array.from({ length: Math.min(last - first + 1, 100_000) }, (_, offset) => first + offset);
  });
}

export function tickedIds() {
  const ranges = [];
  for (const id of [...ticked].sort((a, b) => a - b)) {
    if (ranges.at(-1)?.[1] === id - 1) ranges.at(-1)[1] = id;
    else ranges.push([id, id]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(".");
}

function showTicks(list, bar) {
  for (const box of list.querySelectorAll("[data-ticks]")) {
    const ids = readIds(box.dataset.ticks);
    box.checked = ids.every((id) => ticked.has(id));
    box.indeterminate = !box.checked && ids.some((id) => ticked.has(id));
  }
  const view = new URLSearchParams(location.search);
  bar.hidden = !ticked.size;
  bar.querySelector("b").textContent = `${ticked.size.toLocaleString("en")} selected`;
  for (const button of bar.querySelectorAll("button[name=action]")) {
    button.hidden = (button.value === "archive") === view.has("archived");
  }
  for (const link of bar.querySelectorAll("[data-to]")) {
    link.href = link.dataset.to;
    const kept = [...view].filter(([name]) => link.dataset.keeps?.split(" ").includes(name));
    link.search = new URLSearchParams([...new URLSearchParams(link.search), ["ids", tickedIds()], ...kept]);
  }
}

/** Calls `changed` whenever the user has ticked or unticked runs. */
export function followTicks(list, changed) {
  const bar = document.getElementById("selection");
  const show = () => showTicks(list, bar);
  ticked = new Set(readIds(document.getElementById("ticked-ids").value));
  const change = (ids, isTicked) => {
    for (const id of ids) ticked[isTicked ? "add" : "delete"](id);
    show();
    changed();
  };
  list.addEventListener("change", ({ target }) => target.dataset.ticks && change(readIds(target.dataset.ticks), target.checked));
  bar.querySelector("[data-unticks]").addEventListener("click", () => change([...ticked], false));
  new MutationObserver(show).observe(list, { childList: true, subtree: true, attributeFilter: ["data-ticks"] });
  show();
}
