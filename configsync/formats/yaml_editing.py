"""Edits to YAML text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from configsync.formats.editor import Editor, by_parent, span_of
from configsync.formats.errors import Malformed, Refused
from configsync.formats.keys import Place
from configsync.formats.scalars import yaml_plain
from configsync.formats.spelling import Speller, quote
from configsync.formats.splices import Splice
from configsync.formats.tree import TAG_KEY, Kind, Member, Node, Style, value_at
from configsync.formats.values import Format, Value, list_of, value_of
from configsync.formats.yaml_reading import read_yaml

# Wherever such text stands, it is one plain scalar.
_ONE_WORD = re.compile(r"-?\w[\w.+-]*", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w/$][\w./$@+-]*")


def _read_between(before: str, after: str, text: str) -> Value:
    if _ONE_WORD.fullmatch(text):
        return yaml_plain(text)
    source = before + text + after
    members = read_yaml(source).members
    if len(members) != 1 or members[0].node.anchor or members[0].node.end != len(before + text):
        raise Malformed("it is not one value")
    return value_at(members[0].node, source, Format.YAML)


def _spell_name(name: str) -> str:
    """A name such as `10` stays a number, as it most likely is where it comes from."""
    value = yaml_plain(name)
    is_plain = value.is_string or (value.is_number and not value.caveat)
    return name if _PLAIN_NAME.fullmatch(name) and is_plain else quote(name)


IN_BRACKETS = Speller(
    Format.YAML,
    read=lambda text: _read_between("{k: ", "}", text),
    spell_name=_spell_name,
    separator=": ",
    words={"null": "null", "NaN": ".nan", "Infinity": ".inf", "-Infinity": "-.inf"},
)
# Outside brackets more text can go unquoted, such as `${a.b}` and `x, y`.
_IN_BLOCK = replace(IN_BRACKETS, read=lambda text: _read_between("k: ", "", text))


def block_lines(value: Value) -> list[str]:
    """A table or a list of tables as indented lines; none for a value that goes on one line."""
    lines = []
    for name, field in value.fields.items():
        nested = block_lines(field)
        head = f"{IN_BRACKETS.name(name)}:"
        lines += [head, *(f"  {line}" for line in nested)] if nested else [f"{head} {_one(field)}"]
    if not value.tag and value.items and all(item.fields for item in value.items):
        lines += [line for item in value.items for line in _item_lines(item)]
    return lines


def _item_lines(item: Value) -> list[str]:
    first, *rest = block_lines(item) or [_one(item)]
    return [f"- {first}", *(f"  {line}" for line in rest)]


def _one(value: Value) -> str:
    return (IN_BRACKETS if value.is_list or value.is_table else _IN_BLOCK).spell(value)


class YamlEditor(Editor):
    def replace(self, place: Place, value: Value) -> list[Splice]:
        member, node = place.member, place.node
        if member.name == TAG_KEY:
            return [Splice(node.start, node.end, str(value.data))]
        marks = f"&{node.anchor} " if node.anchor else ""
        if node.is_tuple and value.is_list and not value.tag:
            marks += "!!python/tuple "
        holder = place.parent.node if place.parent else node
        in_block = holder.style is Style.BLOCK
        if in_block and holder.kind is Kind.TABLE and not holder.pairs and block_lines(value):
            indent = self.indent(member.start) + "  "
            return [
                Splice(member.value_start, node.end, f" {marks}".rstrip()),
                self.lines_after(node.end, [indent + line for line in block_lines(value)]),
            ]
        text = marks + (_one(value) if in_block and not holder.pairs else IN_BRACKETS.spell(value))
        if node.style is Style.BLOCK:
            return [Splice(member.value_start, node.end, f" {text}")]
        if node.start == node.end and self.text[node.start - 1] != " ":
            text = f" {text}"
        return [Splice(node.start, node.end, text)]

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        node = table.node
        if node.pairs:
            pairs = [list_of([value_of(name), value]) for name, value in fields.items()]
            return self._insert(node.pairs, len(node.pairs.members), pairs)
        if node.style is Style.INLINE:
            texts = [IN_BRACKETS.pair(name, value) for name, value in fields.items()]
            return self.insert_members(node, len(node.members), texts)
        indent = self.indent(node.members[0].start)
        lines = block_lines(Value("", {}, "", fields=fields))
        return [self.lines_after(node.end, [indent + line for line in lines])]

    def insert(self, items: Place, index: int, values: Sequence[Value]) -> list[Splice]:
        return self._insert(items.node, index, values)

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        splices = []
        for parent, members in by_parent(places).items():
            node = parent.node
            if any(member.name == TAG_KEY for member in members):
                raise Refused(f"The tag of {parent.key} cannot be removed by itself.")
            if node.pairs:
                starts = {member.start for member in members}
                node = node.pairs
                members = [pair for pair in node.members if pair.start in starts]
            if node.style is Style.INLINE:
                splices += self.remove_members(node, members)
            else:
                splices += map(self._without, members)
        return splices

    def _insert(self, items: Node, index: int, values: Sequence[Value]) -> list[Splice]:
        if items.style is Style.INLINE:
            return self.insert_members(items, index, list(map(IN_BRACKETS.spell, values)))
        indent = self.indent(items.members[0].start)
        lines = [line for value in values for line in _item_lines(value)]
        if index == 0:
            start = items.members[0].start
            return [Splice(start, start, "".join(line + self.newline + indent for line in lines))]
        end = items.members[index - 1].node.end
        return [self.lines_after(end, [indent + line for line in lines])]

    def _without(self, member: Member) -> Splice:
        if self.starts_line(member.start):
            return self.without_lines(span_of(member))
        # It shares its line with the dash of the list item that holds it, which must stay.
        before = self.before(member.start)
        start = member.start - len(before) + len(before.rstrip())
        return Splice(start, self.next_line(member.node.end), self.newline)
