"""How a value is written in INI and .env files, for a Python program to read."""

import math
from collections.abc import Callable, Iterable

from configsync.formats.errors import Malformed
from configsync.formats.spelling import Unwritable, quote, spell_float
from configsync.formats.values import Format, Value


def spell_untyped(
    value: Value,
    format: Format,
    read: Callable[[str], Value],
    enclose: Callable[[str], Iterable[str]],
) -> str:
    """The first spelling that reads back as the value. `enclose` gives the ways to write text."""
    own = [value.spelling] if value.format is format else []
    text = value.data if isinstance(value.data, str) else _python(value)
    for spelling in [*own, *enclose(text)]:
        try:
            if read(spelling).same_as(value):
                return spelling
        except Malformed:
            continue
    raise Unwritable(f"{format} cannot hold its value")


def _python(value: Value) -> str:
    if value.is_list:
        return f"[{', '.join(map(_python, value.items))}]"
    if value.is_table:
        return "{" + ", ".join(f"{quote(k)}: {_python(v)}" for k, v in value.fields.items()) + "}"
    if isinstance(value.data, float) and math.isfinite(value.data):
        return spell_float(value.data)
    return quote(value.data) if isinstance(value.data, str) else repr(value.data)
