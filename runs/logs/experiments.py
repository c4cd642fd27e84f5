"""Finds where the latest Hugging Face experiment begins in an output that others printed to."""

import re
from dataclasses import replace

from runs.logs.cursor import Cursor
from runs.logs.limits import MIB
from runs.logs.window import Window
from runs.remote.files import Files

_SEARCHED_BYTES = 4 * MIB
_ROW = re.compile(rb"\{'loss': [^{}\n]*'epoch': '?(\d+(?:\.\d+)?(?:e-\d+)?)'?\}")
_ENDING = re.compile(rb"\{'train_runtime': [^{}\n]*\}|Traceback \(most recent call last\):")
_ELAPSED = re.compile(rb"/\d+ \[(?:(\d{1,6}):)?(\d\d):(\d\d)<")
# An evaluation's bar moves the terminal's cursor back up to the main one.
_NEW_BAR = re.compile(rb"\r +0%\|[^\r\n]* 0/\d+ \[00:00<\?, \?it/s\](?!\x1b\[A)")


def latest_start(files: Files, path: str, size: int, trainer_seconds: float) -> Cursor | None:
    """None unless an earlier experiment's rows come before it.

    `trainer_seconds` is how long the trainer has been running, or infinity if none is known.
    """
    window = Window.read(files, path, max(0, size - _SEARCHED_BYTES), _SEARCHED_BYTES)
    if not (start := _start_in(window.data, trainer_seconds)):
        return None
    before = Cursor(offset=window.offset).moved(window, start)
    return replace(before, lines=window.data.count(b"\n", 0, start))


def _start_in(data: bytes, trainer_seconds: float) -> int:
    if not (rows := list(_ROW.finditer(data))):
        return 0
    endings = list(_ENDING.finditer(data, rows[-1].end()))
    # A trainer also lives on after its own summary, or after a traceback that did no harm.
    if endings and trainer_seconds < _seconds_trained(data, rows[-1].start()):
        # The trainer that runs now has yet to print a row.
        return _last_bar(data, endings[-1].end(), len(data), otherwise=len(data))
    epochs = [float(row[1]) for row in rows]
    for at in range(len(rows) - 1, 0, -1):
        # A resume also goes back, but its first row is further from 0 than from its second.
        is_resume = at + 1 < len(rows) and epochs[at] > 1.5 * (epochs[at + 1] - epochs[at]) > 0
        if epochs[at] < epochs[at - 1] and not is_resume:
            after = rows[at - 1].end()
            return _last_bar(data, after, rows[at].start(), otherwise=after)
    return 0


def _seconds_trained(data: bytes, until: int) -> int:
    """By the last progress bar before this place, or 0 if there is none."""
    if not (times := _ELAPSED.findall(data, 0, until)):
        return 0
    hours, minutes, seconds = (int(part or 0) for part in times[-1])
    return (hours * 60 + minutes) * 60 + seconds


def _last_bar(data: bytes, start: int, end: int, *, otherwise: int) -> int:
    return max((bar.start() for bar in _NEW_BAR.finditer(data, start, end)), default=otherwise)
