"""Min/max summaries of finite points. They are stored with chunks, and drawn by charts."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from runs.series.storage.columns import Floats, Integers, runs_of


class Buckets(NamedTuple):
    """Consecutive points: their first row, mean x, number, mean, and extremes with their x."""

    row: Floats
    x: Floats
    size: Floats
    mean: Floats
    low: Floats
    high: Floats
    low_x: Floats
    high_x: Floats

    @classmethod
    def of_points(cls, rows: Integers, x: Floats, values: Floats) -> Self:
        return cls(rows.astype(np.float64), x, np.ones(len(x)), values, values, values, x, x)

    @classmethod
    def of_every(cls, count: int, rows: Integers, x: Floats, values: Floats) -> Self:
        """What `combined` makes of every `count` points, several times faster.

        If `values` has a row for each of several metrics, so has each field that depends on them.
        """
        starts = np.arange(0, len(x), count)
        size = np.minimum(len(x) - starts, count)
        # Repeating the last value to fill the last bucket moves neither extreme.
        filled = np.append(values, values[..., -1:].repeat(count - size[-1], axis=-1), axis=-1)
        grid = filled.reshape(*values.shape[:-1], -1, count)
        low_at, high_at = starts + grid.argmin(axis=-1), starts + grid.argmax(axis=-1)
        low, high = (np.take_along_axis(values, at, axis=-1) for at in (low_at, high_at))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.add.reduceat(values / count, starts, axis=-1) * (count / size)
        return cls(
            rows[starts].astype(np.float64),
            (np.add.reduceat(x, starts) / size).clip(x[starts], x[starts + size - 1]),
            size.astype(np.float64),
            mean.clip(low, high),
            low,
            high,
            x[low_at],
            x[high_at],
        )

    @classmethod
    def joined(cls, parts: Sequence["Buckets"]) -> "Buckets":
        """All the buckets in the order of their rows, which each part must be in."""
        if len(filled := [part for part in parts if len(part.row)]) == 1:
            return filled[0]
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(np.argsort(whole.row, kind="stable"))

    def take(self, which: NDArray[np.int64 | np.bool_]) -> "Buckets":
        if which.dtype == np.bool_ and which.all():
            return self
        return Buckets(*(field[which] for field in self))

    def placed(self, last_rows: Floats, axis: "Buckets") -> "Buckets":
        """These buckets on another axis, which `axis` summarises for stretches of rows.

        All of a bucket's points then lie from `low_x` to `high_x`, which are NaN if unknown.
        """
        if not len(axis.row):
            unknown = np.full(len(self.row), np.nan)
            return self._replace(x=unknown, low_x=unknown, high_x=unknown)
        first, last = (axis.row.searchsorted(rows, "right") - 1 for rows in (self.row, last_rows))
        stops = axis.row + axis.size
        is_known = (first >= 0) & (self.row < stops[first]) & (last_rows < stops[last])
        edges = np.column_stack([first.clip(0), last + 1]).ravel()
        low, high = (
            np.where(is_known, extreme.reduceat(np.append(values, 0), edges)[::2], np.nan)
            for extreme, values in ((np.minimum, axis.low), (np.maximum, axis.high))
        )
        x = np.interp((self.row + last_rows) / 2, (axis.row + stops - 1) / 2, axis.mean)
        return self._replace(x=x.clip(low, high), low_x=low, high_x=high)

    def combined(self, keys: NDArray[np.generic]) -> "Buckets":
        """One bucket for each run of equal keys."""
        starts, stops = runs_of(keys)
        if len(starts) == len(keys):
            return self
        lengths = stops - starts
        size = np.add.reduceat(self.size, starts)
        share = self.size / size.repeat(lengths)
        low = np.minimum.reduceat(self.low, starts)
        high = np.maximum.reduceat(self.high, starts)

        def first_at(values: Floats, extremes: Floats) -> Integers:
            hits = (values == extremes.repeat(lengths)).nonzero()[0]
            return hits[hits.searchsorted(starts)]

        # Clipping undoes rounding, so that the mean of a constant is that constant.
        with np.errstate(over="ignore"):
            x = np.add.reduceat(self.x * share, starts).clip(self.x[starts], self.x[stops - 1])
            mean = np.add.reduceat(self.mean * share, starts).clip(low, high)
        low_x = self.low_x[first_at(self.low, low)]
        high_x = self.high_x[first_at(self.high, high)]
        return Buckets(self.row[starts], x, size, mean, low, high, low_x, high_x)

    def extremes(self) -> tuple[Floats, Floats, Integers]:
        """Each bucket's lowest and highest point in the order of x, and the bucket of each."""
        low_first = self.low_x <= self.high_x
        x = np.where(low_first, [self.low_x, self.high_x], [self.high_x, self.low_x]).T
        y = np.where(low_first, [self.low, self.high], [self.high, self.low]).T
        keep = np.column_stack([np.ones(len(self.x), np.bool_), self.low != self.high])
        return x[keep], y[keep], keep.nonzero()[0]


def bucket_numbers(x: Floats, start: float, end: float, count: int) -> Integers:
    """Which of `count` equal parts of the range each x is in."""
    half_span = end / 2 - start / 2
    if not half_span > 0:
        return np.zeros(len(x), np.int64)
    return ((x / 2 - start / 2) / half_span * count).astype(np.int64).clip(0, count - 1)
