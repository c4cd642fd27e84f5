// Starts Plotly, and lets the charts draw one at a time, so that the page stays responsive.

let started;

/** Resolves to Plotly. Starting it blocks the page, so what has been drawn so far is painted first. */
export function plotly() {
  return (started ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
    script.onerror = () => {
      started = null;
      reject(new Error("plotly.js could not be loaded."));
    };
    script.onload = () => resolve(window.Plotly);
    requestAnimationFrame(() => setTimeout(() => document.head.append(script)));
  }));
}

const waiting = new Map();
let draining;

async function drain() {
  const Plotly = await plotly();
  for (const [chart, draw] of waiting) {
    waiting.delete(chart);
    await draw(Plotly).catch(reportError);
    await new Promise((resolve) => setTimeout(resolve));
  }
}

/** A chart that is already waiting keeps its turn, and draws only its latest state. */
export function queueDraw(chart, draw) {
  waiting.set(chart, draw);
  draining ??= drain().finally(() => (draining = null));
}
