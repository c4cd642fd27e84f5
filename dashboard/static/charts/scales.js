// The ranges and positions of a chart's axes, and the theme's colours.

export const NON_FINITE_AXIS = { overlaying: "y", range: [0, 1], visible: false, fixedrange: true };

/**
 * Plotly has no time zones, so it gets wall time as text, such as "2026-01-31T14:05:00.000", in local time.
 * Numbers would not do: Plotly shifts some of them by the browser's offset, and others not.
 */
export function plottedX(x, axis) {
  if (axis !== "time" || x == null) return x;
  const offsetMinutes = new Date(x * 1000).getTimezoneOffset();
  return new Date(x * 1000 - offsetMinutes * 60_000).toJSON()?.replace("Z", "") ?? null;
}

export function unplottedX(plotted, axis) {
  if (axis !== "time") return plotted;
  // Plotly leaves the time out at midnight, and a date without a time would be read as UTC.
  const [day, time = "00:00"] = plotted.split(/[ T]/);
  return new Date(`${day}T${time}`) / 1000;
}

function withoutOutliers(sorted) {
  const at = (share) => sorted[Math.round(share * (sorted.length - 1))];
  const reach = 0.5 * (at(0.95) - at(0.05));
  return sorted.filter((value) => value >= at(0.05) - reach && value <= at(0.95) + reach);
}

/** From finite values only, in the axis's own units: powers of ten on a log scale. */
export function yRange(lines, bounds, { log, ignoreOutliers }) {
  const usable = (values) =>
    values.filter((value) => value != null && (!log || value > 0)).map(log ? Math.log10 : Number);
  const superseded = (lines.length === 1 && lines[0].superseded?.y) || [];
  const all = lines.flatMap((line) => (ignoreOutliers ? line.y : [line.y, line.low ?? [], line.high ?? [], superseded].flat()));
  const sorted = Float64Array.from(usable(all)).sort();
  const kept = ignoreOutliers ? withoutOutliers(sorted) : sorted;
  if (!kept.length) return undefined;
  const ends = [kept[0], kept.at(-1), ...usable(bounds)];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  if (!log && low >= 0 && lines.every((line) => line.startsAtZero)) return [0, high * 1.12 || 1];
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
