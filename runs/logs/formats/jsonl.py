"""JSON lines: one object a row."""

import orjson

from runs.logs.collector import Collector
from runs.logs.formats.objects import LENIENT, Object, add_objects


def read(lines: list[bytes], out: Collector) -> None:
    objects: list[Object] = []
    for number, line in enumerate(lines):
        try:
            value = orjson.loads(line)
        except orjson.JSONDecodeError:
            value = None
        if type(value) is dict:
            objects.append(value)
            out.row_lines.append(number)
            continue
        try:
            found = _objects_in(line)
        except ValueError as error:
            out.bad_line(number, str(error))
            continue
        objects += found
        out.row_lines += [number] * len(found)
    add_objects(objects, out)


def is_row(line: bytes) -> bool:
    """Whether the line is whole as it stands, with or without its line end."""
    try:
        return line.rstrip().endswith(b"}") and bool(_objects_in(line))
    except ValueError:
        return False


def _objects_in(line: bytes) -> list[Object]:
    """None on a blank line, and several where a writer left out the line end."""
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
    return objects
