// Loads Plotly, and lets the charts draw one at a time, so that the page stays responsive.

export const plotly = new Promise((resolve, reject) => {
  const src = document.getElementById("plotly-script").href;
  const script = Object.assign(document.createElement("script"), { src, onerror: reject });
  script.onload = () => resolve(window.Plotly);
  document.head.append(script);
});

const waiting = new Map();
let busy = false;

async function drain() {
  busy = true;
  const Plotly = await plotly;
  for (const [chart, draw] of waiting) {
    waiting.delete(chart);
    await draw(Plotly).catch(reportError);
    await new Promise((resolve) => setTimeout(resolve));
  }
  busy = false;
}

/** A chart that is already waiting keeps its turn, and draws only its latest state. */
export function queueDraw(chart, draw) {
  waiting.set(chart, draw);
  if (!busy) drain();
}
