"""Reads the chunks and hot rows of a series as they were at one moment, without a lock.

A reader starts from its head. Each later statement checks, in its own snapshot, that the
head's revision is unchanged. If a compaction has moved rows meanwhile, the read starts again.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from runs.logs.batch import Column
from runs.models import Run
from runs.series.models import Head
from runs.series.storage import codec, sql
from runs.series.storage.columns import ARRIVED, ColumnNames, Floats, Integers, Points, Table, X

if TYPE_CHECKING:
    from runs.tailing.models import Log

BLOCK_ROWS = 4096
READER_FIELDS = ("names", "rows", "sealed_rows", "revision")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Moved(Exception):
    """Rows were moved after the head was read."""


def consistent(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Repeat a function, which opens its own readers, until no rows move under it."""

    @wraps(read)
    def repeated(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        while True:
            try:
                return read(*args, **kwargs)
            except Moved:
                continue

    return repeated


def readers(run: Run, *fields: str) -> list["SeriesReader"]:
    """One for each log that has rows, oldest log first. `fields` are further ones to load."""
    return [SeriesReader(head) for head in sql.heads_of([run.pk], (*READER_FIELDS, *fields))]


def leading(found: Sequence["SeriesReader"]) -> "SeriesReader | None":
    """The log whose step is the run's: the first that has a step key."""
    return min(found, key=lambda reader: not reader.log.step_key, default=None)


class SeriesReader:
    def __init__(self, head: Head) -> None:
        self.head = head
        self.rows = head.rows
        self.compacted_rows = head.sealed_rows
        self.names = ColumnNames(head.names)
        self._revision = head.revision

    @cached_property
    def log(self) -> "Log":
        """A timeline's series has none."""
        return self.head.log

    def metric_column(self, name: str) -> int | None:
        is_key = name in (self.log.step_key, self.log.time_key)
        return None if is_key and name else self.names.columns.get(name)

    def table(self, start: int, stop: int, columns: Iterable[int] | None = None) -> Table:
        """These rows, with the given named columns or else all."""
        stop = max(min(stop, self.rows), 0)
        start = min(max(start, 0), stop)
        chosen = range(self.names.width) if columns is None else sorted({X, ARRIVED, *columns})
        parts = []
        if start < self.compacted_rows:
            parts.append(self._compacted(start, min(stop, self.compacted_rows), chosen))
        if stop > self.compacted_rows or not parts:
            parts.append(self._unpack_hot(self._hot_from(start), chosen))
        return Table.joined(parts).between(start, stop)

    def points(self, column: int | None) -> Points:
        """All of a column."""
        if column is None:
            return Points.joined([])
        compacted = self.chunks("points", column)
        return Points.joined([*(codec.unpack_points(d) for (d,) in compacted), self.hot(column)])

    def points_near(self, column: int, rows: Integers) -> Points:
        """A column's points in the blocks that hold these rows."""
        starts = np.array(self.block_starts)
        blocks = np.unique(starts[starts.searchsorted(rows, "right") - 1])
        compacted = self.chunks("points", column, blocks[blocks < self.compacted_rows].tolist())
        hot = [self.hot(column)] if blocks[-1] == self.compacted_rows else []
        return Points.joined([*(codec.unpack_points(data) for (data,) in compacted), *hot])

    def hot(self, column: int) -> Points:
        return self._unpack_hot(self._all_hot, [X, column]).points(column)

    def chunks(self, fields: str, column: int, blocks: list[int] | None = None) -> list[Any]:
        """Fields of a column's chunks in order: all, or those of the blocks that start so."""
        if blocks == [] or not self.compacted_rows:
            return []
        condition = '"column" = %s AND first_row < %s'
        if blocks is None:
            return self._select("chunk", fields, condition, [column, self.compacted_rows])
        condition = '"column" = %s AND first_row = ANY(%s::bigint[])'
        return self._select("chunk", fields, condition, [column, blocks])

    @cached_property
    def block_starts(self) -> list[int]:
        """Cuts the log into pieces that are each cheap to read whole."""
        starts = [first_row for (first_row,) in self.chunks("first_row", X)]
        return starts + [self.compacted_rows] * (self.rows > self.compacted_rows)

    def seconds(self, table: Table) -> Floats:
        return table.seconds(self.names.column(self.log.time_key), self.log.time_scale)

    def _compacted(self, start: int, stop: int, columns: Sequence[int]) -> Table:
        condition = """"column" = ANY(%s::integer[])
            AND first_row > %s AND first_row < %s AND last_row >= %s"""
        values = [list(columns), start - BLOCK_ROWS, stop, start]
        found = self._select("chunk", '"column", points', condition, values)
        unpacked = ((column, codec.unpack_points(data)) for column, data in found)
        parts = [(column, Column(each.rows, each.values)) for column, each in unpacked]
        return Table.of_columns(0, self.compacted_rows, parts)

    @cached_property
    def _all_hot(self) -> list[bytes]:
        return [b"".join(self._hot_from(0))]

    def _hot_from(self, start: int) -> list[bytes]:
        if max(start, self.compacted_rows) >= self.rows:
            return []
        values = [max(start, self.compacted_rows), self.rows]
        found = self._select("hotrows", "points", "last_row >= %s AND last_row < %s", values)
        return [data for (data,) in found]

    def _unpack_hot(self, packed: list[bytes], columns: Sequence[int]) -> Table:
        wanted = np.zeros(self.names.width, np.bool_)
        wanted[columns] = True
        return codec.unpack_hot(packed, self.compacted_rows, self.rows, wanted)

    def _select(self, table: str, fields: str, condition: str, values: list[Any]) -> list[Any]:
        order = '"column", first_row' if table == "chunk" else "last_row"
        # The outer join gives one row of nulls where nothing matches, and none if rows moved.
        statement = f"""
            SELECT {fields}
            FROM (SELECT FROM series_head WHERE log_id = %s AND revision = %s) AS unmoved
            LEFT JOIN series_{table} ON log_id = %s AND {condition}
            ORDER BY {order}"""
        found = sql.fetch(statement, [self.head.pk, self._revision, self.head.pk, *values])
        if not found:
            raise Moved
        return [] if found[0][0] is None else found
