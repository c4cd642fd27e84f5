"""Every change to a log's stored rows. The caller must update `Log.rows`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from runs.logs.batch import Batch
from runs.series.models import Chunk, Head, HotRows
from runs.series.storage import chunks, sql
from runs.series.storage.columns import ARRIVED, Table
from runs.series.storage.reader import SeriesReader
from runs.series.storage.writer import Writer

if TYPE_CHECKING:
    from runs.tailing.models import Log

# A few hot rows cost less than the chunks that they would make, so they wait longer.
IDLE = timedelta(minutes=5)
IDLE_WITH_FEW_ROWS = timedelta(hours=6)
FEW_ROWS = 64


@dataclass(frozen=True, slots=True)
class PlannedAppend:
    """The head as it would then be, the fields in which it differs, and the new hot row."""

    head: Head
    changes: dict[str, Any]
    points: bytes


@transaction.atomic(savepoint=False)
def append(log: "Log", batch: Batch, *, arrived_at: datetime | None) -> None:
    """Store the rows that follow `log.rows`. Backfilled rows have no arrival time."""
    if not batch.rows:
        return
    writer = Writer.locking(log)
    if writer.head.rows != log.rows:
        raise ValueError(f"Log {log.pk} has {writer.head.rows} stored rows, not {log.rows}.")
    writer.add(batch, np.full(batch.rows, arrived_at.timestamp() if arrived_at else np.nan))
    writer.save()


def plan_append(
    head: Head, log: "Log", batch: Batch, *, arrived_at: datetime
) -> PlannedAppend | None:
    """What `append` would write, worked out with no query. None if one hot row is not enough."""
    writer = Writer.of_log(sql.copied(head), log)
    points = writer.add_packed(batch, np.full(batch.rows, arrived_at.timestamp()))
    return PlannedAppend(writer.head, writer.changes(), points) if points else None


@transaction.atomic(savepoint=False)
def compact(log: "Log") -> None:
    writer = Writer.locking(log)
    writer.compact()
    writer.save()


def compact_idle(limit: int = 200) -> None:
    now = timezone.now()
    many = Q(appended_at__lt=now - IDLE, rows__gte=F("sealed_rows") + FEW_ROWS)
    idle = Head.objects.filter(many | Q(appended_at__lt=now - IDLE_WITH_FEW_ROWS), hot_bytes__gt=0)
    for head in idle.select_related("log").only("log")[:limit]:
        compact(head.log)


@transaction.atomic(savepoint=False)
def clear(log: "Log") -> None:
    writer = Writer.locking(log)
    Chunk.objects.filter(log=log).delete()
    HotRows.objects.filter(log=log).delete()
    writer.start_over()
    writer.save()


def rebuild(log: "Log") -> None:
    """Derive the axis again, from the log's present step, epoch and time keys."""
    _replay(log, at_row=None, into_log=None)


def truncate(log: "Log", at_row: int) -> None:
    """Delete the rows from `at_row` on."""
    _replay(log, at_row, into_log=None)


def split(log: "Log", at_row: int, into_log: "Log") -> None:
    """Move the rows from `at_row` on to the end of another log."""
    _replay(log, at_row, into_log)


@transaction.atomic(savepoint=False)
def choose_main_metric(log: "Log", metric: str) -> Head:
    writer = Writer.locking(log)
    writer.choose_main_metric(metric)
    writer.save()
    return writer.head


@transaction.atomic(savepoint=False)
def _replay(log: "Log", at_row: int | None, into_log: "Log | None") -> None:
    """Delete each block and add its rows again, so that memory stays at one block."""
    kept = Writer.locking(log)
    kept.compact()
    kept.save()
    old = SeriesReader(kept.head)
    cut = old.rows if at_row is None else at_row
    moved = Writer.locking(into_log) if into_log else None
    kept.start_over()

    def add(writer: Writer, table: Table) -> None:
        writer.add(table.to_batch(old.names), table.dense(ARRIVED))

    for start, stop in pairwise([*old.block_starts, old.rows]):
        table = old.table(start, stop)
        chunks.delete_block(old.head, start)
        if start < cut:
            add(kept, table.between(start, min(stop, cut)))
        if moved and stop > cut:
            add(moved, table.between(max(start, cut), stop))
    kept.save()
    if moved:
        moved.save()
