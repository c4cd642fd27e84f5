// Goes between the overview and the runs' charts within one document, so that plotly.js starts only once.
// Such a page names its module in `data-script`, and the module's `show` is called at each visit.
// A browser without the Navigation API loads every page in the usual way.
import { getText } from "./server.js";
import { duringVisit, endVisit } from "./visit.js";

const SWAPPED_PATHS = /^\/(runs\/[^/]+\/)?$/;
const STATIC_FOLDER = new URL("..", import.meta.url).pathname;

function isSwapped({ canIntercept, hashChange, downloadRequest, formData, navigationType, destination }) {
  if (!canIntercept || hashChange || downloadRequest != null || formData || navigationType === "reload") return false;
  // Back and forward within this document would otherwise change nothing but the address.
  if (navigationType === "traverse") return true;
  // A page that only notes its options in the address stays in the same document.
  if (destination.sameDocument || !document.body.dataset.script) return false;
  return SWAPPED_PATHS.test(new URL(destination.url).pathname);
}

const linksOf = (page) => new Map([...page.head.querySelectorAll("link")].map((link) => [link.outerHTML, link]));

function added(link) {
  document.head.append(link);
  return link.rel === "stylesheet" && new Promise((onload, onerror) => Object.assign(link, { onload, onerror }));
}

async function swapTo(url) {
  const page = new DOMParser().parseFromString(await getText(url), "text/html");
  const { script } = page.body.dataset;
  // The static files of another release are in another folder.
  if (!script.startsWith(STATIC_FOLDER)) throw new Error("The page needs other scripts.");
  const [have, wanted] = [linksOf(document), linksOf(page)];
  const loads = [...wanted].filter(([markup]) => !have.has(markup)).map(([, link]) => added(link));
  await duringVisit(Promise.all([import(script), ...loads]));
  for (const [markup, link] of have) if (!wanted.has(markup)) link.remove();
  document.title = page.title;
  document.body = page.body;
  document.dispatchEvent(new Event("bodychange"));
}

/** `showPage` starts the scripts of the page in the document's body. */
export function followLinks(showPage) {
  window.navigation?.addEventListener("navigate", (event) => {
    if (!isSwapped(event)) return;
    async function handler() {
      endVisit();
      document.querySelector("main").inert = true;
      try {
        await swapTo(event.destination.url);
      } catch {
        // The browser then shows whatever the address leads to, such as an error or the sign-in page.
        return location.reload();
      }
      // Back and forward scroll later, when the page has its height.
      if (event.navigationType !== "traverse" && !event.signal.aborted) event.scroll();
      await showPage().catch(reportError);
    }
    event.intercept({ handler });
  });
}
