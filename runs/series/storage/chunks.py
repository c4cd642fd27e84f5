"""Writes rows into the hot table, and compacts them into chunks. Callers lock the head."""

from itertools import pairwise

import numpy as np
from django.db import connection
from django.db.models import QuerySet, Sum

from runs.series.models import Chunk, Head, HotRows
from runs.series.storage import codec, sql
from runs.series.storage.columns import FIRST_NAMED, Points, Table, X
from runs.series.storage.reader import BLOCK_ROWS, SeriesReader

HOT_BYTES = 8 * 2**20
BLOCK_POINTS = HOT_BYTES // codec.HOT_POINT.itemsize

_COPY = f"""COPY series_chunk (log_id, "column", first_row, {", ".join(codec.Packed._fields)})
    FROM STDIN (FORMAT BINARY)"""
_COPY_TYPES = ["int8", "int4", "int8", "int8", "int4", *["float8"] * 4, *["bytea"] * 3]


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
        if not is_small(rows, _block(head, first_row).aggregate(all=Sum("size"))["all"]):
            break
        table = Table.joined([reader.table(first_row, table.start), table])
        delete_block(head, first_row)
    return table


def delete_block(head: Head, first_row: int) -> None:
    _block(head, first_row).delete()


def write_chunks(head: Head, table: Table) -> None:
    rows = table.stop - table.start
    count = min(rows, max(-(-rows // BLOCK_ROWS), -(-len(table.rows) // BLOCK_POINTS)))
    bounds = table.start + np.arange(count + 1) * rows // count
    points = Points(table.rows, table.x_of_points(), table.values)
    with connection.wrap_database_errors, sql.binary_cursor() as cursor, cursor.copy(_COPY) as copy:
        copy.set_types(_COPY_TYPES)
        for column, span in table.spans():
            cuts = (span.start + table.rows[span].searchsorted(bounds)).tolist()
            for first_row, (start, stop) in zip(bounds.tolist(), pairwise(cuts), strict=False):
                if start < stop:
                    packed = codec.pack_chunk(points.take(slice(start, stop)))
                    copy.write_row((head.pk, column, first_row, *packed))
    head.sealed_rows = table.stop


def _block(head: Head, first_row: int) -> QuerySet[Chunk]:
    # Naming the columns lets the primary key find the block.
    columns = range(len(head.names) + FIRST_NAMED)
    return Chunk.objects.filter(log=head.pk, column__in=columns, first_row=first_row)
