""".env files. Quotes only enclose there: `"4"` and `4` are one value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import regex

from configsync.formats.editor import Editor, span_of
from configsync.formats.errors import Malformed
from configsync.formats.keys import Place
from configsync.formats.literals import literal
from configsync.formats.spelling import Unwritable
from configsync.formats.splices import Splice
from configsync.formats.tree import Kind, Node, Style, scalar_node
from configsync.formats.untyped_spelling import spell_untyped
from configsync.formats.values import Format, Value, scalar

_GAP = regex.compile(r"(?:\s++|#[^\r\n]*+)*+")
_ASSIGNMENT = regex.compile(
    r"""(?:export[ \t]++)?(?P<name>[^\s=#"']++)[ \t]*+=
    (?:[ \t]*+(?P<value>"(?:[^"\\]++|\\.)*+"|'[^']*+'
      |(?:(?<==)\#|[^\s"'\#])\S*+(?:[ \t]++[^\s\#]\S*+)*+))?
    (?=[ \t]*+(?:[\r\n\#]|\Z))""",
    regex.X | regex.S,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_NEEDS_NO_QUOTES = regex.compile(r"[\w@%+=:,./-]*")


def read_env(text: str) -> Node:
    root = Node(Kind.TABLE, 0, 0, Style.BLOCK)
    while (gap := _GAP.match(text, root.end)) and gap.end() < len(text):
        found = _ASSIGNMENT.match(text, gap.end())
        if not found:
            raise Malformed("this is not a `KEY=value` line, or a quote is not closed", gap.end())
        written = found["value"] or ""
        root.end = found.end()
        node = scalar_node(root.end - len(written), root.end, _value(written))
        root.add(found["name"], found.start(), node)
    return root


def _value(written: str) -> Value:
    content = written[1:-1].replace("\r\n", "\n") if written[:1] in "\"'" else written
    if written.startswith('"'):
        content = regex.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), content)
    value = literal(content, Format.ENV)
    if value.is_string:
        return scalar(written, content, Format.ENV)
    return replace(value, text=written)


def _read(text: str) -> Value:
    members = read_env(f"k={text}").members
    if len(members) != 1 or members[0].node.scalar is None:
        raise Malformed("it is not one value")
    return members[0].node.scalar


def _enclose(text: str) -> Iterator[str]:
    """A shell may source this file, so text from another format must not run or expand."""
    if _NEEDS_NO_QUOTES.fullmatch(text):
        yield text
    if text.isprintable():
        yield f"'{text}'"
    if not regex.search(r"[$`]", text):
        escapes = {ord(plain): f"\\{letter}" for letter, plain in _ESCAPES.items()}
        yield f'"{text.translate(escapes)}"'


class EnvEditor(Editor):
    def can_replace(self, place: Place, value: Value) -> bool:
        return not value.fields

    def replace(self, place: Place, value: Value) -> list[Splice]:
        return [Splice(place.node.start, place.node.end, _spell(value))]

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        exports = regex.match(r"export\s", self.text[table.node.members[-1].start :])
        lines = _assignments("export " if exports else "", fields)
        return [self.lines_after(table.node.end, list(lines))]

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        return [self.without_lines(span_of(place.member)) for place in places]


def _assignments(prefix: str, fields: Mapping[str, Value]) -> Iterator[str]:
    for name, value in fields.items():
        if not regex.fullmatch(r"[\w.-]+", name):
            raise Unwritable("a .env file cannot hold such a name")
        if value.fields:
            yield from _assignments(f"{prefix}{name}.", value.fields)
        else:
            yield f"{prefix}{name}={_spell(value)}"


def _spell(value: Value) -> str:
    return spell_untyped(value, Format.ENV, _read, _enclose)
