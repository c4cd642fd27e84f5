"""LOG EVENT_FILE: write one TensorBoard event for each line. Runs in the peers' environment.

The records are framed here, because TensorBoard's own writer computes CRCs in pure Python.
"""

import struct
import sys
from pathlib import Path

import orjson
from crc32c import crc32c
from tensorboard.compat.proto.event_pb2 import Event


def checked(data: bytes) -> bytes:
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(event: Event) -> bytes:
    data = event.SerializeToString()
    return checked(struct.pack("<Q", len(data))) + checked(data)


print("ready", flush=True)
with Path(sys.argv[1]).open("rb") as log, Path(sys.argv[2]).open("wb") as events:
    events.write(record(Event(file_version="brain.Event:2")))
    for line in log:
        row = orjson.loads(line)
        event = Event(step=row.pop("step"), wall_time=row.pop("timestamp"))
        add = event.summary.value.add
        for name, value in row.items():
            add(tag=name, simple_value=value)
        events.write(record(event))
