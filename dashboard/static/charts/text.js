// Names and numbers as the charts show them.

/** Plotly reads its labels as HTML. */
export const escaped = (text) =>
  String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const shortened = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FOUR_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-3)) {
    return Number(value.toPrecision(4)).toExponential();
  }
  return (size >= 1000 ? WHOLE : FOUR_DIGITS).format(value);
}

/** An element with these properties. Strings among the children stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
