// Marks the parts of a page that could not be refreshed, and gives the causes in a banner.

const FAILURE_SECONDS = 15;
const updatedAt = new WeakMap();
const causes = new Map();
let failure = null;
let loadedAt = new Date();

const formatted = (moment) => moment.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

function showBanner() {
  const banner = document.getElementById("server-lost");
  const stale = causes.size && `This page is out of date. ${[...new Set(causes.values())].join(" ")}`;
  const message = [failure?.message, stale].filter(Boolean).join(" ");
  const text = banner.querySelector("span");
  // A screen reader would announce the same text again.
  if (text.textContent !== message) text.textContent = message;
  banner.hidden = !message;
}

/** For a page that has just been shown. */
export function markAllCurrent() {
  clearTimeout(failure?.timer);
  causes.clear();
  [failure, loadedAt] = [null, new Date()];
}

export function markCurrent(part) {
  updatedAt.set(part, new Date());
  if (!causes.delete(part)) return;
  delete part.dataset.stale;
  showBanner();
}

export function markStale(part, cause) {
  causes.set(part, cause);
  part.dataset.stale = `Not updated since ${formatted(updatedAt.get(part) ?? loadedAt)}`;
  // Relative times such as "just now" would become false. The next refresh brings them back.
  for (const time of part.querySelectorAll("time[datetime]")) time.textContent = formatted(new Date(time.dateTime));
  showBanner();
}

/** Say for a while that something which the user asked for did not happen. */
export function showFailure(message) {
  clearTimeout(failure?.timer);
  const timer = setTimeout(() => {
    failure = null;
    showBanner();
  }, FAILURE_SECONDS * 1000);
  failure = { message, timer };
  showBanner();
}
