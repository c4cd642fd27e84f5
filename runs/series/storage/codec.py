"""Points as bytes: a chunk of one column, and the packed rows of the hot table."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from runs.series.storage.buckets import Buckets
from runs.series.storage.columns import Floats, Integers, Mask, Points, Table
from runs.series.storage.step_axis import goes_back

# The number of points in a bucket of each stored summary.
FINE = 64
COARSE = 512
_LEVEL = 1

# A hot point's row counts from the first row that is in no chunk.
HOT_POINT = np.dtype([("column", "<u2"), ("row", "<u2"), ("value", "<f8")])


class Packed(NamedTuple):
    """The fields of a `Chunk` that its points decide."""

    last_row: int
    size: int
    first_x: float
    last_x: float
    max_x: float
    resumed_to: float
    coarse: bytes
    fine: bytes
    points: bytes


def pack_chunks(rows: Integers, x: Floats, values: Floats) -> Iterator[Packed]:
    """A chunk for each row of `values`. Metrics with points in the same rows share most work."""
    compress = zstandard.ZstdCompressor(_LEVEL).compress
    resumed_to = float(x[goes_back(x)].min(initial=np.inf))
    shared = int(rows[-1]), len(x), float(x[0]), float(x[-1]), float(x.max()), resumed_to
    # Differences of the bit patterns are exact, and nearly constant for regular steps.
    places = _planes(np.diff([rows, x.view(np.int64)], prepend=0)).tobytes()
    summaries = [(b"", b"")] * len(values)
    # A chunk with a resume or a non-finite value has no summary, and is read point by point.
    if len(x) > FINE and resumed_to == np.inf:
        coarse, fine = (
            np.stack(np.broadcast_arrays(*Buckets.of_every(count, rows, x, values)), axis=1)
            for count in (COARSE, FINE)
        )
        coarse, fine = coarse.transpose(0, 2, 1).astype("<f8", order="C"), _planes(fine)
        for at in np.flatnonzero(np.isfinite(values).all(axis=1)).tolist():
            summaries[at] = coarse[at].tobytes(), compress(fine[at].tobytes())
    for summary, planes in zip(summaries, _planes(values), strict=True):
        yield Packed(*shared, *summary, compress(places + planes.tobytes()))


def unpack_points(data: bytes) -> Points:
    rows, x, values = _decompress(data, 3).view(np.int64)
    return Points(rows.cumsum(), x.cumsum().view(np.float64), values.view(np.float64))


def unpack_fine(summaries: Iterable[bytes]) -> Buckets:
    fields = len(Buckets._fields)
    parts = [np.empty((fields, 0)), *(_decompress(data, fields) for data in summaries)]
    return Buckets(*np.concatenate(parts, axis=1))


def unpack_coarse(summaries: Iterable[bytes]) -> Buckets:
    return Buckets(*np.frombuffer(b"".join(summaries), "<f8").reshape(-1, len(Buckets._fields)).T)


def pack_hot(table: Table, compacted_rows: int) -> bytes:
    points = np.empty(len(table.rows), HOT_POINT)
    points["column"], points["value"] = table.columns, table.values
    points["row"] = table.rows - compacted_rows
    return points.tobytes()


def unpack_hot(packed: Iterable[bytes], compacted_rows: int, stop: int, wanted: Mask) -> Table:
    """`wanted` says, by column, which points to keep."""
    points = np.frombuffer(b"".join(packed), HOT_POINT)
    if not wanted.all():
        points = points.compress(wanted.take(points["column"]))
    points = points.take(np.argsort(points["column"], kind="stable"))
    rows = points["row"].astype(np.int64) + compacted_rows
    return Table(compacted_rows, stop, points["column"].copy(), rows, points["value"].copy())


def pack_records(records: NDArray[np.generic]) -> bytes:
    return zstandard.compress(records.tobytes(), _LEVEL)


def unpack_records(data: bytes | memoryview, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(zstandard.decompress(data) if data else b"", dtype)


def pack_pairs(pairs: list[list[float]]) -> bytes:
    return np.array(pairs, "<f8").tobytes()


def unpack_pairs(data: bytes | memoryview) -> list[list[float]]:
    return np.frombuffer(data, "<f8").reshape(-1, 2).tolist()


def _planes(words: NDArray[np.float64 | np.int64]) -> NDArray[np.uint8]:
    """Like bytes go together: the signs and exponents then compress, though the digits do not."""
    in_bytes = np.ascontiguousarray(words).view(np.uint8).reshape(*words.shape, 8)
    return in_bytes.swapaxes(-1, -2).copy()


def _decompress(data: bytes, fields: int) -> Floats:
    planes = np.frombuffer(zstandard.decompress(data), np.uint8).reshape(fields, 8, -1)
    words = np.empty((fields, planes.shape[2], 8), np.uint8)
    for byte in range(8):
        words[:, :, byte] = planes[:, byte]
    return words.view(np.float64).reshape(fields, -1)
