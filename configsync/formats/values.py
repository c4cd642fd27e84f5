"""One value of a config: how it is spelled, and what it means."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from json.encoder import encode_basestring_ascii
from typing import Any
from unicodedata import normalize

from configsync.formats.stray_bytes import escape_stray_bytes, has_stray_bytes
from runs.config_names import Format as Format
from runs.text import printable

# Marks a list that Hydra's `shuffle` has put in an order which nothing records.
SHUFFLED_TAG = "!hydra-shuffle"
_NUMBER = int | float
_MOMENT = date | time


# A frozen dataclass takes four times as long to make, which counts in a large file.
@dataclass(slots=True, repr=False, unsafe_hash=True)
class Value:
    """Never changed once made. It has no repr, so that no traceback can show a secret."""

    text: str
    data: Any
    # Equal for two spellings of one value, in any formats.
    meaning: str
    # The format in which `text` can be copied as it stands.
    format: Format | None = None
    # How common loaders disagree on this spelling, as the end of a sentence about it.
    caveat: str = ""
    # The string that it also stands for, where its format cannot tell: an INI `4`, or a date.
    also_string: str | None = None
    tag: str = ""
    items: tuple["Value", ...] = ()
    fields: Mapping[str, "Value"] = field(default_factory=dict, hash=False)
    # The spelling with its stray bytes, where `text` shows them as escapes. Otherwise it is empty.
    raw_text: str = ""

    def __post_init__(self) -> None:
        if not self.text.isascii() and has_stray_bytes(self.text):
            self.raw_text, self.text = self.text, escape_stray_bytes(self.text)

    @property
    def spelling(self) -> str:
        """As it stands in its file. Only `text` is safe to show or to store."""
        return self.raw_text or self.text

    @property
    def is_list(self) -> bool:
        return isinstance(self.data, list)

    @property
    def is_table(self) -> bool:
        return isinstance(self.data, dict)

    @property
    def is_empty_table(self) -> bool:
        return self.meaning == "{}"

    @property
    def is_string(self) -> bool:
        return self.meaning.startswith('"')

    @property
    def is_code(self) -> bool:
        """Whether only running the file would give its value."""
        return self.meaning.startswith("code ")

    @property
    def has_code(self) -> bool:
        return self.is_code or any(each.has_code for each in (*self.items, *self.fields.values()))

    @property
    def is_number(self) -> bool:
        return isinstance(self.data, _NUMBER) and not isinstance(self.data, bool)

    def same_as(self, other: "Value") -> bool:
        if self.meaning == other.meaning:
            return True
        if SHUFFLED_TAG in (self.tag, other.tag) and self.is_list and other.is_list:
            ours, theirs = (sorted(item.meaning for item in each.items) for each in (self, other))
            return ours == theirs
        if self.items and len(self.items) == len(other.items) and self.tag == other.tag:
            return all(map(Value.same_as, self.items, other.items))
        return self._stands_for(other) or other._stands_for(self)

    def _stands_for(self, other: "Value") -> bool:
        return self.format != other.format and other.is_string and self.also_string == other.data


def scalar(
    text: str,
    data: Any,
    format: Format | None,
    *,
    caveat: str = "",
    also_string: str | None = None,
) -> Value:
    if isinstance(data, _MOMENT):
        return Value(text, text, f"date {data.isoformat()}", format, caveat, text)
    return Value(text, data, _meaning(data), format, caveat, also_string)


def unsettled(text: str, format: Format | None, caveat: str) -> Value:
    """A spelling that loaders read as different numbers. It equals only itself."""
    return Value(text, text, f"written {text}", format, caveat, text)


def code(text: str, normalized: str, format: Format) -> Value:
    """An expression that is not a literal. It equals only the same expression."""
    return Value(text, text, f"code {json.dumps(normalized)}", format)


def is_code_name(name: object) -> bool:
    """Whether this part of a key stands for code, as `(if debug)` does, and is not the file's."""
    return isinstance(name, str) and name.startswith("(") and name.endswith(")")


def list_of(
    items: Iterable[Value], text: str | None = None, format: Format | None = None, tag: str = ""
) -> Value:
    items = tuple(items)
    if text is None:
        text = f"{tag} [{', '.join(item.text for item in items)}]".lstrip()
    meaning = f"{tag}[{','.join(item.meaning for item in items)}]"
    caveat = _first_caveat(items)
    return Value(text, [item.data for item in items], meaning, format, caveat, None, tag, items)


def table_of(
    fields: Mapping[str, Value], text: str | None = None, format: Format | None = None
) -> Value:
    if text is None:
        text = "{" + ", ".join(f"{printable(k)}: {v.text}" for k, v in fields.items()) + "}"
    meaning = ",".join(f"{json.dumps(name)}:{fields[name].meaning}" for name in sorted(fields))
    data = {name: value.data for name, value in fields.items()}
    caveat = _first_caveat(fields.values())
    return Value(text, data, "{" + meaning + "}", format, caveat, fields=fields)


def value_of(data: Any) -> Value:
    """The value of a plain Python object."""
    if isinstance(data, Value):
        return data
    if isinstance(data, list | tuple):
        return list_of(map(value_of, data))
    if isinstance(data, Mapping):
        return table_of({str(name): value_of(item) for name, item in data.items()})
    if isinstance(data, date | time):
        return scalar(data.isoformat(), data, None)
    return scalar(printable(json.dumps(data, ensure_ascii=False)), data, None)


def _meaning(data: Any) -> str:
    if type(data) is int:
        return str(data)
    if isinstance(data, str):
        return encode_basestring_ascii(normalize("NFC", data))
    if isinstance(data, float) and math.isfinite(data):
        return str(int(data)) if data.is_integer() else repr(float(data))
    return json.dumps(data)


def _first_caveat(values: Iterable[Value]) -> str:
    return next((f"holds a value that {value.caveat}" for value in values if value.caveat), "")
