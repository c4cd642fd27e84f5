"""A file that was written again with the same rows first, as loggers do to add a column."""

from collections.abc import Iterable
from dataclasses import replace

from runs.logs import checksum
from runs.logs.batch import Batch, Column
from runs.logs.cursor import Cursor
from runs.logs.reader import Advance, Reader
from runs.logs.window import Window


def carry_over(reader: Reader, cursor: Cursor, windows: Iterable[Window]) -> Advance | None:
    """Move `cursor` to the new file, if that begins with the very numbers that it has read."""
    for advance in reader.read_on(cursor.restarted(), windows):
        if advance.cursor.rows < cursor.rows:
            continue
        known = advance.batch.rows - (advance.cursor.rows - cursor.rows)
        new = _from_row(advance.batch, known)
        if checksum.extended(cursor.checksum, new, cursor.rows) != advance.cursor.checksum:
            return None
        problems = [replace(p, row=p.row - known) for p in advance.problems if p.row >= known]
        return replace(advance, batch=new, problems=problems)
    return None


def _from_row(batch: Batch, first: int) -> Batch:
    columns = {}
    for name, column in batch.columns.items():
        if (start := column.rows.searchsorted(first)) < len(column.rows):
            columns[name] = Column(column.rows[start:] - first, column.values[start:])
    return Batch(batch.rows - first, columns)
