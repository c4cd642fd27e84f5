"""JSON, as Python reads it: strict, but with NaN and Infinity."""

import json
from collections.abc import Iterator, Mapping, Sequence

import regex

from configsync.formats.editor import Editor, by_parent
from configsync.formats.errors import MAX_DEPTH, TOO_DEEP, Malformed
from configsync.formats.keys import Place
from configsync.formats.scalars import number
from configsync.formats.spelling import Speller, quote
from configsync.formats.splices import Splice
from configsync.formats.tree import Kind, Node, Style, scalar_node, value_at
from configsync.formats.values import Format, Value, scalar

_TOKEN = regex.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}]++')


def read_json(text: str) -> Node:
    if not text.strip():
        return Node(Kind.TABLE, 0, 0, Style.BLOCK)
    try:
        json.loads(text, parse_int=len)
    except json.JSONDecodeError as error:
        problem = regex.sub(r"(?: starting)? at$", "", error.msg)
        raise Malformed(problem[0].lower() + problem[1:], error.pos) from None
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    # The syntax is known to be good, so commas and colons can be skipped.
    tokens = _TOKEN.finditer(text)
    return _node(next(tokens), tokens, 0)


def _node(token: regex.Match[str], tokens: Iterator[regex.Match[str]], depth: int) -> Node:
    text = token.group()
    if depth > MAX_DEPTH:
        raise Malformed(TOO_DEEP, token.start())
    if text not in ("[", "{"):
        value = number(text, Format.JSON) or scalar(text, json.loads(text), Format.JSON)
        return scalar_node(*token.span(), value)
    node = Node(Kind.LIST if text == "[" else Kind.TABLE, *token.span())
    while (token := next(tokens)).group() not in ("]", "}"):
        if node.kind is Kind.LIST:
            node.append(token.start(), _node(token, tokens, depth + 1))
        else:
            name = json.loads(token.group())
            node.add(name, token.start(), _node(next(tokens), tokens, depth + 1))
    node.end = token.end()
    return node


SPELLER = Speller(
    Format.JSON,
    read=lambda text: value_at(read_json(text), text, Format.JSON),
    spell_name=quote,
    separator=": ",
    words={word: word for word in ("null", "NaN", "Infinity", "-Infinity")},
)


class JsonEditor(Editor):
    comment = r"//[^\r\n]*+|/\*(?s:.*?)\*/"
    speller = SPELLER

    def replace(self, place: Place, value: Value) -> list[Splice]:
        return [Splice(place.node.start, place.node.end, self.speller.spell(value))]

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        pairs = [self.speller.pair(name, value) for name, value in fields.items()]
        return self.insert_members(table.node, len(table.node.members), pairs)

    def insert(self, items: Place, index: int, values: Sequence[Value]) -> list[Splice]:
        return self.insert_members(items.node, index, list(map(self.speller.spell, values)))

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        groups = by_parent(places).items()
        return [s for parent, members in groups for s in self.remove_members(parent.node, members)]
