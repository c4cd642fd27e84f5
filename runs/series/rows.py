"""Reads whole rows for rules to check, and marks positions among a run's rows."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Self

from runs import records
from runs.models import Run
from runs.series.storage import sql
from runs.series.storage.columns import ARRIVED, X
from runs.series.storage.reader import SeriesReader, consistent, readers

_MOST_ROWS_A_READ = 2**17


@dataclass(frozen=True, slots=True)
class Row:
    log_id: int
    number: int
    # Its place on the step axis.
    step: float
    values: dict[str, float]
    arrived_at: datetime | None


@dataclass(frozen=True, slots=True)
class Position:
    """A moment in a run: how many rows each log had, by its id, and the run's step."""

    rows: dict[int, int] = field(default_factory=dict)
    # A whole step stays an int when it is loaded.
    step: int | float | None = None

    def to_json(self) -> dict[str, Any]:
        rows = {str(log): rows for log, rows in self.rows.items()}
        return records.dump(Position, self) | {"rows": rows}

    @classmethod
    def from_json(cls, data: dict[str, Any] | None) -> Self:
        return records.load(cls, data or {})

    def after(self, rows: Iterable[Row]) -> "Position":
        """This position, moved past the given rows."""
        counts, step = dict(self.rows), self.step
        for row in rows:
            counts[row.log_id], step = row.number + 1, row.step
        return Position(counts, step)


def position(run: Run) -> Position:
    return positions([run])[run.pk]


def positions(runs: Iterable[Run]) -> dict[int, Position]:
    statement = """
        SELECT run_id, id, step_key, head.rows, x FROM tailing_log
        LEFT JOIN series_head head ON log_id = id WHERE run_id = ANY(%s::bigint[]) ORDER BY id"""
    logs: dict[int, list[Any]] = {run.pk: [] for run in runs}
    for run_id, *log in sql.fetch(statement, [list(logs)]):
        logs[run_id].append(log)
    return {run_id: _position(found) for run_id, found in logs.items()}


def _position(logs: list[Any]) -> Position:
    steps = [(not step_key, log, x) for log, step_key, rows, x in logs if rows]
    counts = {log: rows or 0 for log, _, rows, _ in logs}
    return Position(counts, whole(min(steps)[2]) if steps else None)


def whole(step: float) -> float:
    """A whole step as an `int`, so that it is written without a point."""
    return int(step) if abs(step) < 2**63 and step == int(step) else step


@consistent
def rows_after(
    run: Run, position: Position, *, names: Collection[str] | None = None, limit: int
) -> list[Row]:
    """The first rows after a position; with `names`, only those values, of rows that hold any."""
    each = [
        list(islice(_forwards(reader, position.rows.get(reader.log.pk, 0), names, limit), limit))
        for reader in readers(run)
    ]
    return _oldest_first(each)[:limit]


@consistent
def latest_rows(
    run: Run, *, names: Collection[str] | None = None, count: int, before: Position | None = None
) -> list[Row]:
    """The last rows, or those just `before`, oldest first; `names` is as for `rows_after`."""
    each = [
        list(islice(_backwards(reader, names, count, before), count))[::-1]
        for reader in readers(run)
    ]
    return _oldest_first(each)[-count:]


def _oldest_first(each: list[list[Row]]) -> list[Row]:
    def age(row: Row) -> tuple[float, float]:
        return row.arrived_at.timestamp() if row.arrived_at else 0, row.step

    # A merge keeps each log's own order, whatever the clock did.
    return list(heapq.merge(*each, key=age))


def _forwards(
    reader: SeriesReader, start: int, names: Collection[str] | None, size: int
) -> Iterator[Row]:
    while start < reader.rows:
        yield from _read(reader, start, start + size, names, direction=1)
        start, size = start + size, min(size * 16, _MOST_ROWS_A_READ)


def _backwards(
    reader: SeriesReader, names: Collection[str] | None, size: int, before: Position | None
) -> Iterator[Row]:
    stop = min(reader.rows, before.rows.get(reader.log.pk, 0)) if before else reader.rows
    while stop > 0:
        yield from _read(reader, stop - size, stop, names, direction=-1)
        stop, size = stop - size, min(size * 16, _MOST_ROWS_A_READ)


def _read(
    reader: SeriesReader, start: int, stop: int, names: Collection[str] | None, direction: int
) -> Iterator[Row]:
    known = reader.names.columns
    wanted = None if names is None else [known[name] for name in names if name in known]
    if wanted == []:
        return
    table = reader.table(start, stop, wanted)
    named = reader.names.by_column()
    columns, values, bounds = table.by_row()
    x, arrived = table.dense(X), table.dense(ARRIVED)
    for index in range(len(x))[::direction]:
        span = slice(bounds[index], bounds[index + 1])
        if names is not None and span.start == span.stop:
            continue
        held = zip(columns[span].tolist(), values[span].tolist(), strict=True)
        yield Row(
            reader.log.pk,
            table.start + index,
            whole(float(x[index])),
            {named[column]: value for column, value in held},
            None if math.isnan(arrived[index]) else datetime.fromtimestamp(arrived[index], UTC),
        )
