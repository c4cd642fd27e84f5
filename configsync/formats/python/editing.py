"""Edits to a Python config, whose keys stand in brackets or in statements of their own."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from configsync.formats.editor import Editor, by_parent
from configsync.formats.errors import Malformed, Refused
from configsync.formats.keys import Place
from configsync.formats.python.expressions import ExpressionReader
from configsync.formats.python.names import undefined_names
from configsync.formats.python.nodes import PythonNode, python_node
from configsync.formats.python.source import Source
from configsync.formats.python.spelling import (
    WORDS,
    PythonSpeller,
    identifier,
    is_identifier,
    quoted_name,
)
from configsync.formats.spelling import Unwritable
from configsync.formats.splices import Span, Splice
from configsync.formats.tree import Kind, Member, Node, Style, value_at
from configsync.formats.values import Format, Value
from runs.text import first_few


def _read(text: str) -> Value:
    """Reads the text as an item of a list, where `1, 2` would be two values."""
    source = Source(f"[{text}]")
    match source.tree.body:
        case [ast.Expr(ast.List(elts=[item]))] if source.written(item) == text:
            node = ExpressionReader(source, Format.PYTHON).read(item)
            return value_at(node, source.text, Format.PYTHON)
    raise Malformed("it is not one value")


class PythonEditor(Editor):
    @cached_property
    def speller(self) -> PythonSpeller:
        prefers_calls = "dict(" in self.text
        return PythonSpeller(Format.PYTHON, _read, quoted_name, ": ", WORDS, prefers_calls)

    def apply(self, splices: Iterable[Splice]) -> str:
        # In `a = b = 1`, two keys have one value to replace.
        changes = list(splices)
        replacements = {each for each in changes if each.start < each.end}
        return super().apply([*replacements, *(c for c in changes if c.start == c.end)])

    def check(self, edited: str) -> None:
        if names := sorted(undefined_names(edited) - undefined_names(self.text)):
            raise Refused(
                f"After this edit the file would use {first_few(names, 5)} before defining it, "
                "which would crash the trainer. Push the whole file."
            )

    def can_replace(self, place: Place, value: Value) -> bool:
        node = python_node(place.node)
        return node.style is Style.INLINE and not any(map(_statements, node.members))

    def replace(self, place: Place, value: Value) -> list[Splice]:
        node = python_node(place.node)
        if node.is_statement:
            raise Unwritable("it stands for code, and not for a value. Push the whole file")
        return [Splice(node.start, node.end, self._spell_like(node, value))]

    def _spell_like(self, old: PythonNode, value: Value) -> str:
        """Most formats have no tuples, so a list from one of them stays what it was here."""
        if old.is_tuple and value.is_list and not value.tag:
            if not old.brackets and len(value.items) > 1:
                return self.speller.items(value, as_tuple=True)[1:-1]
            if value.format is not self.speller.format:
                return self.speller.items(value, as_tuple=True)
        if value.is_empty_table and old.kind is Kind.TABLE and old.brackets:
            return self.text[old.start : old.brackets[0] + 1] + self._closing(old)
        return self.speller.spell(value)

    def _closing(self, table: PythonNode) -> str:
        return self.text[table.brackets[1] - 1 : table.end] if table.brackets else ""

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        node = python_node(table.node)
        fits = not node.is_call or all(map(is_identifier, fields))
        has_statements = any(python_node(member.node).statements for member in node.members)
        if node.brackets and not (node.appending and (has_statements or not fits)):
            pair = self.speller.keyword if node.is_call else self.speller.pair
            pairs = [pair(name, value) for name, value in fields.items()]
            return self._insert(node, len(node.members), pairs)
        if node.appending is None:
            raise Unwritable("the file has no place to add it. Push the whole file")
        where = node.appending
        indent = self.before(where.after[0])
        indent = indent[: len(indent) - len(indent.lstrip())]
        lines = []
        for name, value in fields.items():
            if where.by_subscript or (where.owner and not is_identifier(name)):
                target = f"{where.owner}[{quoted_name(name)}]"
            else:
                target = ".".join(filter(None, [where.owner, identifier(name)]))
            lines.append(f"{indent}{target} = {self.speller.spell(value)}")
        return [self.lines_after(where.after[1], lines)]

    def insert(self, items: Place, index: int, values: Sequence[Value]) -> list[Splice]:
        return self._insert(python_node(items.node), index, list(map(self.speller.spell, values)))

    def _insert(self, node: PythonNode, index: int, items: Sequence[str]) -> list[Splice]:
        assert node.brackets is not None
        return self.insert_in_brackets(node.brackets, _items(node.members), index, items)

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        splices = []
        for parent, members in by_parent(places).items():
            splices += self._without_items(python_node(parent.node), members)
        for place in places:
            if any(inner.shares_statement for inner in _nodes(place.node)):
                raise _cannot_remove(place)
            for span in _statements(place.member):
                if not (self.starts_line(span[0]) and self.ends_line(span[1])):
                    raise _cannot_remove(place)
                splices.append(self.without_lines(span))
        return splices

    def _without_items(self, node: PythonNode, members: Sequence[Member]) -> list[Splice]:
        if not (doomed := set(_items(members))):
            return []
        spans = _items(node.members)
        # A tuple of one item needs its comma.
        is_single = node.is_tuple and len(spans) - len(doomed) == 1
        return self.remove_from_brackets(spans, doomed, keep_comma=is_single)


def _items(members: Iterable[Member]) -> list[Span]:
    return [item for member in members if (item := python_node(member.node).item)]


def _nodes(node: Node) -> Iterator[PythonNode]:
    yield python_node(node)
    for member in node.members:
        yield from _nodes(member.node)


def _statements(member: Member) -> list[Span]:
    """Every statement that gives a value to the member, or to a key inside it."""
    return [span for node in _nodes(member.node) for span in node.statements]


def _cannot_remove(place: Place) -> Refused:
    return Refused(
        f"{place.key} cannot be removed alone, since it is written together with other code. "
        "Push the whole file."
    )
