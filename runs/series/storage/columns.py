"""Consecutive rows of one log as flat arrays, so that no work is done metric by metric."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from runs.logs.batch import Batch, Column

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Two columns are Tailboard's own: every row's place on the step axis, and a live row's arrival.
X = 0
ARRIVED = 1
FIRST_NAMED = 2


class ColumnNames:
    """Numbers a log's names in the order that they first appear."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.columns = {name: column for column, name in enumerate(names, FIRST_NAMED)}

    def column(self, name: str) -> int | None:
        return self.columns.get(name) if name else None

    def add(self, name: str) -> int:
        return self.columns.get(name) or self.columns.setdefault(name, self.width)

    @property
    def width(self) -> int:
        return len(self.columns) + FIRST_NAMED

    def by_column(self) -> list[str]:
        return [""] * FIRST_NAMED + list(self.columns)


class Points(NamedTuple):
    """Points of one column, in the order of their rows."""

    rows: Integers
    x: Floats
    values: Floats

    @classmethod
    def joined(cls, parts: Iterable["Points"]) -> "Points":
        none = (np.empty(0, np.int64), np.empty(0), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, which: Mask | Integers | slice) -> "Points":
        return Points(self.rows[which], self.x[which], self.values[which])


@dataclass(frozen=True, slots=True)
class Table:
    """The points of rows `start` up to `stop`, sorted by column and then by row."""

    start: int
    stop: int
    columns: NDArray[np.uint16]
    rows: Integers
    values: Floats

    @classmethod
    def of_columns(cls, start: int, stop: int, parts: Sequence[tuple[int, Column]]) -> Self:
        """`parts` are sorted by column, with rows counted from `start`."""
        numbers = np.array([column for column, _ in parts], np.uint16)
        return cls(
            start,
            stop,
            np.repeat(numbers, np.array([len(part.rows) for _, part in parts], np.int64)),
            np.concatenate([np.empty(0, np.int64), *(part.rows for _, part in parts)]) + start,
            np.concatenate([np.empty(0), *(part.values for _, part in parts)]),
        )

    @classmethod
    def of_batch(cls, batch: Batch, start: int, names: ColumnNames) -> Self:
        parts = {names.add(name): part for name, part in batch.columns.items() if len(part.rows)}
        return cls.of_columns(start, start + batch.rows, sorted(parts.items()))

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Join tables that are given in the order of their rows."""
        if len(tables) == 1:
            return tables[0]
        columns = np.concatenate([table.columns for table in tables])
        is_sorted = (columns[1:] >= columns[:-1]).all()
        order = slice(None) if is_sorted else np.argsort(columns, kind="stable")
        return cls(
            tables[0].start,
            tables[-1].stop,
            columns[order],
            np.concatenate([table.rows for table in tables])[order],
            np.concatenate([table.values for table in tables])[order],
        )

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        return Table(self.start, self.stop, self.columns[keep], self.rows[keep], self.values[keep])

    def between(self, start: int, stop: int) -> "Table":
        inside = self.where((self.rows >= start) & (self.rows < stop))
        return Table(start, stop, inside.columns, inside.rows, inside.values)

    def span(self, column: int | None) -> slice:
        if column is None:
            return slice(0, 0)
        # `searchsorted` gives up the GIL, which costs a live row more than the search does.
        numbers = self.columns.data
        return slice(bisect_left(numbers, column), bisect_right(numbers, column))

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each column that has points, and where they are."""
        starts, stops = runs_of(self.columns)
        spans = map(slice, starts.tolist(), stops.tolist())
        yield from zip(self.columns[starts].tolist(), spans, strict=True)

    def by_shared_rows(self) -> Iterator[tuple[list[int], Integers, Floats]]:
        """Columns that have points in the same rows, those rows, and each column's values."""
        groups: dict[bytes, dict[int, slice]] = defaultdict(dict)
        for column, span in self.spans():
            is_in_every_row = span.stop - span.start == self.stop - self.start
            groups[b"" if is_in_every_row else self.rows[span].tobytes()][column] = span
        for spans in groups.values():
            values = np.concatenate([self.values[span] for span in spans.values()])
            rows = self.rows[next(iter(spans.values()))]
            yield list(spans), rows, values.reshape(len(spans), -1)

    def dense(self, column: int | None) -> Floats:
        """One value a row: NaN where the row has none."""
        span = self.span(column)
        values = np.full(self.stop - self.start, np.nan)
        values[self.rows[span] - self.start] = self.values[span]
        return values

    def seconds(self, time_column: int | None, scale: float) -> Floats:
        """Each row's time: its own, else its arrival, else NaN."""
        written = self.dense(time_column) * scale
        return np.where(np.isfinite(written), written, self.dense(ARRIVED))

    def x_of_points(self) -> Floats:
        return self.values[self.span(X)][self.rows - self.start]

    def points(self, column: int | None) -> Points:
        span = self.span(column)
        rows = self.rows[span]
        return Points(rows, self.values[self.span(X)][rows - self.start], self.values[span])

    def to_batch(self, names: ColumnNames) -> Batch:
        named = names.by_column()
        columns = {
            named[column]: Column(self.rows[span] - self.start, self.values[span])
            for column, span in self.spans()
            if column >= FIRST_NAMED
        }
        return Batch(self.stop - self.start, columns)

    def by_row(self) -> tuple[NDArray[np.uint16], Floats, list[int]]:
        """The named points in row order, and the bounds of each row among them."""
        named = self.where(self.columns >= FIRST_NAMED)
        order = np.argsort(named.rows, kind="stable")
        bounds = named.rows[order].searchsorted(np.arange(self.start, self.stop + 1))
        return named.columns[order], named.values[order], bounds.tolist()


def runs_of(keys: NDArray[np.generic]) -> tuple[Integers, Integers]:
    """Where each run of equal keys starts and stops."""
    edges = np.ones(len(keys) + 1, np.bool_)
    edges[1:-1] = keys[1:] != keys[:-1]
    bounds = edges.nonzero()[0]
    return bounds[:-1], bounds[1:]


def carried(values: Floats, first: float) -> Floats:
    """Fill each gap with the latest finite value before it, or else with `first`."""
    known = np.isfinite(values)
    if known.all():
        return values
    latest = np.maximum.accumulate(np.where(known, np.arange(len(values)), -1))
    return np.where(latest >= 0, values[latest], first)


def widened(records: NDArray[np.void], width: int) -> NDArray[np.void]:
    """A copy of per-column records, with zeroed ones for the columns that are new."""
    wider = np.zeros(width, records.dtype)
    wider[: len(records)] = records
    return wider
