"""A trainer's printed bytes, as the text that a terminal would end up showing."""

import re
from dataclasses import dataclass

from runs.logs.lines import plain_text

MAX_LINE_CHARACTERS = 4000

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
# The cursor goes down one row, or up several, as tqdm moves it to draw nested bars.
_MOVE = re.compile(rb"\n|(?:\x1b\[\d{0,4}[AF])+")
_ROWS_UP = re.compile(rb"\[(\d*)")
_CLEARS = re.compile(rb"\r +|\x1b\[[02]?K")
# After this much output with no move up, no nested bar is being drawn any more.
_REDRAW_BYTES = 64 * 1024
_MAX_REDRAWN_ROWS = 200


@dataclass(frozen=True, slots=True)
class Screen:
    finished: list[str]
    # The rows that may still be redrawn, joined by line ends.
    unfinished: str
    # How many of the bytes need not be read again.
    used_bytes: int


def shown(line: bytes) -> str:
    """Drop colour codes, and keep only the last state of a line that was redrawn."""
    text = plain_text(line)
    # Keras steps back over the whole line with backspaces, where tqdm returns the carriage.
    redrawn = [state for state in re.split(r"\r|\x08{2,}", text) if state.strip()]
    text = _CONTROLS.sub("", redrawn[-1] if redrawn else "").rstrip()
    return text if len(text) <= MAX_LINE_CHARACTERS else f"{text[:MAX_LINE_CHARACTERS]}…"


def draw(data: bytes, unfinished: str = "") -> Screen:
    """Print `data`, which follows the used bytes of a screen that had these unfinished rows.

    A progress bar can run for hours with no newline, so its overdrawn states count as read.
    The last move up is left unread: it tells the next call that those rows are still in use.
    """
    rows = unfinished.split("\n") if data[:1] == b"\x1b" and _MOVE.match(data) else [""]
    row = start = 0
    # The latest move up: its offset, and the rows that it may redraw.
    up_at, redrawn = 0, range(0)
    for move in _MOVE.finditer(data):
        _overwrite(rows, row, data[start : move.start()])
        start = move.end()
        if move[0] == b"\n":
            row += 1
            rows += [""] * (row == len(rows))
        else:
            count = sum(int(digits or 1) for digits in _ROWS_UP.findall(move[0]))
            row = max(row - count, len(rows) - _MAX_REDRAWN_ROWS, 0)
            up_at, redrawn = move.start(), range(row, len(rows))
    last = data[start:]
    _overwrite(rows, row, last)
    if row in redrawn and len(data) - up_at < _REDRAW_BYTES:
        return Screen(rows[: redrawn.start], "\n".join(rows[redrawn.start :]).rstrip(), up_at)
    return Screen(rows[:row], rows[row], start + last.rstrip(b"\r").rfind(b"\r") + 1)


def _overwrite(rows: list[str], row: int, printed: bytes) -> None:
    """A row that the cursor only passes keeps its text."""
    if (text := shown(printed)) or _CLEARS.search(printed):
        rows[row] = text
