"""Edits to a JSON5 file, which may keep JSON5's own spellings."""

from dataclasses import replace

from configsync.formats.errors import Malformed
from configsync.formats.json5.reading import read_json5
from configsync.formats.json_format import SPELLER, JsonEditor
from configsync.formats.tree import value_at
from configsync.formats.values import Format, Value


def _read(text: str) -> Value:
    node = read_json5(text).root
    if (node.start, node.end) != (0, len(text)):
        raise Malformed("it is not one value")
    return value_at(node, text, Format.JSON5)


class Json5Editor(JsonEditor):
    speller = replace(SPELLER, format=Format.JSON5, read=_read)
