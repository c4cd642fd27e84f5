"""A trainer's printed bytes, as the text that a terminal would end up showing."""

import re

MAX_LINE_CHARACTERS = 4000

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()].|.)?")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def shown(line: bytes) -> str:
    """Drop colour codes, and keep only the last state of a line that was redrawn."""
    text = _ESCAPES.sub("", line.decode(errors="replace"))
    # Keras steps back over the whole line with backspaces, where tqdm returns the carriage.
    redrawn = [state for state in re.split(r"\r|\x08{2,}", text) if state.strip()]
    text = _CONTROLS.sub("", redrawn[-1] if redrawn else "").rstrip()
    return text if len(text) <= MAX_LINE_CHARACTERS else f"{text[:MAX_LINE_CHARACTERS]}…"


def split_lines(data: bytes) -> tuple[list[str], int]:
    """The finished lines, and how many bytes need not be read again.

    A progress bar can run for hours with no newline, so its overdrawn states count as read.
    """
    *lines, unfinished = data.split(b"\n")
    overdrawn = unfinished.rstrip(b"\r").rfind(b"\r") + 1
    return [shown(line) for line in lines], len(data) - len(unfinished) + overdrawn
