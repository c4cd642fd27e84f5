// Requests to Tailboard, and polling that pauses while the tab is hidden.
import { markCurrent, markStale } from "./staleness.js";
import { duringVisit, later, visit } from "./visit.js";

class Refused extends Error {}
export class Lost extends Error {}

const csrfToken = () => document.body.dataset.csrf;

function detailOf(text) {
  try {
    const { detail } = JSON.parse(text);
    return typeof detail === "string" ? detail : "";
  } catch {
    return "";
  }
}

/** The error for a failed request. A status of 0 means that no answer came. */
function failureOf(status, text) {
  const detail = detailOf(text);
  if (!status || status > 501) return new Lost(detail || "Tailboard does not answer.");
  if (!detail) return new Refused(`The request was refused with status ${status}.`);
  return new Refused(status === 404 ? `${detail} It may have been renamed or deleted.` : detail);
}

/** The answer to a page that the user has left is dropped. */
async function request(url, options = {}) {
  const headers = { "X-Page-Script": "true", "X-CSRFToken": csrfToken(), ...options.headers };
  // A POST may wait for a host or for git.
  const signal = AbortSignal.timeout(options.method === "POST" ? 120_000 : 30_000);
  const sent = fetch(url, { ...options, headers, redirect: "manual", signal });
  const [response, text] = await duringVisit(sent.then(async (got) => [got, await got.text()]).catch(() => []));
  if (!response) throw failureOf(0);
  // A proxy's sign-in page, for example, must not be shown as if it were the answer.
  if (response.type === "opaqueredirect") throw new Refused("The request was redirected. Reload the page.");
  if (response.status === 401) location.reload();
  if (response.ok) return text;
  throw failureOf(response.status, text);
}

export const getText = (url) => request(url);
export const postForText = (url, fields) => request(url, { method: "POST", body: new URLSearchParams(fields) });

export async function getJSON(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    for (const item of [value].flat()) if (item != null) query.append(name, item);
  }
  return JSON.parse(await request(`${path}?${query}`));
}

export async function sendJSON(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  return JSON.parse(await request(path, { method, headers, body: JSON.stringify(body) }));
}

const isFailedRequest = (error) => error instanceof Lost || error instanceof Refused;

/** For `catch`: the caller shows a failed request or tries it again; a bug is not hidden. */
export function tolerate(error) {
  if (!isFailedRequest(error)) throw error;
}

/** Run `work`, which refreshes `part` of the page, and mark the part as out of date if it fails. */
export async function refreshPart(part, work) {
  try {
    await work();
    markCurrent(part);
  } catch (error) {
    if (!isFailedRequest(error)) reportError(error);
    markStale(part, isFailedRequest(error) ? error.message : "The page's script had an error. Reload the page.");
  }
}

const sleep = (seconds) => new Promise((resolve) => later(resolve, seconds * 1000));
const shown = () =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal: visit }));

/** Refresh `part` with `work` again and again, until the visit ends: never two at once, and not while the tab is hidden. */
export async function poll(part, seconds, work, { now = false } = {}) {
  if (!now) await sleep(seconds);
  for (;;) {
    while (document.hidden) await shown();
    await refreshPart(part, work);
    await sleep(seconds);
  }
}
