"""Summarises a log without storing it, for previews and `tailboard inspect`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from runs.logs.collector import Problem
from runs.logs.cursor import Cursor
from runs.logs.reader import Advance, Reader
from runs.logs.window import MARK_BYTES, Window

_PROBLEMS_SHOWN = 20


@dataclass(slots=True)
class Figures:
    """One column's statistics. All except `non_finite` describe its finite values."""

    count: int = 0
    non_finite: int = 0
    first: float | None = None
    last: float | None = None
    min: float | None = None
    max: float | None = None

    def add(self, values: NDArray[np.float64]) -> None:
        finite = values[np.isfinite(values)]
        self.non_finite += len(values) - len(finite)
        if not len(finite):
            return
        low, high = float(finite.min()), float(finite.max())
        self.count += len(finite)
        self.first = float(finite[0]) if self.first is None else self.first
        self.last = float(finite[-1])
        self.min = low if self.min is None else min(self.min, low)
        self.max = high if self.max is None else max(self.max, high)


@dataclass(slots=True)
class Survey:
    cursor: Cursor = field(default_factory=Cursor)
    bad_rows: int = 0
    bad_values: int = 0
    problems: list[Problem] = field(default_factory=list)
    columns: dict[str, Figures] = field(default_factory=dict)
    # Each column's last value, whether it is finite or not.
    latest: dict[str, float] = field(default_factory=dict)

    def add(self, advance: Advance) -> None:
        self.cursor = advance.cursor
        self.bad_rows += advance.bad_rows
        self.bad_values += advance.bad_values
        self.problems += advance.problems[: _PROBLEMS_SHOWN - len(self.problems)]
        for name, column in advance.batch.columns.items():
            self.columns.setdefault(name, Figures()).add(column.values)
            if len(column.values):
                self.latest[name] = float(column.values[-1])

    @property
    def metrics(self) -> dict[str, Figures]:
        keys = (self.cursor.keys.step, self.cursor.keys.time)
        return {name: figures for name, figures in self.columns.items() if name not in keys}


def of_head(head: bytes, *, is_whole: bool = False) -> Survey:
    """A preview from a file's first bytes. Raises `Unreadable` for a binary file."""
    survey = Survey()
    window = Window(0, head, head[:MARK_BYTES], b"", len(head) + (not is_whole), 0)
    for advance in Reader("This file", ended=is_whole).read_on(Cursor(), [window]):
        survey.add(advance)
    return survey
