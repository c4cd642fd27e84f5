"""Collects the rows and the problems that a format's parser finds in one part of a file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from runs.logs import labels, limits, phases
from runs.logs.batch import Batch, Column, merged
from runs.logs.keys import Keys, could_be_time
from runs.logs.names import Names, Refused
from runs.logs.values import date_in, is_ambiguous_date, number_in, unwrapped

Rows = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Problem:
    """A skipped line, or skipped values. The reason quotes no text, which could be a secret."""

    line: int
    # The batch's row that it belongs to or comes before.
    row: int
    reason: str
    # How many values, from this line on; zero where the whole line was skipped.
    values: int = 0


class Collector:
    """A parser counts lines and rows from 0 at the start of the part that it was given."""

    def __init__(self, names: Names, lines_before: int = 0, *, unwraps: bool = True) -> None:
        self.names = names
        # Whether `tensor(0.9)` is a number. It was none to release 0.1.0.
        self.unwraps = unwraps
        # The line that each row starts on, rising. A format fills it before it adds values.
        self.row_lines: list[int] = []
        # The start and the end of each damaged record of a binary format.
        self.damaged: list[tuple[int, int]] = []
        # By row: the phase that a column such as `split` names, unless that is training.
        self.phases: dict[int, str] = {}
        # By column and row: the text that may say what the row is about, such as its data set.
        self.labels: dict[str, dict[int, str]] = defaultdict(dict)
        self._first_line = lines_before + 1
        self._numbers: dict[str, list[Column]] = defaultdict(list)
        self._dates: dict[str, list[Column]] = defaultdict(list)
        self._ambiguous_dates: list[int] = []
        self._bad_lines: list[tuple[int, str]] = []
        self._bad_values: dict[str, tuple[int, int]] = {}

    def bad_line(self, line: int, reason: str) -> None:
        self._bad_lines.append((line, reason))

    def forget_lines_from(self, line: int) -> None:
        """These lines are left for the next read, which reports them."""
        self._bad_lines = [bad for bad in self._bad_lines if bad[0] < line]

    def bad_values(self, first_row: int, reason: str, count: int = 1) -> None:
        row, earlier = self._bad_values.get(reason, (first_row, 0))
        self._bad_values[reason] = (int(min(row, first_row)), earlier + count)

    def add(self, name: str, column: Column) -> None:
        if stored := self._admit(name, column):
            self._numbers[stored].append(column)

    def add_mixed(self, name: str, rows: Rows, values: Sequence[object]) -> None:
        """Add those of the values that are numbers, or text that is wholly a number."""
        numbers: dict[int, float] = {}
        dates: dict[int, float] = {}
        dated = could_be_time(name)
        if phases.is_column(name):
            self._add_phases(name, rows, values)
        is_labelled = not dated and labels.is_column(name)
        for row, value in zip(rows.tolist(), values, strict=True):
            try:
                number = _number(unwrapped(value) if self.unwraps else value)
            except OverflowError:
                self.bad_values(row, "A whole number is too large to store.")
                continue
            if number is not None:
                numbers[row] = number
            elif is_labelled and isinstance(value, str):
                if label := labels.label_in(name, value):
                    self.labels[name][row] = label
            elif dated and isinstance(value, str):
                if (date := date_in(value)) is not None:
                    dates[row] = date
                elif is_ambiguous_date(value):
                    self._ambiguous_dates.append(row)
        if numbers:
            self.add(name, _column(numbers))
        if dates:
            self._dates[name].append(_column(dates))

    def add_rows(self, rows: Sequence[Mapping[str, object]]) -> None:
        """Add all the rows at once, for formats with few values in each."""
        columns: dict[str, dict[int, object]] = defaultdict(dict)
        for row, values in enumerate(rows):
            for name, value in values.items():
                columns[name][row] = value
        for name, column in columns.items():
            self.add_mixed(name, np.fromiter(column, np.int64), list(column.values()))

    def has_dates(self, name: str) -> bool:
        return name in self._dates

    def finish(self, keys: Keys) -> tuple[Batch, Keys, list[Problem]]:
        columns = {name: merged(parts) for name, parts in self._numbers.items()}
        dates = {name: merged(parts) for name, parts in self._dates.items()}
        keys = keys.after(columns, dates)
        # Of the dates written as text, only the time key's are kept.
        if (time := dates.get(keys.time)) and self._admit(keys.time, time) == keys.time:
            time = replace(time, values=time.values / keys.time_scale)
            columns[keys.time] = merged([*self._numbers.get(keys.time, []), time])
        if (unclear := self._ambiguous_dates) and not keys.time:
            reason = "A date could be day first or month first. Write it year first."
            self.bad_values(min(unclear), reason, len(unclear))
        if keys.step in columns:
            self._drop_inexact_steps(columns, keys.step)
        return Batch(len(self.row_lines), columns), keys, self._problems()

    def _add_phases(self, name: str, rows: Rows, values: Sequence[object]) -> None:
        for row, value in zip(rows.tolist(), values, strict=True):
            if isinstance(value, str) and (label := phases.label_in(name, value)):
                # If two columns name one, the choice must not depend on which is read first.
                self.phases[row] = max(label, self.phases.get(row, ""))

    def _admit(self, name: str, column: Column) -> str | None:
        try:
            return self.names.admit(name)
        except Refused as refusal:
            self.bad_values(column.rows[0], str(refusal), len(column.rows))
            return None

    def _drop_inexact_steps(self, columns: dict[str, Column], name: str) -> None:
        steps = columns[name]
        exact = np.abs(steps.values) < limits.STEP
        if exact.all():
            return
        lost = steps.rows[~exact]
        self.bad_values(lost[0], "A step is NaN, ∞, -∞ or too large to store exactly.", len(lost))
        columns[name] = Column(steps.rows[exact], steps.values[exact])
        if not exact.any():
            del columns[name]

    def _problems(self) -> list[Problem]:
        problems = [
            Problem(self._first_line + self.row_lines[row], row, reason, count)
            for reason, (row, count) in self._bad_values.items()
        ]
        if self._bad_lines:
            # A line counts once, by its first reason: what a hole leaves of it is bad too.
            reasons = dict(reversed(self._bad_lines))
            rows = np.searchsorted(self.row_lines, list(reasons))
            problems += [
                Problem(self._first_line + line, row, reason)
                for (line, reason), row in zip(reasons.items(), rows.tolist(), strict=True)
            ]
        return sorted(problems, key=lambda problem: problem.line)


def _number(value: object) -> float | None:
    if isinstance(value, str):
        return number_in(value)
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def _column(by_row: dict[int, float]) -> Column:
    return Column(np.fromiter(by_row, np.int64), np.fromiter(by_row.values(), np.float64))
