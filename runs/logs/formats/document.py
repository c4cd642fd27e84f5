"""JSON across lines: Hugging Face's `trainer_state.json`, an array of rows, or indented rows."""

import json
import re
from typing import Any

import regex

from runs.logs.collector import Collector
from runs.logs.formats.objects import LENIENT, Object, Objects
from runs.logs.limits import Unreadable

# Between values there may be space, a byte-order mark, a comment or a Markdown fence.
_GAP = r"(?:\s|\ufeff|(?://|```).*+)*+"
_SPACE = regex.compile(_GAP)
_HISTORY = regex.compile(_GAP + r'\{(?s:.){0,65536}?"log_history"\s*:\s*\[')
_ARRAY = regex.compile(_GAP + r'\[\s*\{\s*"')
_INDENTED = regex.compile(_GAP + r'\{[ \t]*[\r\n]\s*"')
_OPENING = re.compile(r"^\{", re.MULTILINE)
_OTHER_LINE = re.compile(r'^[^\s{}"/`]', re.MULTILINE)
_HEAD_BYTES = 70_000


def holds_rows(head: bytes) -> bool:
    """Whether it is surely a log, where any indented object could also be a config."""
    text = head[:_HEAD_BYTES].decode(errors="replace")
    return bool(_HISTORY.match(text) or _ARRAY.match(text))


def count_indented(head: bytes) -> int:
    """How many indented objects begin in a file that holds nothing else."""
    text = head[:_HEAD_BYTES].decode(errors="replace")
    if not _INDENTED.match(text) or _OTHER_LINE.search(text):
        return 0
    return len(_OPENING.findall(text))


def read(data: bytes, out: Collector, *, patient: bool) -> int:
    """Read each whole value, and return the bytes taken. An entry's number stands for its line."""
    text = data.decode(errors="surrogateescape")
    entries: list[Any] = []
    end = _after_space(text, 0)
    while end < len(text):
        try:
            value, after = LENIENT.raw_decode(text, end)
        except (json.JSONDecodeError, RecursionError) as error:
            if patient or entries:
                break
            line = getattr(error, "lineno", 1)
            raise Unreadable(f"is incomplete or invalid JSON: see its line {line}") from None
        entries += _entries(value)
        end = _after_space(text, after)
    objects: list[Object] = []
    for number, entry in enumerate(entries):
        if isinstance(entry, dict):
            objects.append(entry)
            out.row_lines.append(number)
        else:
            out.bad_line(number, "The entry is not a JSON object.")
    Objects().take(objects, range(len(objects))).add_to(out)
    return len(text[:end].encode(errors="surrogateescape"))


def _entries(value: Any) -> list[Any]:
    if isinstance(value, dict) and isinstance(value.get("log_history"), list):
        value = value["log_history"]
    return value if isinstance(value, list) else [value]


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
