"""Edits to TOML text, where one table's lines can be spread over the file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from configsync.formats.editor import Editor, span_of
from configsync.formats.errors import Malformed
from configsync.formats.keys import Path, Place, children
from configsync.formats.spelling import Speller, quote
from configsync.formats.splices import Span, Splice
from configsync.formats.toml_reading import read_toml
from configsync.formats.tree import Kind, Member, Node, Style, value_at
from configsync.formats.values import Format, Value

_BARE_NAME = re.compile(r"[A-Za-z0-9_-]+")


def _read(text: str) -> Value:
    source = f"v = {text}"
    node = read_toml(source).members[0].node
    if node.end != len(source):
        raise Malformed("it is not one value")
    return value_at(node, source, Format.TOML)


_SPELLER = Speller(
    Format.TOML,
    read=_read,
    spell_name=lambda name: name if _BARE_NAME.fullmatch(name) else quote(name),
    separator=" = ",
    words={"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"},
)


class TomlEditor(Editor):
    def can_replace(self, place: Place, value: Value) -> bool:
        node = place.node
        is_section = node.style is Style.BLOCK and node.kind is Kind.TABLE
        return node.style in (Style.INLINE, Style.DOTTED) or (is_section and value.is_empty_table)

    def replace(self, place: Place, value: Value) -> list[Splice]:
        node = place.node
        if node.style is Style.INLINE:
            return [Splice(node.start, node.end, _SPELLER.spell(value))]
        if node.style is Style.BLOCK:
            return self.remove(list(children(place)))
        *others, last = sorted(_statements(place.member))
        pair = f"{_dotted(place.path[len(_host(place).path) :])} = {_SPELLER.spell(value)}"
        return [*self._without({_host(place).node: set(others)}), Splice(*last, pair)]

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        host = _host(table)
        prefix = "".join(f"{_SPELLER.name(str(name))}." for name in table.path[len(host.path) :])
        node = table.node
        if host.node.style is Style.INLINE:
            pairs = [prefix + _SPELLER.pair(name, value) for name, value in fields.items()]
            spans = _contents(host.node)
            return self.insert_in_brackets(
                (host.node.start, host.node.end), spans, len(spans), pairs
            )
        if node.style is Style.DOTTED:
            pairs = [prefix + _SPELLER.pair(name, value) for name, value in fields.items()]
            return [self.lines_after(node.end, pairs)]
        pairs, sections = _body(table.path, fields)
        splices = []
        if pairs and node.style is Style.IMPLIED:
            sections = ["", f"[{_dotted(table.path)}]", *pairs, *sections]
        elif pairs and node.end == 0:
            splices.append(Splice(0, 0, "".join(pair + self.newline for pair in pairs)))
        elif pairs:
            splices.append(self.lines_after(node.end, pairs))
        return [*splices, self.lines_after(_last_end(node), sections)]

    def insert(self, items: Place, index: int, values: Sequence[Value]) -> list[Splice]:
        if items.node.style is Style.INLINE:
            return self.insert_members(items.node, index, list(map(_SPELLER.spell, values)))
        lines = [line for value in values for line in _section(items.path, value, "[[{}]]")]
        return [self.lines_after(_last_end(items.node), lines)]

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        by_host: dict[Node, set[Span]] = defaultdict(set)
        for place in places:
            by_host[_host(place.parent or place).node].update(_statements(place.member))
        return self._without(by_host)

    def _without(self, statements: Mapping[Node, set[Span]]) -> list[Splice]:
        splices: list[Splice] = []
        for host, doomed in statements.items():
            if host.style is Style.INLINE:
                splices += self.remove_from_brackets(_contents(host), doomed)
            else:
                splices += map(self.without_lines, doomed)
        return splices


def _host(table: Place) -> Place:
    """The section or the brackets in which this table's keys are written."""
    while table.node.style is Style.DOTTED and table.parent:
        table = table.parent
    return table


def _statements(member: Member) -> Iterator[Span]:
    """Every header and every `key = value` that makes up a member."""
    node = member.node
    if node.style is Style.INLINE:
        yield span_of(member)
        return
    if node.style is Style.BLOCK and node.kind is Kind.TABLE:
        yield node.start, node.start
    for inner in node.members:
        yield from _statements(inner)


def _contents(brackets: Node) -> list[Span]:
    return sorted(span for member in brackets.members for span in _statements(member))


def _last_end(node: Node) -> int:
    return max([node.end, *(_last_end(member.node) for member in node.members)])


def _dotted(path: Path) -> str:
    return ".".join(_SPELLER.name(part) for part in path if isinstance(part, str))


def _body(path: Path, fields: Mapping[str, Value]) -> tuple[list[str], list[str]]:
    """The lines that go in a table's own section, and those of the sections under it."""
    pairs, sections = [], []
    for name, value in fields.items():
        if value.is_table:
            sections += _section((*path, name), value, "[{}]")
        elif value.items and not value.tag and all(item.is_table for item in value.items):
            for item in value.items:
                sections += _section((*path, name), item, "[[{}]]")
        else:
            pairs.append(_SPELLER.pair(name, value))
    return pairs, sections


def _section(path: Path, table: Value, header: str) -> list[str]:
    pairs, sections = _body(path, table.fields)
    if sections and not pairs and header == "[{}]":
        return sections
    return ["", header.format(_dotted(path)), *pairs, *sections]
