"""JSON lines: one object a row."""

from contextlib import suppress

import orjson

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.objects import LENIENT, Object, Objects

# Objects are taken apart while they are still in the processor's cache.
_BLOCK_LINES = 128


def read(lines: list[bytes], out: Collector) -> None:
    objects = Objects()
    for start in range(0, len(lines), _BLOCK_LINES):
        first_row = len(out.row_lines)
        block = _block(lines[start : start + _BLOCK_LINES], start, out)
        objects.take(block, range(first_row, len(out.row_lines)))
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
        return line.rstrip().endswith(b"}") and bool(_objects_in(line))
    except ValueError:
        return False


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
