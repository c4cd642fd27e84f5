"""W&B's `run-ID.wandb`: protobuf records, cut into checksummed chunks within blocks of 32 KiB."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.objects import LENIENT, Object, Objects
from runs.logs.formats.protobuf import message_class

BLOCK_BYTES = 32 * 1024

_MAGIC = b":W&B\xe1\xbe"
_FILE_HEADER_BYTES = 7
# A chunk's checksum, its length, and which part of a record it is.
_CHUNK_HEADER = struct.Struct("<IHB")
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_BATCH_RECORDS = 16_384
_MESSAGES = {
    "Item": [
        ("key", 1, "BYTES", False),
        ("nested_key", 2, "BYTES", True),
        ("json", 16, "BYTES", False),
    ],
    "Items": [("items", 1, "Item", True)],
    "Time": [("seconds", 1, "INT64", False)],
    "Run": [
        ("config", 4, "Items", False),
        ("name", 8, "BYTES", False),
        ("started", 17, "Time", False),
    ],
    "Exit": [("code", 1, "INT32", False)],
    "Record": [
        ("history", 2, "Items", False),
        ("config", 5, "Items", False),
        ("run", 17, "Run", False),
        ("exit", 18, "Exit", False),
    ],
}


@dataclass(frozen=True, slots=True)
class Piece:
    """The bytes up to `end`, and the record that they complete, if there is one."""

    end: int
    record: Any = None
    is_damaged: bool = False


def recognises(head: bytes) -> bool:
    return head.startswith(_MAGIC)


def read(data: bytes, offset: int, out: Collector, *, patient: bool) -> tuple[int, int]:
    """Return the bytes and the records taken. `offset` is where `data` starts in the file."""
    rows: list[Object] = []
    taken = count = 0
    for piece in pieces(data, offset):
        if count == _BATCH_RECORDS or (piece.is_damaged and patient):
            break
        if piece.is_damaged:
            out.bad_line(count, "The record is damaged.")
            out.damaged.append((taken, piece.end))
        elif piece.record is not None and (row := values_of(piece.record.history.items)):
            rows.append(row)
            out.row_lines.append(count)
        taken, count = piece.end, count + 1
    Objects().take(rows, range(len(rows))).add_to(out)
    return taken, count


def pieces(data: bytes, offset: int) -> Iterator[Piece]:
    """Reading may start at any block: the rest of a record that began before it is passed over."""
    at = max(0, _FILE_HEADER_BYTES - offset)
    begun: bytearray | None = None
    while True:
        block_end = at + BLOCK_BYTES - (offset + at) % BLOCK_BYTES
        if (start := at + _CHUNK_HEADER.size) > block_end:
            at = block_end
            continue
        if start > len(data):
            return
        checksum, length, part = _CHUNK_HEADER.unpack_from(data, at)
        if len(data) < start + length <= block_end:
            return
        # The checksum covers the part's number, which is the header's last byte.
        if start + length > block_end or zlib.crc32(data[start - 1 : start + length]) != checksum:
            # The next chunk that can be found is the first of the next block.
            if block_end > len(data):
                return
            at, begun = block_end, None
            yield Piece(at, is_damaged=True)
            continue
        at = start + length
        if part in (_WHOLE, _FIRST):
            begun = bytearray()
        if begun is None or len(begun) > limits.LINE_BYTES:
            begun = None
            yield Piece(at)
            continue
        begun += data[start:at]
        if part in (_WHOLE, _LAST):
            yield _decoded(at, bytes(begun))
            begun = None


def values_of(items: Iterable[Any]) -> Object:
    """By name, with nested names joined by `/`. Images, tables and histograms are left out."""
    values = {}
    for item in items:
        name = (b"/".join(item.nested_key) or item.key).decode(errors="replace")
        with suppress(ValueError, RecursionError):
            values[name] = _without_media(LENIENT.decode(item.json.decode(errors="replace")))
    media = tuple(name.removesuffix("_type") for name in values if name.endswith("/_type"))
    return {name: value for name, value in values.items() if not name.startswith(media)}


def _without_media(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return None if "_type" in value else {key: _without_media(v) for key, v in value.items()}


def _decoded(end: int, message: bytes) -> Piece:
    try:
        return Piece(end, _record_class().FromString(message))
    except DecodeError:
        return Piece(end, is_damaged=True)


@cache
def _record_class() -> Any:
    return message_class(_MESSAGES, "Record")
