"""The data that charts draw. Results hold numpy arrays, for `orjson.OPT_SERIALIZE_NUMPY`."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from runs.errors import TailboardError
from runs.models import Run
from runs.series import catalog
from runs.series.catalog import Source
from runs.series.charts import axes, bands, downsample, query
from runs.series.charts.axes import STEP, Scale
from runs.series.charts.bands import Curve
from runs.series.charts.query import ChartRange, Line
from runs.series.charts.smoothing import MAX_WEIGHT, smooth
from runs.series.rows import Position, whole
from runs.series.storage.columns import Points, X
from runs.series.storage.reader import SeriesReader, consistent, leading, readers
from runs.series.storage.step_axis import goes_back, superseded

MAX_WIDTH = 1_000_000
_NO_POINTS = Points.joined([])


@consistent
def series(
    run: Run,
    metric: str,
    *,
    axis: str = STEP,
    width: int = 1000,
    start: float | None = None,
    end: float | None = None,
) -> dict[str, Any]:
    """The main line as `x` and `y`: every point if they fit, and else every bucket's extremes."""
    window, found = _window(width, start, end), readers(run)
    if not found:
        return {"x": [], "y": []}
    source = catalog.require(found, metric)
    scale = None if axis == STEP else axes.scale(axis, source.reader, found)
    return downsample.plain(_line(source, scale, window)[0], window)


@consistent
def charts(
    run: Run,
    metrics: Sequence[str],
    *,
    axis: str = STEP,
    width: int = 1000,
    start: float | None = None,
    end: float | None = None,
) -> list[dict[str, Any]]:
    """All that a chart draws, for each metric. One that the run lacks is `missing`, and empty."""
    window, found = _window(width, start, end), readers(run)
    scale_of = cache(lambda reader: None if axis == STEP else axes.scale(axis, reader, found))
    drawn = []
    for metric in metrics:
        source = catalog.find(found, metric)
        line, unplaced = _line(source, scale_of(source.reader) if source else None, window)
        about = {"metric": metric, "missing": source is None, "unplaced": unplaced}
        drawn.append(about | downsample.banded(line, window))
    return drawn


@consistent
def smoothed(
    run: Run,
    metrics: Sequence[str],
    *,
    weight: float,
    axis: str = STEP,
    width: int = 1000,
    start: float | None = None,
    end: float | None = None,
) -> list[dict[str, Any]]:
    """Each main line, smoothed from its first point on whatever the range."""
    _check_weight(weight)
    window, found = _window(width, start, end), readers(run)
    scale_of = cache(lambda reader: axes.scale(axis, reader, found))
    drawn = []
    for metric in metrics:
        points = _NO_POINTS
        if source := catalog.find(found, metric):
            points = _smoothed_points(source, scale_of(source.reader), weight)
            points = points.take(np.isfinite(points.values))
        drawn.append({"metric": metric} | downsample.thinned(points, window))
    return drawn


def aggregate(
    runs: Sequence[Run],
    metric: str,
    *,
    band: bands.Band = "stdev",
    weight: float = 0,
    axis: str = STEP,
    width: int = 1000,
    start: float | None = None,
    end: float | None = None,
) -> dict[str, Any]:
    """The mean of the runs' main lines, in a band. With a `weight`, each is smoothed first."""
    _check_weight(weight)
    window = _window(width, start, end)
    curves = [_curve(run, metric, axis, weight, window) for run in runs]
    return bands.aggregate([curve for curve in curves if curve], window, band)


@consistent
def locate(run: Run, positions: Sequence[Position], axis: str = STEP) -> list[float | None]:
    """Each position's x: that of the last row before it. None where that row has no x."""
    found = readers(run)
    reader = leading(found)
    if reader is None or not positions:
        return [position.step if axis == STEP else None for position in positions]
    return _locate_rows(reader, [p.rows.get(reader.log.pk, 0) - 1 for p in positions], axis, found)


@consistent
def segments(run: Run, axis: str = STEP) -> list[dict[str, Any]]:
    """Where a log's file was rotated, truncated or replaced."""
    logs = run.logs.filter(segments__first_row__gt=0).order_by("segments__id")
    later = list(logs.values_list("pk", "segments__first_row", "segments__cause"))
    found = readers(run) if later else []
    marked = []
    for reader in found:
        own = [
            (row, cause) for log, row, cause in later if log == reader.log.pk and row < reader.rows
        ]
        places = _locate_rows(reader, [row for row, _ in own], axis, found) if own else []
        for (_, cause), x in zip(own, places, strict=True):
            marked.append({"log": reader.log.path, "cause": cause, "x": x})
    return marked


def _locate_rows(
    reader: SeriesReader, rows: Sequence[int], axis: str, found: Sequence[SeriesReader]
) -> list[float | None]:
    at = np.clip(rows, 0, reader.rows - 1)
    known = reader.points_near(X, at)
    places = axes.scale(axis, reader, found)(known.take(known.rows.searchsorted(at)))
    return [whole(x) if math.isfinite(x) else None for x in places.tolist()]


@consistent
def _curve(run: Run, metric: str, axis: str, weight: float, window: ChartRange) -> Curve | None:
    found = readers(run)
    if (source := catalog.find(found, metric)) is None:
        return None
    scale = axes.scale(axis, source.reader, found)
    if weight:
        points = _smoothed_points(source, scale, weight)
        y = np.where(np.isfinite(points.values), points.values, np.nan)
        return Curve(points.x, y, np.ones(len(y))).take(~np.isnan(points.x))

    def read(within: ChartRange) -> Curve:
        return Curve.of_line(_line(source, None if axis == STEP else scale, within)[0])

    whole_range = ChartRange(window.width)
    # A run goes on beyond the edges of a zoom, and must not seem to end at its last point inside.
    curve = read(whole_range)
    return curve if window == whole_range else read(window).joined(curve.around(window))


def _smoothed_points(source: Source, scale: Scale, weight: float) -> Points:
    """The main line in the order of x. Its non-finite values stay, and are not smoothed over."""
    points = source.reader.points(source.column)
    points = points.take(~superseded(points.x))
    finite, values, x = np.isfinite(points.values), points.values.copy(), scale(points)
    values[finite] = smooth(values[finite], weight)
    return Points(points.rows, x, values).take(np.argsort(x, kind="stable"))


def _check_weight(weight: float) -> None:
    if not 0 <= weight <= MAX_WEIGHT:
        raise TailboardError(f"The smoothing weight must be from 0 to {MAX_WEIGHT}, not {weight}.")


def _line(source: Source | None, scale: Scale | None, window: ChartRange) -> tuple[Line, int]:
    """The line, and how many of the metric's points have no place on its axis."""
    if source is None:
        return Line.of_points(_NO_POINTS, superseded(_NO_POINTS.x), _NO_POINTS, window), 0
    if scale is None:
        return query.by_step(source, window), 0
    by_step = source.reader.points(source.column)
    points = by_step._replace(x=scale(by_step))
    dead = superseded(by_step.x)
    # A clock can go back, so the main line is sorted. The superseded points keep their order.
    order = np.argsort(np.where(dead, -np.inf, points.x), kind="stable")
    line = Line.of_points(
        points.take(order), dead[order], points.take(goes_back(by_step.x)), window
    )
    return line, int(np.isnan(points.x).sum())


def _window(width: int, start: float | None, end: float | None) -> ChartRange:
    if not 1 <= width <= MAX_WIDTH:
        raise TailboardError(f"The width must be from 1 to {MAX_WIDTH:,}, not {width}.")
    window = ChartRange(
        width, -math.inf if start is None else start, math.inf if end is None else end
    )
    if not window.start <= window.end:
        raise TailboardError(
            f"The range from {window.start} to {window.end} holds no number. Its start must not "
            "be after its end."
        )
    return window
