// The phases that gates have led a run through, and its trials, as bars under a chart's x axis.
import { faded, plottedX } from "./scales.js";
import { escaped, shortened } from "./text.js";

const BAR_PIXELS = 14;
const TRIAL_PIXELS = 4;
const LABEL_PIXELS = 46;

/** The height in pixels that the bars take between the x axis and its labels. */
export const phasePixels = ({ phases = [], trials = [] }) => (trials.length ? TRIAL_PIXELS : 0) + (phases.length ? BAR_PIXELS : 0);

/** A bar between two heights in pixels, counted up from the x axis. */
function bar([from, to], axis, fillcolor, y0, y1) {
  return {
    type: "rect", x0: plottedX(from, axis), x1: plottedX(to, axis), yref: "paper", ysizemode: "pixel", yanchor: 0, y0, y1,
    fillcolor, line: { width: 0 }, layer: "below",
  };
}

function inView(spans, ends) {
  return spans
    .map((span) => ({ ...span, range: [Math.max(span.start ?? ends[0], ends[0]), Math.min(span.end ?? ends[1], ends[1])] }))
    .filter(({ range }) => range[0] < range[1]);
}

export function phaseMarks({ phases = [], trials = [] }, { axis, ends, palette, plotWidth }) {
  const verdicts = { passed: palette.good, failed: palette.bad, inconclusive: palette.warn };
  const top = trials.length ? -TRIAL_PIXELS : 0;
  const phaseBars = inView(phases, ends).map(({ number, title, range }) => {
    const pixels = (plotWidth * (range[1] - range[0])) / (ends[1] - ends[0]);
    return {
      shape: bar(range, axis, faded(palette.muted, number % 2 ? 0.1 : 0.24), top - BAR_PIXELS, top),
      annotation: {
        text: pixels < LABEL_PIXELS ? `${number}` : `Phase ${number}`,
        hovertext: escaped(shortened(`Phase ${number}: ${title}`, 120)),
        x: plottedX((range[0] + range[1]) / 2, axis), yref: "paper", y: 0, yanchor: "top", yshift: top, borderpad: 0,
        showarrow: false, font: { color: palette.muted, size: 10 },
      },
    };
  });
  const trialBars = inView(trials, ends).map(({ state, range }) => ({
    shape: bar(range, axis, verdicts[state] ?? palette.muted, top, 0),
  }));
  return [...phaseBars, ...trialBars];
}
