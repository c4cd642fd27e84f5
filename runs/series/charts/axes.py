"""The x axes other than the step: the row, wall time, elapsed time, and any rising metric."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from runs.errors import TailboardError
from runs.series import catalog
from runs.series.storage import codec
from runs.series.storage.buckets import Buckets
from runs.series.storage.columns import ARRIVED, Floats, Integers, Points, X
from runs.series.storage.reader import BLOCK_ROWS, SeriesReader
from runs.series.storage.step_axis import superseded

STEP = "step"
# A metric's name alone serves too, unless it is one of the other axes'.
METRIC_PREFIX = "metric:"


class Scale(ABC):
    """Places the points of one log on an axis. `place` gives NaN for a point that has no x.

    A summary of the axis is buckets of consecutive rows, whose values are those rows' x. It leaves
    out the blocks in which the points must be placed one by one.
    """

    def __init__(self, reader: SeriesReader) -> None:
        self._reader = reader

    @abstractmethod
    def place(self, points: Points) -> Floats: ...

    @cached_property
    def coarse(self) -> Buckets:
        return self._summary("coarse", None)

    def fine(self, blocks: list[int]) -> Buckets:
        return self._summary("fine", blocks)

    @abstractmethod
    def _summary(self, level: str, blocks: list[int] | None) -> Buckets: ...

    def _stored(self, column: int | None, level: str, blocks: list[int] | None) -> dict[int, bytes]:
        """Each chunk's summary by its block: empty unless the chunk has a point in every row."""
        fields = f"first_row, last_row, size, {level}"
        chunks = [] if column is None else self._reader.chunks(fields, column, blocks)
        return {first: data * (size == last - first + 1) for first, last, size, data in chunks}


def scale(axis: str, reader: SeriesReader, found: Sequence[SeriesReader]) -> Scale | None:
    """None for the step, by which points are stored."""
    if axis == STEP:
        return None
    if axis == "row":
        return _Rows(reader)
    if axis in ("time", "elapsed"):
        return _Seconds(reader, is_elapsed=axis == "elapsed")
    return _Metric(reader, axis.removeprefix(METRIC_PREFIX), found)


def _unpacked(level: str, summaries: Iterable[bytes]) -> Buckets:
    unpack = codec.unpack_coarse if level == "coarse" else codec.unpack_fine
    return unpack(filter(None, summaries))


class _Rows(Scale):
    def place(self, points: Points) -> Floats:
        return points.rows.astype(np.float64)

    def _summary(self, level: str, blocks: list[int] | None) -> Buckets:
        found = _unpacked(level, self._stored(X, level, blocks).values())
        last = found.row + found.size - 1
        return found._replace(low=found.row, mean=(found.row + last) / 2, high=last)


class _Seconds(Scale):
    """Each row's own time, else its arrival."""

    def __init__(self, reader: SeriesReader, *, is_elapsed: bool) -> None:
        super().__init__(reader)
        self._column = reader.names.column(reader.log.time_key)
        self._origin = self._first_time() if is_elapsed else 0.0

    def place(self, points: Points) -> Floats:
        seconds = self._values(self._column, points.rows) * self._reader.log.time_scale
        lacking = ~np.isfinite(seconds)
        seconds[lacking] = self._values(ARRIVED, points.rows[lacking])
        return seconds - self._origin

    def _values(self, column: int | None, rows: Integers) -> Floats:
        if column is None or not len(rows):
            return np.full(len(rows), np.nan)
        near = self._reader.points_near(column, rows)
        at = near.rows.searchsorted(rows)
        is_held = np.append(near.rows, -1)[at] == rows
        return np.where(is_held, np.append(near.values, np.nan)[at], np.nan)

    def _first_time(self) -> float:
        reader, named = self._reader, [self._column] if self._column else []
        starts = {row for each in (ARRIVED, *named) for (row,) in reader.chunks("first_row", each)}
        for start in [*sorted(starts), reader.compacted_rows]:
            seconds = reader.seconds(reader.table(start, start + BLOCK_ROWS, named))
            if len(known := seconds[np.isfinite(seconds)]):
                return float(known[0])
        return 0.0

    def _summary(self, level: str, blocks: list[int] | None) -> Buckets:
        written = self._stored(self._column, level, blocks)
        arrived = self._stored(ARRIVED, level, blocks)
        unwritten = (data for block, data in arrived.items() if block not in written)
        return Buckets.joined(
            [
                self._in_seconds(_unpacked(level, written.values()), self._reader.log.time_scale),
                self._in_seconds(_unpacked(level, unwritten), 1),
            ]
        )

    def _in_seconds(self, found: Buckets, unit: float) -> Buckets:
        low, mean, high = np.array([found.low, found.mean, found.high]) * unit - self._origin
        return found._replace(low=low, mean=mean, high=high)


class _Metric(Scale):
    """A point takes the metric's latest value: by row in its own log, by step in another."""

    def __init__(self, reader: SeriesReader, name: str, found: Sequence[SeriesReader]) -> None:
        super().__init__(reader)
        self._own = reader.metric_column(name)
        source = catalog.Source(reader, self._own) if self._own else catalog.find(found, name)
        if source is None:
            raise TailboardError(
                f"This run has no axis or metric named {name!r}. The x axis can be step, row, "
                "time, elapsed, or a metric that only increases."
            )
        self._source = source

    @cached_property
    def _marks(self) -> Points:
        marks = self._source.reader.points(self._source.column)
        if self._source.reader is not self._reader:
            marks = marks.take(~superseded(marks.x))
        return marks.take(np.isfinite(marks.values))

    def place(self, points: Points) -> Floats:
        marks = self._marks
        values = np.append(np.nan, marks.values)
        if self._source.reader is self._reader:
            return values[marks.rows.searchsorted(points.rows, "right")]
        return values[marks.x.searchsorted(points.x, "right")]

    def _summary(self, level: str, blocks: list[int] | None) -> Buckets:
        return _unpacked(level, self._stored(self._own, level, blocks).values())
