"""Adds rows to one series, and updates its head to match."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from django.utils import timezone

from runs.logs.batch import Batch, Column
from runs.series.models import Head
from runs.series.storage import chunks, sparklines, sql, stats
from runs.series.storage.codec import pack_pairs, pack_records, unpack_pairs, unpack_records
from runs.series.storage.columns import ARRIVED, ColumnNames, Floats, Integers, Table, X
from runs.series.storage.reader import SeriesReader
from runs.series.storage.step_axis import MAX_STEP, Axis, AxisKeys

if TYPE_CHECKING:
    from runs.tailing.models import Log


class Writer:
    """Changes to the head are stored only by `save`."""

    def __init__(self, head: Head, keys: AxisKeys, time_scale: float = 1) -> None:
        self.head = head
        self.keys = keys
        self._time_scale = time_scale
        self._saved = dict(vars(head))
        self._moved = False

    @classmethod
    def of_log(cls, head: Head, log: "Log") -> Self:
        head.log = log
        return cls(head, AxisKeys(log.step_key, log.epoch_key, log.time_key), log.time_scale)

    @classmethod
    def locking(cls, log: "Log") -> Self:
        """Holds the head's lock until the caller's transaction ends."""
        head = sql.head_of(log.pk, lock=True)
        head = head or Head.objects.create(log=log, wanted_metric=log.run.main_metric)
        return cls.of_log(head, log)

    def changes(self) -> dict[str, Any]:
        """Only these fields are written, so that the large ones cost a live append nothing."""
        fields, saved = vars(self.head), self._saved
        loaded = {name: fields[name] for name in sql.HEAD_FIELDS if name in fields}
        return {k: v for k, v in loaded.items() if k not in saved or v != saved[k]}

    def save(self) -> None:
        self.head.revision += self._moved
        sql.update_head(self.head.pk, self.changes())
        self._saved, self._moved = dict(vars(self.head)), False

    def start_over(self) -> None:
        """Forget the rows; deleting them is left to the caller."""
        old = self.head
        self.head = Head(log=old.log, revision=old.revision, wanted_metric=old.wanted_metric)
        self._saved, self._moved = {"log_id": old.pk}, True

    def add(self, batch: Batch, arrived: Floats) -> None:
        """`arrived` has each row's arrival in epoch seconds, or NaN."""
        head, table = self.head, self._update_head(batch, arrived)
        if not chunks.is_small(batch.rows, len(table.rows)):
            self.compact(table)
        else:
            if not chunks.fits_hot(head, table):
                self.compact()
            chunks.write_hot(head, table)
        head.rows = table.stop

    def add_packed(self, batch: Batch, arrived: Floats) -> bytes | None:
        """As `add`, with no query: the caller stores the hot row that this returns.

        None where the rows need more than that, and the writer is then of no further use.
        """
        head = self.head
        if not set(head.names).issuperset(batch.columns):
            return None
        table = self._update_head(batch, arrived)
        if not (chunks.is_small(batch.rows, len(table.rows)) and chunks.fits_hot(head, table)):
            return None
        head.rows = table.stop
        return chunks.pack_hot(head, table)

    def compact(self, new: Table | None = None) -> None:
        """Move the hot rows into chunks, along with any that follow them."""
        head = self.head
        parts = [chunks.pop_hot(head)] if head.rows > head.sealed_rows else []
        self._moved |= bool(parts)
        if new is not None:
            parts.append(new)
        if not parts:
            return
        table = Table.joined(parts)
        figures = unpack_records(head.figures, stats.FIGURES)
        head.figures = pack_records(
            stats.add_figures(figures, table, ColumnNames(head.names).width)
        )
        merged = chunks.merge_small_blocks(head, table)
        self._moved |= merged is not table
        chunks.write_chunks(head, merged)

    def choose_main_metric(self, metric: str) -> None:
        """Draw the sparkline from this metric, or from the best other where it is absent."""
        head = self.head
        head.wanted_metric = metric
        metrics = (name for name in head.names if name not in (self.keys.step, self.keys.time))
        chosen = sparklines.main_metric(metrics, metric)
        if chosen != head.spark_metric:
            reader, spark = SeriesReader(head), sparklines.Spark()
            spark.add(reader.points(reader.names.column(chosen)))
            head.spark_metric, head.spark = chosen, spark.packed()

    def _update_head(self, batch: Batch, arrived: Floats) -> Table:
        """Update every field of the head that describes the rows, except for their number."""
        head = self.head
        names = ColumnNames(head.names)
        table = Table.of_batch(batch, head.rows, names)
        x, resumes = self._place(table, names)
        live = np.isfinite(arrived).nonzero()[0]
        own = [(X, Column(np.arange(batch.rows), x)), (ARRIVED, Column(live, arrived[live]))]
        table = Table.joined([Table.of_columns(table.start, table.stop, own), table])

        if len(names.columns) > len(head.names):
            head.names = list(names.columns)
            self.choose_main_metric(head.wanted_metric)
        health = stats.add_health(unpack_records(head.health, stats.HEALTH), table, names.width)
        head.health, head.turned_non_finite = pack_records(health), bool(health["turned"].any())
        self._update_overview(table, names, resumes)
        head.appended_at = timezone.now()
        return table

    def _place(self, table: Table, names: ColumnNames) -> tuple[Floats, Integers]:
        head = self.head
        last_x = unpack_records(head.last_x, np.dtype("<f8"))
        axis = Axis(head.x, head.step, head.epoch, unpack_pairs(head.offsets), last_x)
        x, resumes = axis.place(table, names, self.keys)
        head.x, head.step, head.epoch = axis.x, axis.step, axis.epoch
        head.offsets, head.last_x = pack_pairs(axis.offsets), pack_records(axis.last_x)
        head.resumes += len(resumes)
        if head.first_x is None:
            stepped = np.abs(table.dense(names.column(self.keys.step))) < MAX_STEP
            head.first_x = float(x[stepped][0]) if stepped.any() else None
        if head.first_x is not None and len(resumes):
            restarts = resumes[x[resumes - table.start] <= head.first_x]
            head.restart_row = int(restarts[-1]) if len(restarts) else head.restart_row
        return x, resumes

    def _update_overview(self, table: Table, names: ColumnNames, resumes: Integers) -> None:
        head = self.head
        x = table.values[table.span(X)]
        spark = sparklines.Spark.unpacked(head.spark)
        spark.add(table.points(names.column(head.spark_metric)))
        head.spark = spark.packed()

        since = resumes[-1] - table.start if len(resumes) else 0
        seconds = table.seconds(names.column(self.keys.time), self._time_scale)
        marks = [] if len(resumes) else unpack_pairs(head.pace_marks)
        head.pace_marks = pack_pairs(sparklines.add_pace_marks(marks, seconds[since:], x[since:]))

        for name in sparklines.BUDGET_NAMES:
            if name in names.columns and name != self.keys.step:
                marks, points = unpack_pairs(head.budget_marks), table.points(names.column(name))
                head.budget_marks = pack_pairs(sparklines.add_budget_marks(marks, points))
                break
