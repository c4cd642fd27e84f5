"""JSON lines: one object a row."""

from contextlib import suppress

import numpy as np
import orjson

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.objects import LENIENT, Object, Objects

# Objects are taken apart while they are still in the processor's cache.
_BLOCK_LINES = 128
# As Python objects, the lists of a longer line would take up to 35 times its size.
_LONG_LINE_BYTES = limits.MIB


def read(lines: list[bytes], out: Collector) -> None:
    objects = Objects()
    for start in range(0, len(lines), _BLOCK_LINES):
        first_row = len(out.row_lines)
        block = lines[start : start + _BLOCK_LINES]
        if max(map(len, block)) > _LONG_LINE_BYTES:
            block = list(map(_without_long_lists, block))
        objects.take(_block(block, start, out), range(first_row, len(out.row_lines)))
    objects.add_to(out)


def _block(lines: list[bytes], start: int, out: Collector) -> list[Object]:
    with suppress(orjson.JSONDecodeError):
        objects = list(map(orjson.loads, lines))
        if {dict}.issuperset(map(type, objects)):
            out.row_lines += range(start, start + len(lines))
            return objects
    objects = []
    for number, line in enumerate(lines, start):
        try:
            found = _objects_in(line)
        except ValueError as error:
            out.bad_line(number, str(error))
            continue
        objects += found
        out.row_lines += [number] * len(found)
    return objects


def is_row(line: bytes) -> bool:
    """Whether the line is whole as it stands, with or without its line end."""
    try:
        return line.rstrip().endswith(b"}") and bool(_objects_in(_without_long_lists(line)))
    except ValueError:
        return False


def _without_long_lists(line: bytes) -> bytes:
    """A long line with spaces in place of all that its lists hold, since a list gives no metric."""
    if len(line) <= _LONG_LINE_BYTES or b"[" not in line:
        return line
    unescaped = np.frombuffer(line.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    result = np.frombuffer(line, np.uint8).copy()
    is_in_string, depth = False, 0
    for start in range(0, len(line), _LONG_LINE_BYTES):
        part = slice(start, start + _LONG_LINE_BYTES)
        text = unescaped[part]
        in_string = np.logical_xor.accumulate(text == ord('"')) ^ is_in_string
        opens, closes = ((text == ord(bracket)) & ~in_string for bracket in "[]")
        depths = (opens.view(np.int8) - closes.view(np.int8)).cumsum() + depth
        result[part][depths > opens] = ord(" ")
        is_in_string, depth = in_string[-1], depths[-1]
    return result.tobytes()


def _objects_in(line: bytes) -> list[Object]:
    """None on a blank line, and several where a writer left out the line end."""
    if line.isspace():
        return []
    with suppress(orjson.JSONDecodeError):
        # Inside a string, the added quotes make the line invalid, and it goes the slow way.
        if isinstance(value := orjson.loads(line.replace(b": NaN", b': "NaN"')), dict):
            return [value]
    text = line.decode(errors="replace").rstrip()
    objects, end = [], 0
    while end < len(text):
        start = text.find("{", end)
        if start < 0 or text[end:start].strip():
            raise ValueError("The line is not a JSON object.")
        try:
            value, end = LENIENT.raw_decode(text, start)
        except RecursionError:
            raise ValueError("The line is nested too deeply to read.") from None
        except ValueError as error:
            column = getattr(error, "colno", 1)
            raise ValueError(f"The line is not valid JSON at column {column}.") from None
        objects.append(value)
        if len(objects) > limits.COLUMNS:
            raise ValueError(f"The line has more than {limits.COLUMNS:,} objects.")
    return objects
