"""A value in a place that has no types: an INI file, a .env file, a flag, a form or a log."""

from dataclasses import replace

from configsync.formats.errors import Malformed
from configsync.formats.scalars import untyped
from configsync.formats.tree import Style, value_at
from configsync.formats.values import Format, Value, scalar
from configsync.formats.yaml_reading import read_yaml
from runs.text import printable

_BRACKETS = ("[]", "()", "{}")


def parse_value(text: str) -> Value:
    """Read `30`, `1e-4`, `None`, `"4"` or `[1, 2]` as a person means it. Other text is text."""
    return literal(printable(text.strip()), None)


def literal(text: str, format: Format | None) -> Value:
    ends = text[:1] + text[-1:]
    if len(text) > 1 and ends in ('""', "''") and (quoted := _flow(text, format)):
        caveat = "keeps its quotes under configparser" if format is Format.INI else ""
        return scalar(text, quoted.data, format, caveat=caveat)
    if ends in _BRACKETS and (ends != "()" or "," in text):
        collection = _flow(f"[{text[1:-1]}]" if ends == "()" else text, format)
        if collection:
            return replace(collection, text=text, format=format, also_string=text)
    return untyped(text, format)


def _flow(text: str, format: Format | None) -> Value | None:
    try:
        node = read_yaml(text, lambda plain: untyped(plain, format))
    except Malformed:
        return None
    if node.style is not Style.INLINE or node.end != len(text):
        return None
    return value_at(node, text, Format.YAML)
