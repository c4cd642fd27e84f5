// Browses the host's files and the repos, and fills the form with the chosen ones.
import { getText, postForText, tolerate } from "../site/server.js";

const form = document.getElementById("watch");
const fields = form.elements;
const fieldOf = (button) => fields[button.dataset.use === "log" ? "logs" : button.dataset.use];
const linesOf = (field) => field.value.split("\n").map((line) => line.trim()).filter(Boolean);
let suggestedName = "";

/** A config in a repo counts as picked only while the form names that repo. */
const isInChosenRepo = (button) => !button.dataset.repo || button.dataset.repo === fields.repo.value.trim();
const isPicked = (button) => isInChosenRepo(button) && linesOf(fieldOf(button)).includes(button.value);

function showPicks() {
  for (const button of document.querySelectorAll("[data-use]")) button.ariaPressed = String(isPicked(button));
}

/** The folder, or else the first log's, names the run, unless the user has typed a name. */
function suggestName(foundName) {
  if (fields.name.value && fields.name.value !== suggestedName) return;
  const picked = fields.folder.value && (foundName || fields.folder.value.split("/").at(-1));
  const folder = picked || (linesOf(fields.logs)[0]?.split("/").at(-2) ?? "");
  fields.name.value = suggestedName = folder.replace(/[^\p{L}\p{N}_.@+=,-]+/gu, "-");
}

function setRepo(repo) {
  // The configs of one repo mean nothing in another.
  if (fields.repo.value.trim()) fields.repo_configs.value = "";
  fields.repo.value = repo;
}

function togglePick(button) {
  const field = fieldOf(button);
  const picked = isPicked(button) ? [] : [button.value];
  if (!isInChosenRepo(button)) setRepo(button.dataset.repo);
  if (field === fields.repo) {
    setRepo(picked.join());
  } else {
    const others = field.type === "textarea" ? linesOf(field).filter((line) => line !== button.value) : [];
    field.value = [...others, ...picked].join("\n");
  }
  field.closest("details")?.setAttribute("open", "");
  if (field === fields.folder || (field === fields.logs && !fields.folder.value)) suggestName(button.dataset.name);
  showPicks();
}

/** Make `box` a browser of what `load` returns for a place. Returns a function that opens a place. */
function browser(box, load) {
  const problem = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  let latest = 0;

  async function open(place) {
    const mine = ++latest;
    const hadFocus = box.contains(document.activeElement);
    box.ariaBusy = "true";
    if (!box.firstElementChild) box.textContent = "Connecting…";
    const reply = await load(place).catch((error) => (tolerate(error), error));
    if (mine !== latest) return;
    box.ariaBusy = "false";
    if (reply instanceof Error) {
      // The old listing goes, since it may be of another host or folder.
      problem.textContent = `${reply.message} `;
      problem.append(Object.assign(document.createElement("button"), { textContent: "Try again", onclick: () => open(place) }));
      box.replaceChildren(problem);
    } else {
      box.innerHTML = reply;
    }
    showPicks();
    if (hadFocus) box.focus();
  }

  box.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button?.dataset.use) togglePick(button);
    if (button?.dataset.open !== undefined) open({ path: button.dataset.open, repo: button.dataset.repo });
  });
  box.addEventListener("submit", (event) => {
    event.preventDefault();
    open(Object.fromEntries(new FormData(event.target)));
  });
  open({});
  return open;
}

const files = document.getElementById("picker");
const repos = document.getElementById("repo-picker");
const openOnHost = browser(files, ({ path = "" }) =>
  getText(`${files.dataset.url}?${new URLSearchParams({ host: fields.host.value, path })}`));
// A POST, because a repo's URL can hold a token, which must stay out of logs.
browser(repos, ({ repo = "", path = "" }) => postForText(repos.dataset.url, { repo, path, ref: fields.ref.value }));

fields.host.addEventListener("change", () => openOnHost({}));
form.addEventListener("input", showPicks);
