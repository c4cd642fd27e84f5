"""Turns a line into the arrays that a chart draws."""

from typing import Any

import numpy as np

from runs.series.charts.query import ChartRange, Line
from runs.series.storage.buckets import Buckets, bucket_numbers
from runs.series.storage.columns import Floats, Integers, Points, runs_of

_KINDS = np.array(["nan", "inf", "-inf"])


def plain(line: Line, window: ChartRange) -> dict[str, Any]:
    """Real points only: all, or both ends and each bucket's extremes."""
    main, bad = line.main, line.non_finite
    if line.size <= window.most_points:
        x, y = np.append(main.x, bad.x), np.append(main.mean, bad.values)
        order = np.lexsort([np.append(main.row, bad.rows), x])
        return {"x": steps(x[order]), "y": y[order]}

    x, y, _ = _bucketed(main, window).extremes()
    if len(x) and (x[0], y[0]) != (main.x[0], main.mean[0]):
        x, y = np.append(main.x[0], x), np.append(main.mean[0], y)
    if len(x) and (x[-1], y[-1]) != (main.x[-1], main.mean[-1]):
        x, y = np.append(x, main.x[-1]), np.append(y, main.mean[-1])
    gaps = bad.x[_one_per_bucket(bad.x, window)][: window.most_points - len(x)]
    at = x.searchsorted(gaps)
    return {"x": steps(np.insert(x, at, gaps)), "y": np.insert(y, at, np.nan)}


def banded(line: Line, window: ChartRange) -> dict[str, Any]:
    """A middle line in a min-max band, and what else there is to mark."""
    exact = line.size <= window.most_points
    main = line.main if exact else _bucketed(line.main, window)
    resumes = np.unique(line.resumes.x[window.holds(line.resumes.x)])
    return {
        "points": line.size,
        "exact": exact,
        "x": steps(main.x if exact else _middles(main, line.main)),
        "y": main.mean,
        "low": None if exact else main.low,
        "high": None if exact else main.high,
        "non_finite": _non_finite(line.non_finite, window),
        "superseded": _superseded(line, window),
        "resumes": steps(resumes[_one_per_bucket(resumes, window)]),
    }


def thinned(line: Line, window: ChartRange) -> dict[str, Any]:
    """Every 2nd, 4th, 8th... point and the last, so that points stay put while a run grows.

    Of a line that was read through summaries, it is each bucket's mean.
    """
    main = line.main
    if main.size.max(initial=1) > 1:
        bucketed = _bucketed(main, window)
        return {"x": steps(_middles(bucketed, main)), "y": bucketed.mean}
    shown = np.arange(len(main.x))
    if len(shown) > window.most_points:
        stride = 2 ** int(np.ceil(np.log2(len(shown) / (2 * window.width))))
        shown = np.append(shown[:-1:stride], shown[-1])
    return {"x": steps(main.x[shown]), "y": main.mean[shown]}


def steps(x: Floats) -> Integers | list[float]:
    """Whole numbers as integers, which JSON then writes without a point."""
    is_whole = (x == np.floor(x)) & (np.abs(x) < 2.0**63)
    if is_whole.all():
        return x.astype(np.int64)
    pairs = zip(x.tolist(), is_whole.tolist(), strict=True)
    return [int(value) if whole else value for value, whole in pairs]


def _bucketed(buckets: Buckets, window: ChartRange) -> Buckets:
    if not len(buckets.x):
        return buckets
    return buckets.combined(bucket_numbers(buckets.x, buckets.x[0], buckets.x[-1], window.width))


def _middles(bucketed: Buckets, buckets: Buckets) -> Floats:
    """Where to draw each bucket: the line must still reach both of its ends."""
    x = bucketed.x.copy()
    if len(x) > 1:
        x[[0, -1]] = buckets.x[[0, -1]]
        # A hover should not read "step 1234.5625" where buckets are whole steps apart.
        if np.diff(x).min() > 1 and (buckets.low_x == np.floor(buckets.low_x)).all():
            return x.round()
    return x


def _one_per_bucket(x: Floats, window: ChartRange) -> Integers:
    """Which of these rising x to keep."""
    if len(x) <= window.width:
        return np.arange(len(x))
    return runs_of(bucket_numbers(x, x[0], x[-1], window.width))[0]


def _non_finite(points: Points, window: ChartRange) -> dict[str, Any]:
    kinds = (points.values == np.inf) + 2 * (points.values == -np.inf)
    of_kind = ((kinds == kind).nonzero()[0] for kind in range(len(_KINDS)))
    kept = np.sort(np.concatenate([at[_one_per_bucket(points.x[at], window)] for at in of_kind]))
    return {"points": len(kinds), "x": steps(points.x[kept]), "kind": _KINDS[kinds[kept]].tolist()}


def _superseded(line: Line, window: ChartRange) -> dict[str, Any]:
    """Real points in the order written, with a null wherever the run resumed between them."""
    buckets = line.superseded
    count = int(buckets.size.sum())
    if count > window.most_points:
        # Summaries and single points are mixed, so each part gets the same number of points.
        part_size = max(count / window.width, buckets.size.max())
        parts = (buckets.size.cumsum() - buckets.size) // part_size
        attempts = line.resumes.rows.searchsorted(buckets.row, "right")
        few = len(runs_of(attempts)[0]) <= window.width
        buckets = buckets.combined(parts + attempts if few else parts)
    x, y, bucket = buckets.extremes()
    attempts = line.resumes.rows.searchsorted(buckets.row[bucket], "right")
    breaks = ((np.diff(attempts) > 0) | (np.diff(x) < 0)).nonzero()[0] + 1
    x, y = np.insert(x, breaks, x[breaks]), np.insert(y, breaks, np.nan)
    return {"points": count, "x": steps(x), "y": y}
