"""Aligns one metric of several runs, and gives their mean, a band and their number at each x.

A run counts only from its first point to its last, and only where its value is finite. Nothing is
extrapolated or carried on.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from runs.series.charts.downsample import steps
from runs.series.charts.query import ChartRange, Line
from runs.series.storage.columns import Floats, Mask, runs_of

Band = Literal["stdev", "range"]
Alignment = Literal["exact", "interpolated", "averaged"]


class Curve(NamedTuple):
    """A main line in the order of x. Each entry is the mean of `size` points, or NaN."""

    x: Floats
    y: Floats
    size: Floats

    @classmethod
    def of_line(cls, line: Line) -> "Curve":
        main, bad = line.main, line.non_finite.x
        lost = cls(bad, np.full(len(bad), np.nan), np.ones(len(bad)))
        return cls(main.x, main.mean, main.size).joined(lost)

    def joined(self, other: "Curve") -> "Curve":
        if not len(other.x):
            return self
        both = Curve(*map(np.append, self, other))
        return both.take(np.argsort(both.x, kind="stable"))

    def take(self, which: Any) -> "Curve":
        return Curve(self.x[which], self.y[which], self.size[which])

    def around(self, window: ChartRange) -> "Curve":
        """Its nearest entry on each side of the window."""
        before, after = (self.x < window.start).nonzero()[0], (self.x > window.end).nonzero()[0]
        return self.take(np.append(before[-1:], after[:1]))

    def merged(self, keys: Floats) -> "Curve":
        """One entry for each run of equal keys."""
        starts, stops = runs_of(keys)
        if len(starts) == len(keys):
            return self
        size = np.add.reduceat(self.size, starts)
        share = self.size / size.repeat(stops - starts)
        x = np.add.reduceat(self.x * share, starts).clip(self.x[starts], self.x[stops - 1])
        return Curve(x, np.add.reduceat(self.y * share, starts), size)


def aggregate(curves: Sequence[Curve], window: ChartRange, band: Band) -> dict[str, Any]:
    """`low` and `high` are the mean ± the sample deviation, or else the runs' extremes."""
    curves = [curve for curve in curves if len(curve.x)]
    x, alignment = _grid(curves, window)
    values = np.full((len(curves), len(x)), np.nan)
    covered = np.zeros(values.shape, np.bool_)
    for curve, row, inside in zip(curves, values, covered, strict=True) if len(x) else ():
        inside[:] = (x >= curve.x[0]) & (x <= curve.x[-1])
        keys = _intervals(curve.x, x) if alignment == "averaged" else curve.x
        merged = curve.merged(keys)
        row[inside] = np.interp(x[inside], merged.x, merged.y)
        if alignment == "exact" and window.holds(merged.x).sum() < inside.sum():
            alignment = "interpolated"
    finite = np.isfinite(values)
    mean, low, high = _spread(values, finite, band)
    return {
        "x": steps(x),
        "mean": mean,
        "low": low,
        "high": high,
        "count": finite.sum(axis=0),
        "non_finite": (covered & ~finite).sum(axis=0),
        "alignment": alignment,
    }


def _grid(curves: Sequence[Curve], window: ChartRange) -> tuple[Floats, Alignment]:
    """Every x that any of the runs logged, or equal intervals if those are too many."""
    inside = [x for curve in curves if len(x := curve.x[window.holds(curve.x)])]
    if not inside:
        return np.empty(0), "exact"
    if all(curve.size[window.holds(curve.x)].max(initial=1) == 1 for curve in curves):
        logged = np.unique(np.concatenate(inside))
        if len(logged) <= window.most_points:
            return logged, "exact"
    first, last = min(x[0] for x in inside), max(x[-1] for x in inside)
    grid = np.linspace(first, last, max(window.width, 2))
    if last - first >= len(grid):
        grid[1:-1] = grid[1:-1].round()
    return np.unique(grid), "averaged"


def _intervals(x: Floats, grid: Floats) -> Floats:
    """For each x, the number of the nearest grid point, counted on beyond the grid's ends."""
    spacing = (grid[-1] - grid[0]) / max(len(grid) - 1, 1)
    return ((x - grid[0]) / spacing).round() if spacing else x


def _spread(values: Floats, finite: Mask, band: Band) -> tuple[Floats, Floats, Floats]:
    count = finite.sum(axis=0)
    least = values.min(axis=0, where=finite, initial=np.inf)
    most = values.max(axis=0, where=finite, initial=-np.inf)
    with np.errstate(all="ignore"):
        # Clipping undoes rounding, so that the mean of equal values is that value.
        mean = (values / count).sum(axis=0, where=finite).clip(least, most)
        mean[count == 0] = np.nan
        if band == "range":
            return mean, np.where(count, least, np.nan), np.where(count, most, np.nan)
        squares = np.square(values - mean).sum(axis=0, where=finite)
        stdev = np.sqrt(squares / np.maximum(count - 1, 1))
        return mean, mean - stdev, mean + stdev
