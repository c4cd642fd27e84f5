// What the run page and the compare page share.
import { Board } from "./board.js";
import { Source } from "./source.js";
import { offerAxes } from "./toolbar.js";

export const setup = JSON.parse(document.getElementById("setup").textContent);
export const source = new Source(setup);
const board = new Board(document.getElementById("board"), source);

source.addEventListener("change", () => {
  offerAxes(source.metrics);
  board.layOut();
  board.refresh();
});
export const started = source.follow(setup.version, board.root);
