// The ranges and positions of a chart's axes, and the theme's colours.

export const NON_FINITE_AXIS = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };

/** Plotly has no time zones, so wall time is shifted to read as local time. */
export function plottedX(x, axis) {
  if (axis !== "time" || x == null) return x;
  return x * 1000 - new Date(x * 1000).getTimezoneOffset() * 60_000;
}

export function unplottedX(plotted, axis) {
  if (axis !== "time") return plotted;
  const shifted = typeof plotted === "number" ? plotted : Date.parse(`${plotted.replace(" ", "T")}Z`);
  return (shifted + new Date(shifted).getTimezoneOffset() * 60_000) / 1000;
}

function withoutOutliers(sorted) {
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))];
  const reach = 0.5 * (at(0.95) - at(0.05));
  return sorted.filter((value) => value >= at(0.05) - reach && value <= at(0.95) + reach);
}

/** From finite values only, in the axis's own units: powers of ten on a log scale. */
export function yRange(lines, bounds, { log, calm }) {
  const usable = (values) =>
    values.filter((value) => value != null && (!log || value > 0)).map(log ? Math.log10 : Number);
  const superseded = (lines.length === 1 && lines[0].superseded?.y) || [];
  const all = lines.flatMap((line) => (calm ? line.y : [line.y, line.low ?? [], line.high ?? [], superseded].flat()));
  const sorted = Float64Array.from(usable(all)).sort();
  const kept = calm ? withoutOutliers(sorted) : sorted;
  if (!kept.length) return undefined;
  const ends = [kept[0], kept.at(-1), ...usable(bounds)];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const flat = high - low <= Math.abs(high) * 1e-12;
  const margin = flat ? Math.abs(high) * 0.1 || 1 : high * 0.08 - low * 0.08;
  return [low - margin, high + margin];
}

const TOKENS = ["surface", "line", "line-strong", "text", "muted", "accent", "good", "warn", "bad", "drifted"];
const themes = new Map();

export function colours() {
  const theme = document.documentElement.dataset.theme;
  if (!themes.has(theme)) {
    const probe = document.body.appendChild(document.createElement("span"));
    const resolved = TOKENS.map((token) => {
      probe.style.color = `var(--${token})`;
      return [token, getComputedStyle(probe).color];
    });
    themes.set(theme, { ...Object.fromEntries(resolved), font: getComputedStyle(probe).fontFamily });
    probe.remove();
  }
  return themes.get(theme);
}

export const faded = (colour, alpha) => colour.replace("rgb(", "rgba(").replace(")", `, ${alpha})`);
