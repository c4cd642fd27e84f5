"""Edits to a gin file. Inside a value they are the same as in Python."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import regex

from configsync.formats.errors import Malformed
from configsync.formats.gin.reading import SELECTOR, GinRoot, read_value
from configsync.formats.keys import Place
from configsync.formats.python.editing import PythonEditor
from configsync.formats.python.nodes import python_node
from configsync.formats.python.spelling import WORDS, PythonSpeller, quoted_name, refuse_code
from configsync.formats.spelling import Unwritable
from configsync.formats.splices import Splice
from configsync.formats.tree import value_at
from configsync.formats.values import Format, Value


def _read(text: str) -> Value:
    node, _ = read_value(text, 0)
    if (node.start, node.end) != (0, len(text)):
        raise Malformed("it is not one value")
    return value_at(node, text, Format.GIN)


class GinEditor(PythonEditor):
    @cached_property
    def speller(self) -> PythonSpeller:
        return PythonSpeller(Format.GIN, _read, quoted_name, ": ", WORDS)

    def check(self, edited: str) -> None:
        """A macro or a reference may be defined in any other file, so nothing is known of them."""

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        if table.parent:
            return super().add(table, fields)
        return [self.lines_after(table.node.end, list(self._bindings("", fields)))]

    def _bindings(self, prefix: str, fields: Mapping[str, Value]) -> Iterator[str]:
        for name, value in fields.items():
            if not regex.fullmatch(SELECTOR, refuse_code(name)):
                raise Unwritable("gin cannot hold such a name")
            # Other formats nest a binding's name, where gin writes dots.
            if value.fields and "." not in name and value.format is not Format.GIN:
                yield from self._bindings(f"{prefix}{name}.", value.fields)
            else:
                yield f"{prefix}{name} = {self.speller.spell(value)}"

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        """A block goes with its last binding."""
        splices = super().remove(places)
        root = [places[0], *places[0].ancestors()][-1].node if places else None
        if isinstance(root, GinRoot):
            doomed = {span for place in places for span in python_node(place.node).statements}
            emptied = (line for line, bindings in root.blocks.items() if doomed >= set(bindings))
            splices += map(self.without_lines, emptied)
        return splices
