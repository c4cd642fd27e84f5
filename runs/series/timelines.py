"""Readings by time, such as a GPU's temperature. They are stored as a log's rows are.

A timeline belongs to a host, so nothing that reads a run's rows ever meets it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from django.db import transaction

from runs.logs.batch import Batch, Column
from runs.series.catalog import Source
from runs.series.charts import downsample, query
from runs.series.charts.query import ChartRange
from runs.series.models import Chunk, Head, Timeline
from runs.series.storage import chunks, codec, sql
from runs.series.storage.columns import Points, X
from runs.series.storage.reader import SeriesReader, consistent
from runs.series.storage.step_axis import AxisKeys
from runs.series.storage.writer import Writer

_KEYS = AxisKeys(step="time")
# Every chart reads all the hot rows, so they are kept few.
_HOT_ROWS = 256


@transaction.atomic(savepoint=False)
def append(timeline: Timeline, at: datetime, values: Mapping[str, float | None]) -> None:
    """Store one reading. None stands for a value that is not known."""
    known = {name: value for name, value in values.items() if value is not None}
    if not known:
        return
    writer = _locking(timeline)
    # If the clock goes back, the earlier readings must not count as superseded.
    known[_KEYS.step] = max(round(at.timestamp()), writer.head.x)
    row = np.zeros(1, np.int64)
    columns = {name: Column(row, np.array([value], np.float64)) for name, value in known.items()}
    writer.add(Batch(1, columns), np.full(1, np.nan))
    if writer.head.rows - writer.head.sealed_rows >= _HOT_ROWS:
        writer.compact()
    writer.save()


@consistent
def points_since(timeline: Timeline, name: str, start: datetime) -> Points:
    """Their `x` is Unix time in seconds."""
    reader = _reader(timeline)
    if reader is None or (column := reader.names.column(name)) is None:
        return Points.joined([])
    blocks = reader.chunks("first_row, max_x", column)
    recent = [first_row for first_row, max_x in blocks if max_x >= start.timestamp()]
    parts = [codec.unpack_points(data) for (data,) in reader.chunks("points", column, recent)]
    points = Points.joined([*parts, reader.hot(column)])
    return points.take(points.x >= start.timestamp())


def names(timeline: Timeline) -> list[str]:
    stored = Head.objects.filter(timeline=timeline).values_list("names", flat=True).first()
    return [name for name in stored or () if name != _KEYS.step]


@consistent
def lines(timeline: Timeline, wanted: Sequence[str], window: ChartRange) -> list[dict[str, Any]]:
    """What a chart draws, for each of the names that has a point in the window."""
    reader, drawn = _reader(timeline), []
    for name in wanted:
        column = reader and reader.names.column(name)
        # All of a name's points may have expired.
        if reader and column and (len(reader.hot(column).x) or reader.chunks("first_row", column)):
            line = query.line(Source(reader, column), window)
            if line.size:
                drawn.append({"metric": name} | downsample.banded(line, window))
    return drawn


def expire(before: datetime) -> None:
    """Delete each block whose readings are all older than this."""
    Timeline.objects.filter(head__appended_at__lt=before).delete()
    for timeline in Timeline.objects.filter(head__first_x__lt=before.timestamp()):
        _expire(timeline, before.timestamp())


@transaction.atomic
def _expire(timeline: Timeline, before_seconds: float) -> None:
    if (head := sql.head_of(timeline.series_id, lock=True)) is None:
        return
    old = Chunk.objects.filter(log=head.pk, column=X, max_x__lt=before_seconds)
    if first_rows := list(old.values_list("first_row", flat=True)):
        for first_row in first_rows:
            chunks.delete_block(head, first_row)
        sql.update_head(head.pk, {"revision": head.revision + 1})


def _locking(timeline: Timeline) -> Writer:
    if (head := sql.head_of(timeline.series_id, lock=True)) is None:
        # Two of a host's watchers may both come first.
        new = Head(log_id=timeline.series_id, timeline=timeline)
        Head.objects.bulk_create([new], ignore_conflicts=True)
        return _locking(timeline)
    return Writer(head, _KEYS)


def _reader(timeline: Timeline) -> SeriesReader | None:
    head = sql.head_of(timeline.series_id, lock=False)
    return SeriesReader(head) if head else None
