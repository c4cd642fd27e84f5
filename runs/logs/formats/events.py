"""TensorBoard event files: checksummed records, each one protobuf message. Scalars only."""

import re
import struct
from functools import cache
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.protobuf import message_class
from runs.logs.names import unused

STEP_KEY = "step"

# A scalar that cannot be read is `None`.
Row = dict[str, float | None]

_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4
# Where a length could stand: its upper half is zero, and its lower half is not.
_LENGTH = re.compile(rb"(?=(?!\0{4}).{4}\0{4})", re.DOTALL)
_BATCH_RECORDS = 65_536
# TensorFlow's numbers for data types, and the field that lists values of each.
_STRING, _BFLOAT16 = 7, 14
_TYPES = {
    1: ("<f4", "floats"),
    2: ("<f8", "doubles"),
    3: ("<i4", "ints"),
    4: ("<u1", "ints"),
    5: ("<i2", "ints"),
    6: ("<i1", "ints"),
    9: ("<i8", "longs"),
    _BFLOAT16: ("<u2", "halves"),
    17: ("<u2", "ints"),
    19: ("<f2", "halves"),
    22: ("<u4", "unsigned_ints"),
    23: ("<u8", "unsigned_longs"),
}
_UNREADABLE = "A scalar is not a real number of a type that Tailboard reads."
# The few fields that matter: name, number, type, and whether it repeats.
_MESSAGES = {
    "Dimension": [("size", 1, "INT64", False)],
    "Shape": [("dimensions", 2, "Dimension", True)],
    "Tensor": [
        ("type", 1, "INT32", False),
        ("shape", 2, "Shape", False),
        ("content", 4, "BYTES", False),
        ("floats", 5, "FLOAT", True),
        ("doubles", 6, "DOUBLE", True),
        ("ints", 7, "INT32", True),
        ("longs", 10, "INT64", True),
        # The bits of a 16-bit float, each in an integer.
        ("halves", 13, "INT32", True),
        ("unsigned_ints", 16, "UINT32", True),
        ("unsigned_longs", 17, "UINT64", True),
    ],
    "Value": [
        ("tag", 1, "BYTES", False),
        ("simple", 2, "FLOAT", False),
        ("tensor", 8, "Tensor", False),
    ],
    "Summary": [("values", 1, "Value", True)],
    "Event": [
        ("wall_time", 1, "DOUBLE", False),
        ("step", 2, "INT64", False),
        ("summary", 5, "Summary", False),
    ],
}


def recognises(head: bytes) -> bool:
    return _length_at(head, 0) is not None


def read(data: bytes, out: Collector, *, patient: bool) -> tuple[int, int]:
    """Return the bytes and the records taken. The bytes exceed `data` for a huge record."""
    rows: list[Row] = []
    offset = records = 0
    while offset + _HEADER.size <= len(data) and records < _BATCH_RECORDS:
        length = _length_at(data, offset)
        end = offset + _HEADER.size + (length or 0) + _FOOTER_BYTES
        if length is not None and length > limits.LINE_BYTES:
            # A graph or a video, and no scalar.
            offset, records = end, records + 1
            continue
        if length is not None and end > len(data):
            break
        row = None if length is None else _row(data[offset + _HEADER.size : end])
        if row is None:
            # A network volume may yet fill it in, and nothing is lost by waiting for the next.
            if patient or (following := _next_record(data, offset + 1)) is None:
                break
            out.bad_line(records, "The record is damaged.")
            out.damaged.append((offset, following))
            end = following
        elif row:
            if None in row.values():
                out.bad_values(len(rows), _UNREADABLE, sum(each is None for each in row.values()))
            rows.append(row)
            out.row_lines.append(records)
        offset, records = end, records + 1
    out.add_rows(rows)
    return offset, records


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _length_at(data: bytes, offset: int) -> int | None:
    if offset + _HEADER.size > len(data):
        return None
    length, crc = _HEADER.unpack_from(data, offset)
    return length if crc == _masked_crc(data[offset : offset + 8]) else None


def _next_record(data: bytes, start: int) -> int | None:
    found = (match.start() for match in _LENGTH.finditer(data, start))
    return next((offset for offset in found if _length_at(data, offset) is not None), None)


def _row(record: bytes) -> Row | None:
    """The record's scalars, with their step and time. `None` if it is damaged."""
    message = record[:-_FOOTER_BYTES]
    if int.from_bytes(record[-_FOOTER_BYTES:], "little") != _masked_crc(message):
        return None
    try:
        event = _event_class().FromString(message)
    except DecodeError:
        return None
    taken = {STEP_KEY: 1, "wall_time": 1}
    row = {
        unused(value.tag.decode(errors="replace"), taken): _number(value)
        for value in event.summary.values
        if _is_scalar(value)
    }
    return row and {STEP_KEY: event.step, "wall_time": event.wall_time, **row}


def _is_scalar(value: Any) -> bool:
    if value.HasField("simple"):
        return True
    tensor = value.tensor
    if tensor.type in (0, _STRING) or any(part.size != 1 for part in tensor.shape.dimensions):
        return False
    # A plugin may write a tensor with no value, only to carry its settings.
    return tensor.type not in _TYPES or bool(
        tensor.content or getattr(tensor, _TYPES[tensor.type][1])
    )


def _number(value: Any) -> float | None:
    if value.HasField("simple"):
        return float(value.simple)
    tensor = value.tensor
    if tensor.type not in _TYPES:
        return None
    dtype, listed = _TYPES[tensor.type]
    content = tensor.content
    if not content:
        if listed != "halves":
            return float(getattr(tensor, listed)[0])
        content = struct.pack("<H", tensor.halves[0] & 0xFFFF)
    if len(content) != np.dtype(dtype).itemsize:
        return None
    if tensor.type == _BFLOAT16:
        # A bfloat16 is the upper half of a float32.
        dtype, content = "<f4", b"\0\0" + content
    return float(np.frombuffer(content, dtype)[0])


@cache
def _event_class() -> Any:
    return message_class(_MESSAGES, "Event")
