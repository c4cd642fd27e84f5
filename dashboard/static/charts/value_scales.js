// How the values of one of the table's columns are spread along an axis.
import { escaped, number, shortened } from "./text.js";

// Values that span this factor, such as learning rates, get a log scale.
const LOG_SPAN = 30;
const MOST_OWN_TICKS = 7;
const natural = new Intl.Collator("en", { numeric: true }).compare;

export const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const spansDecades = (numbers) => numbers.every((value) => value > 0) && Math.max(...numbers) / Math.min(...numbers) >= LOG_SPAN;

export const tickText = (value) => (Math.abs(value) < 1 && Math.abs(value) >= 1e-5 ? String(+value.toPrecision(4)) : number(value));

/** Round numbers within the range: 1, 2 or 5 times a power of ten apart, or on a log scale those themselves. */
export function roundTicks(low, high, log) {
  const power = Math.floor(Math.log10(log ? low : (high - low) / 4));
  if (!log) {
    const step = [1, 2, 5, 10].map((factor) => factor * 10 ** power).find((each) => (high - low) / each <= 6);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
  }
  const decades = Math.ceil(Math.log10(high)) - power + 1;
  const powers = Array.from({ length: decades }, (_, at) => 10 ** (power + at)).filter((_, at) => at % Math.ceil(decades / 7) === 0);
  return powers.flatMap((each) => (decades > 4 ? [each] : [each, 2 * each, 5 * each])).filter((tick) => tick >= low && tick <= high);
}

/**
 * `place` takes a value to between 0 and 1, and each of `ticks` has a place `at` and a `text`.
 * Unless all the values are numbers, they are evenly spaced in the order of their texts.
 */
export function scaleOf(values, { log } = {}) {
  if (!values.every((value) => typeof value === "number")) {
    const texts = [...new Set(values.map(textOf))].sort(natural);
    const place = (value) => (texts.length > 1 ? texts.indexOf(textOf(value)) / (texts.length - 1) : 0.5);
    const every = Math.ceil(texts.length / (2 * MOST_OWN_TICKS));
    return { place, ticks: texts.filter((_, at) => at % every === 0).map((text) => ({ at: place(text), text: escaped(shortened(text, 16)) })) };
  }
  const distinct = [...new Set(values)].sort((a, b) => a - b);
  const isLog = distinct[0] > 0 && (log ?? spansDecades(distinct));
  const position = isLog ? Math.log : Number;
  const [low, high] = [distinct[0], distinct.at(-1)];
  const place = (value) => (high > low ? (position(value) - position(low)) / (position(high) - position(low)) : 0.5);
  const isRoomy = distinct.every((value, at) => !at || place(value) - place(distinct[at - 1]) > 0.07);
  const round = distinct.length <= MOST_OWN_TICKS && isRoomy ? distinct : roundTicks(low, high, isLog);
  return { place, isLog, ticks: (round.length > 1 ? round : [...new Set([low, high])]).map((value) => ({ at: place(value), text: tickText(value) })) };
}
