"""The x axes other than the step: the row, wall time, elapsed time, and any rising metric."""

from collections.abc import Callable, Sequence

import numpy as np

from runs.errors import TailboardError
from runs.series import catalog
from runs.series.storage.columns import ARRIVED, Floats, Points
from runs.series.storage.reader import SeriesReader
from runs.series.storage.step_axis import superseded

STEP = "step"
# A metric's name alone serves too, unless it is one of the other axes'.
METRIC_PREFIX = "metric:"

# Gives points of one log their x: NaN for a point that has none.
Scale = Callable[[Points], Floats]


def scale(axis: str, reader: SeriesReader, found: Sequence[SeriesReader]) -> Scale:
    if axis == STEP:
        return lambda points: points.x
    if axis == "row":
        return lambda points: points.rows.astype(np.float64)
    if axis in ("time", "elapsed"):
        seconds = _seconds(reader)
        if axis == "elapsed" and np.isfinite(seconds).any():
            seconds -= seconds[np.isfinite(seconds).argmax()]
        return lambda points: seconds[points.rows]
    return _by_metric(axis.removeprefix(METRIC_PREFIX), reader, found)


def _seconds(reader: SeriesReader) -> Floats:
    """Each row's own time, else its arrival, else NaN."""
    seconds = np.full(reader.rows, np.nan)
    arrived = reader.points(ARRIVED)
    seconds[arrived.rows] = arrived.values
    written = reader.points(reader.names.column(reader.log.time_key))
    written = written.take(np.isfinite(written.values))
    seconds[written.rows] = written.values * reader.log.time_scale
    return seconds


def _by_metric(name: str, reader: SeriesReader, found: Sequence[SeriesReader]) -> Scale:
    """A point takes the metric's latest value: by row in its own log, by step in another."""
    own = reader.metric_column(name)
    source = catalog.Source(reader, own) if own else catalog.find(found, name)
    if source is None:
        raise TailboardError(
            f"This run has no axis or metric named {name!r}. The x axis can be step, row, time, "
            "elapsed, or a metric that only increases."
        )
    marks = source.reader.points(source.column)
    if source.reader is not reader:
        marks = marks.take(~superseded(marks.x))
    marks = marks.take(np.isfinite(marks.values))
    values = np.append(np.nan, marks.values)
    if source.reader is reader:
        return lambda points: values[marks.rows.searchsorted(points.rows, "right")]
    return lambda points: values[marks.x.searchsorted(points.x, "right")]
