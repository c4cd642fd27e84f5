// What the run page and the compare page share.
import { Board } from "./board.js";
import { offerAxes, showToolbar } from "./toolbar.js";

export const readSetup = () => JSON.parse(document.getElementById("setup").textContent);

/** Shows the source's charts, and keeps them current. It resolves once its metrics are listed. */
export function start(source) {
  showToolbar();
  const board = new Board(document.getElementById("board"), source);
  source.addEventListener("change", () => {
    offerAxes(source.metrics);
    board.layOut();
    board.refresh();
  });
  return source.follow(board.root);
}
