"""TensorBoard event files: checksummed records, each one protobuf message. Scalars only."""

import re
import struct
from functools import cache
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.names import unused

STEP_KEY = "step"

_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4
# Where a length could stand: its upper half is zero, and its lower half is not.
_LENGTH = re.compile(rb"(?=(?!\0{4}).{4}\0{4})", re.DOTALL)
_BATCH_RECORDS = 65_536
# TensorFlow's numbers for data types, and the field that lists values of each.
_TYPES = {1: ("<f4", "floats"), 2: ("<f8", "doubles"), 3: ("<i4", "ints"), 9: ("<i8", "longs")}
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
    rows: list[dict[str, float]] = []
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
            end = following
        elif row:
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


def _row(record: bytes) -> dict[str, float] | None:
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
        unused(value.tag.decode(errors="replace"), taken): number
        for value in event.summary.values
        if (number := _scalar(value)) is not None
    }
    return row and {STEP_KEY: event.step, "wall_time": event.wall_time, **row}


def _scalar(value: Any) -> float | None:
    if value.HasField("simple"):
        return float(value.simple)
    tensor = value.tensor
    if tensor.type not in _TYPES or any(part.size != 1 for part in tensor.shape.dimensions):
        return None
    dtype, listed = _TYPES[tensor.type]
    if len(tensor.content) == np.dtype(dtype).itemsize:
        return float(np.frombuffer(tensor.content, dtype)[0])
    return next(map(float, getattr(tensor, listed)), None)


@cache
def _event_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="event.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind, repeats in fields:
            field = message.field.add(name=name, number=number)
            field.label = kinds.LABEL_REPEATED if repeats else kinds.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
