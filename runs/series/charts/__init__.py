"""The data that charts draw. Results hold numpy arrays, for `orjson.OPT_SERIALIZE_NUMPY`."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from runs.errors import TailboardError
from runs.models import Run
from runs.series import catalog
from runs.series.charts import axes, bands, downsample, query
from runs.series.charts.axes import STEP
from runs.series.charts.bands import Curve
from runs.series.charts.query import ChartRange, Line
from runs.series.charts.smoothing import MAX_WEIGHT
from runs.series.rows import Position, whole
from runs.series.storage.columns import X
from runs.series.storage.reader import SeriesReader, consistent, leading, readers

MAX_WIDTH = 1_000_000
MAX_ROWS_SMOOTHED_EXACTLY = 100_000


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
    scale = axes.scale(axis, source.reader, found)
    # A summary knows the step of each extreme, but not its exact place on another axis.
    return downsample.plain(query.line(source, window, scale, exact=scale is not None), window)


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
    scale_of = cache(lambda reader: axes.scale(axis, reader, found))
    drawn = []
    for metric in metrics:
        source = catalog.find(found, metric)
        line = query.line(source, window, scale_of(source.reader)) if source else Line.empty()
        about = {"metric": metric, "missing": source is None, "unplaced": line.unplaced}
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
    approximate: bool = False,
) -> list[dict[str, Any]]:
    """Each main line, smoothed from its first point on whatever the range.

    If `approximate`, that of a long log is worked out from summaries, as each bucket's mean.
    """
    _check_weight(weight)
    window, found = _window(width, start, end), readers(run)
    scale_of = cache(lambda reader: axes.scale(axis, reader, found))
    drawn = []
    for metric in metrics:
        line = Line.empty()
        if source := catalog.find(found, metric):
            is_exact = not approximate or source.reader.rows <= MAX_ROWS_SMOOTHED_EXACTLY
            line = query.line(
                source, window, scale_of(source.reader), weight=weight, exact=is_exact
            )
        drawn.append({"metric": metric} | downsample.thinned(line, window))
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
    points, scale = known.take(known.rows.searchsorted(at)), axes.scale(axis, reader, found)
    places = scale.place(points) if scale else points.x
    return [whole(x) if math.isfinite(x) else None for x in places.tolist()]


@consistent
def _curve(run: Run, metric: str, axis: str, weight: float, window: ChartRange) -> Curve | None:
    found = readers(run)
    if (source := catalog.find(found, metric)) is None:
        return None
    scale = axes.scale(axis, source.reader, found)

    def read(within: ChartRange) -> Curve:
        return Curve.of_line(query.line(source, within, scale, weight=weight))

    whole_range = ChartRange(window.width)
    # A run goes on beyond the edges of a zoom, and must not seem to end at its last point inside.
    curve = read(whole_range)
    return curve if window == whole_range else read(window).joined(curve.around(window))


def _check_weight(weight: float) -> None:
    if not 0 <= weight <= MAX_WEIGHT:
        raise TailboardError(f"The smoothing weight must be from 0 to {MAX_WEIGHT}, not {weight}.")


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
