"""A run's settings as text, for naming it and for finding its budget."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import yaml

from runs.remote.files import Contents, FileError, Files, Read, Span

# By dotted key, in the order in which they were written.
Settings = dict[str, str]

_MAX_BYTES = 128 * 1024
_MAX_VALUES = 5000
_MAX_DEPTH = 8


def read_part(files: Files, path: str, offset: int, length: int) -> bytes:
    """Empty if the file cannot be read. A negative offset counts from the end."""
    (result,) = files.read_many([Read(path, (Span(offset, length),))])
    return result.parts[0] if isinstance(result, Contents) else b""


def read_document(files: Files, path: str) -> Any:
    """A JSON or YAML file, or None. YAML's values stay text, and its tags are never run."""
    with suppress(FileError, ValueError, RecursionError, yaml.YAMLError):
        if path.endswith(".json"):
            return json.loads(files.read(path, _MAX_BYTES))
        if path.endswith((".yaml", ".yml")):
            return yaml.load(files.read(path, _MAX_BYTES), yaml.BaseLoader)
    return None


def read_settings(files: Files, path: str) -> Settings:
    return flattened(read_document(files, path))


def flattened(document: Any) -> Settings:
    # With aliases, a small YAML file can stand for billions of values.
    values = islice(_values(document, ()), _MAX_VALUES) if isinstance(document, dict) else ()
    return {key: value for key, value in values if value is not None}


def count_in(text: str) -> float | None:
    return float(text) if text.isdecimal() and len(text) < 16 and int(text) else None


def _values(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict) and value and len(path) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _values(inner, (*path, str(key)))
        return
    items = value if isinstance(value, list) else [value]
    is_plain = not any(isinstance(item, list | dict) for item in items)
    yield ".".join(path), "-".join(map(str, items)) if is_plain else None
