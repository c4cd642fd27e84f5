"""Every stored row as CSV or JSON lines, streamed a block at a time, with every number exact."""

import csv
import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import orjson

from runs.errors import Conflict
from runs.models import Run
from runs.series import catalog
from runs.series.joining import JoinedSteps
from runs.series.storage.columns import Floats, Points, Table
from runs.series.storage.reader import BLOCK_ROWS, Moved, SeriesReader, consistent, readers
from runs.series.storage.step_axis import superseded
from runs.text import safe_cell

# A row's columns, and each one's number as text.
_Cells = tuple[list[int], list[bytes]]

_PIECE_BYTES = 2**18


class _Part(NamedTuple):
    """The rows of one log, or the joined rows of all."""

    path: str
    # By column.
    names: list[str]
    tables: Iterator[Table]


def json_lines(run: Run, *, join_steps: bool = False) -> Iterator[bytes]:
    """JSON has no NaN or infinity, so those are the strings "NaN", "Infinity" and "-Infinity"."""
    return _in_pieces(_json_lines(*_parts(run, join_steps)))


def csv_rows(run: Run, *, join_steps: bool = False) -> Iterator[bytes]:
    return _in_pieces(_csv_lines(*_parts(run, join_steps)))


@consistent
def metric_csv(run: Run, metric: str) -> Iterator[bytes]:
    """One metric's points, with each one's row, its step on the axis, and whether superseded."""
    source = catalog.require(readers(run), metric)
    return _metric_lines(metric, source.reader.points(source.column))


def _parts(run: Run, join_steps: bool) -> tuple[list[_Part], str]:
    """Also returns the field that names each row's log, if one is needed."""
    found, read = readers(run), partial(_tables, run)
    if join_steps:
        joined = JoinedSteps(found)
        return [_Part("", joined.names, joined.tables(read))], ""
    parts = [_Part(each.log.path, each.names.by_column(), read(each, None)) for each in found]
    return parts, _log_key(found)


def _json_lines(parts: list[_Part], log_key: str) -> Iterator[bytes]:
    for part in parts:
        first = [orjson.dumps({log_key: part.path})[1:-1]] if log_key else []
        keys = [orjson.dumps(name) + b": " for name in part.names]
        for columns, texts in _rows(part.tables, quote=b'"'):
            cells = map(bytes.__add__, map(keys.__getitem__, columns), texts)
            yield b"{%b}\n" % b", ".join([*first, *cells])


def _csv_lines(parts: list[_Part], log_key: str) -> Iterator[bytes]:
    header = [log_key] if log_key else []
    header += dict.fromkeys(name for part in parts for name in part.names if name)
    if not header:
        return
    yield _csv_line(header) + b"\r\n"
    places = {name: place for place, name in enumerate(header)}
    for part in parts:
        blank = [b""] * len(header)
        if log_key:
            blank[0] = _csv_line([part.path])
        place_of = [places.get(name, 0) for name in part.names]
        for columns, texts in _rows(part.tables, quote=b""):
            cells = blank.copy()
            for column, text in zip(columns, texts, strict=True):
                cells[place_of[column]] = text
            # A blank line would be no row at all.
            yield (b",".join(cells) or b'""') + b"\r\n"


def _metric_lines(metric: str, points: Points) -> Iterator[bytes]:
    yield _csv_line(["row", "step", metric, "superseded"]) + b"\r\n"
    fields = np.array([*points, superseded(points.x)], np.float64)
    for start in range(0, len(points.x), BLOCK_ROWS):
        texts = (_texts(field[start : start + BLOCK_ROWS], b"") for field in fields)
        yield b"".join(b",".join(cells) + b"\r\n" for cells in zip(*texts, strict=True))


def _log_key(found: Sequence[SeriesReader]) -> str:
    """The field that names each row's log, where the run has several."""
    if len(found) < 2:
        return ""
    key = "log"
    while any(key in reader.names.columns for reader in found):
        key = f"_{key}"
    return key


def _rows(tables: Iterator[Table], quote: bytes) -> Iterator[_Cells]:
    for table in tables:
        columns, values, bounds = table.by_row()
        numbers, texts = columns.tolist(), _texts(values, quote)
        yield from ((numbers[a:b], texts[a:b]) for a, b in pairwise(bounds))


def _tables(run: Run, first: SeriesReader, columns: list[int] | None) -> Iterator[Table]:
    """The rows that the log had at the start, whatever is appended or compacted meanwhile."""
    reader, start = first, 0
    while start < first.rows:
        try:
            stops = [stop for stop in reader.block_starts if start < stop < first.rows]
            for stop in [*stops, first.rows]:
                yield reader.table(start, stop, columns)
                start = stop
        except Moved:
            reader = reopened(run, first)


def reopened(run: Run, first: SeriesReader) -> SeriesReader:
    for reader in readers(run):
        has_same_columns = reader.head.names[: len(first.head.names)] == first.head.names
        if reader.log.pk == first.log.pk and reader.rows >= first.rows and has_same_columns:
            return reader
    raise Conflict(
        f"{first.log.path} was split, deleted or read again during the export. "
        "Start the export again."
    )


def _texts(values: Floats, quote: bytes) -> list[bytes]:
    """The shortest text that reads back as each number; a whole one has no point."""
    listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    texts = listed.replace(b".0,", b",").split(b",")[: len(values)]
    for spelling, which in (
        (quote + b"NaN" + quote, np.isnan(values)),
        (quote + b"Infinity" + quote, values == np.inf),
        (quote + b"-Infinity" + quote, values == -np.inf),
        (b"-0.0", (values == 0) & np.signbit(values)),
    ):
        for index in which.nonzero()[0].tolist():
            texts[index] = spelling
    return texts


def _csv_line(cells: Sequence[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(safe_cell, cells))
    return line.getvalue().removesuffix("\r\n").encode()


def _in_pieces(lines: Iterator[bytes]) -> Iterator[bytes]:
    piece = bytearray()
    for line in lines:
        piece += line
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
