"""A digest of rows' numbers, whatever their spelling, column order or division into batches."""

import zlib

import numpy as np

from runs.logs.batch import Batch

_MODULUS = 1 << 64
_ODD = np.uint64(0x9E3779B97F4A7C15)


def extended(checksum: int, batch: Batch, first_row: int) -> int:
    """`checksum`, of the rows before `first_row`, with the batch's rows after them."""
    if not batch.columns:
        return checksum
    columns = batch.columns.values()
    names = np.array([zlib.crc32(name.encode()) for name in batch.columns], np.uint64)
    mixed = np.repeat(names << np.uint64(32), [len(column.rows) for column in columns])
    mixed += (np.concatenate([column.rows for column in columns]) + first_row).view(np.uint64)
    for part in (np.concatenate([column.values for column in columns]).view(np.uint64), _ODD):
        mixed = (mixed * _ODD) ^ part
        mixed ^= mixed >> np.uint64(32)
    return (checksum + int(mixed.sum())) % _MODULUS
