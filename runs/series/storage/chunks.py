"""Writes rows into the hot table, and compacts them into chunks. Callers lock the head."""

from itertools import pairwise

import numpy as np
from django.db import connection

from runs.series.models import Chunk, Head, HotRows
from runs.series.storage import codec, sql
from runs.series.storage.columns import FIRST_NAMED, Table, X
from runs.series.storage.reader import BLOCK_ROWS, SeriesReader

HOT_BYTES = 8 * 2**20
BLOCK_POINTS = HOT_BYTES // codec.HOT_POINT.itemsize

_COPY = f"""COPY series_chunk (log_id, "column", first_row, {", ".join(codec.Packed._fields)})
    FROM STDIN (FORMAT BINARY)"""
_COPY_TYPES = ["int8", "int4", "int8", "int8", "int4", *["float8"] * 4, *["bytea"] * 3]
# Naming the columns lets the primary key find the block.
_OF_BLOCK = """FROM series_chunk WHERE log_id = %s AND first_row = %s
    AND "column" = ANY(ARRAY(SELECT generate_series(0, %s::int)))"""


def is_small(rows: int, points: int) -> bool:
    """Whether these are too few to stay a block of their own."""
    return rows < BLOCK_ROWS // 4 and points < BLOCK_POINTS // 4


def fits_hot(head: Head, table: Table) -> bool:
    size = head.hot_bytes + len(table.rows) * codec.HOT_POINT.itemsize
    return table.stop - head.sealed_rows <= BLOCK_ROWS and size <= HOT_BYTES


def pack_hot(head: Head, table: Table) -> bytes:
    data = codec.pack_hot(table, head.sealed_rows)
    head.hot_bytes += len(data)
    return data


def write_hot(head: Head, table: Table) -> None:
    statement = "INSERT INTO series_hotrows (log_id, last_row, points) VALUES (%s, %s, %s)"
    sql.execute(statement, [head.pk, table.stop - 1, pack_hot(head, table)])


def pop_hot(head: Head) -> Table:
    table = SeriesReader(head).table(head.sealed_rows, head.rows)
    HotRows.objects.filter(log=head.pk).delete()
    head.hot_bytes = 0
    return table


def merge_small_blocks(head: Head, table: Table) -> Table:
    """Merge the small blocks just before `table` into it.

    A block merges only into one of at least half its rows. So however often a slow log is
    compacted, it ends in a few small blocks, and each row is rewritten only a few times.
    """
    near = (table.stop - BLOCK_ROWS, table.start - 1)
    if near[0] > near[1]:
        return table
    reader = SeriesReader(head)
    before = Chunk.objects.filter(log=head.pk, column=X, first_row__range=near)
    for first_row, rows in before.order_by("-first_row").values_list("first_row", "size"):
        if rows > 2 * (table.stop - table.start) or not is_small(rows, 0):
            break
        if not is_small(rows, _points_in_block(head, first_row)):
            break
        table = Table.joined([reader.table(first_row, table.start), table])
        delete_block(head, first_row)
    return table


def delete_block(head: Head, first_row: int) -> None:
    sql.execute(f"DELETE {_OF_BLOCK}", _block(head, first_row))


def write_chunks(head: Head, table: Table) -> None:
    rows = table.stop - table.start
    count = min(rows, max(-(-rows // BLOCK_ROWS), -(-len(table.rows) // BLOCK_POINTS)))
    bounds = table.start + np.arange(count + 1) * rows // count
    log_id, all_x = head.pk, table.values[table.span(X)]
    with connection.wrap_database_errors, sql.binary_cursor() as cursor, cursor.copy(_COPY) as copy:
        copy.set_types(_COPY_TYPES)
        for columns, own_rows, values in table.by_shared_rows():
            x, cuts = all_x[own_rows - table.start], own_rows.searchsorted(bounds).tolist()
            for first_row, (start, stop) in zip(bounds.tolist(), pairwise(cuts), strict=False):
                if start < stop:
                    part = slice(start, stop)
                    packed = codec.pack_chunks(own_rows[part], x[part], values[:, part])
                    for column, chunk in zip(columns, packed, strict=True):
                        copy.write_row((log_id, column, first_row, *chunk))
    head.sealed_rows = table.stop


def _points_in_block(head: Head, first_row: int) -> int:
    return int(sql.fetch(f"SELECT sum(size) {_OF_BLOCK}", _block(head, first_row))[0][0])


def _block(head: Head, first_row: int) -> list[int]:
    return [head.pk, first_row, len(head.names) + FIRST_NAMED - 1]
