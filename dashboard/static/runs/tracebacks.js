// Tells which lines of a trainer's output belong to one Python traceback.

// A launcher may put a prefix such as "[rank0]: " before each line. Rich draws a box.
const START = /^(.*?)(?:╭─+ | {2}\+ Exception Group )?Traceback \(most recent call last\)/;
const FRAME = /^[\s│╰]/;
const MAX_OPEN = 64;

const withoutDigits = (text) => text.replace(/\d/g, "0");

// Returns a function that takes each line's text in turn. It gives the same array for all the
// lines of one traceback, and a new array for any other line.
export function tracebackGrouper() {
  // The tracebacks whose last line has not come yet, newest first. Ranks print theirs at once.
  let open = [];
  return (text) => {
    const start = START.exec(text);
    if (start) {
      open = [{ prefix: start[1], group: [] }, ...open.slice(0, MAX_OPEN)];
      return open[0].group;
    }
    const traceback =
      open.find(({ prefix }) => text.startsWith(prefix)) ??
      // A time in the prefix changes from line to line.
      open.find(({ prefix }) => withoutDigits(text).startsWith(withoutDigits(prefix))) ??
      // A logger prefixes only the first line of a message.
      open.find(({ group }) => group.length === 1 && text.startsWith('  File "'));
    if (!traceback) return [];
    if (!withoutDigits(text).startsWith(withoutDigits(traceback.prefix))) traceback.prefix = "";
    // The first line that is not indented names the exception, and ends the traceback.
    if (!FRAME.test(text.slice(traceback.prefix.length))) open = open.filter((each) => each !== traceback);
    return traceback.group;
  };
}
