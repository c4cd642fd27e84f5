"""Parses the line in which the optional helper reports the values that it has applied."""

import json
from dataclasses import dataclass, field

from configsync.formats import Value, value_of
from runs.text import printable

_MARK = "tailboard-ack "


@dataclass(frozen=True, slots=True)
class Acknowledgement:
    step: float | None = None
    applied: dict[str, Value] = field(default_factory=dict)
    # Keys that have changed in the file, and that the trainer has not applied.
    pending: tuple[str, ...] = ()
    # Keys that it has just changed while running. This is empty when the trainer starts.
    reloaded: tuple[str, ...] = ()
    error: str = ""


def read(line: str) -> Acknowledgement | None:
    """A logger or a progress bar may put text before it or after it."""
    _, found, rest = line.partition(_MARK)
    try:
        row = json.JSONDecoder().raw_decode(rest)[0] if found else None
        if not isinstance(row, dict):
            return None
        step, error = row.get("step"), row.get("error", "")
        return Acknowledgement(
            step=step if type(step) in (int, float) else None,
            applied={printable(k): value_of(v) for k, v in row.get("applied", {}).items()},
            pending=tuple(map(printable, row.get("pending", ()))),
            reloaded=tuple(map(printable, row.get("reloaded", ()))),
            error=printable(error),
        )
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
