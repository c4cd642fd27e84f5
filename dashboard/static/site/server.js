// Requests to Tailboard, the banner for when they fail, and polling that rests in a hidden tab.

class Refused extends Error {}
class Lost extends Error {}

function showLost(lost) {
  document.getElementById("server-lost").hidden = !lost;
}

export const csrfToken = () => document.body.dataset.csrf;

async function request(url, options = {}) {
  const headers = { "HX-Request": "true", "X-CSRFToken": csrfToken(), ...options.headers };
  const sent = fetch(url, { ...options, headers, signal: AbortSignal.timeout(30_000) });
  const [response, text] = await sent.then(async (got) => [got, await got.text()]).catch(() => []);
  const lost = !response || response.status > 501;
  showLost(lost);
  if (lost) throw new Lost("Tailboard does not answer.");
  if (response.status === 401 || response.headers.has("HX-Refresh")) location.reload();
  if (response.ok) return text;
  const { detail } = text.startsWith("{") ? JSON.parse(text) : {};
  throw new Refused(typeof detail === "string" ? detail : response.statusText);
}

export const getText = (url) => request(url);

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

/** For `catch`: a failed request is shown by the banner or tried again; a bug is not hidden. */
export function tolerate(error) {
  if (!(error instanceof Lost || error instanceof Refused)) throw error;
}

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
const shown = () =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/** Call `work` again and again, never two at once, and not while the tab is hidden. */
export async function poll(seconds, work, { now = false } = {}) {
  if (!now) await sleep(seconds);
  for (;;) {
    while (document.hidden) await shown();
    await work().catch(tolerate).catch(reportError);
    await sleep(seconds);
  }
}
