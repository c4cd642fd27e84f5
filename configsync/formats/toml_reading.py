"""Reads TOML. tomllib checks the syntax and gives the values, and the scanner locates them."""

import tomllib
from typing import Any

import regex

from configsync.formats.errors import MAX_DEPTH, TOO_DEEP, Malformed
from configsync.formats.scalars import number
from configsync.formats.tree import Kind, Node, Style, scalar_node
from configsync.formats.values import Format, scalar

_NAME = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"|'[^'\n]*+')"""
_KEY_PART = regex.compile(rf"[ \t]*+({_NAME})[ \t]*+([.=\]])")
# tomllib takes quadratic time over the parts of one key.
_ENDLESS_KEY = regex.compile(
    rf"(?:^\[*+|[{{,])(?:[ \t]*+{_NAME}[ \t]*+\.){{{MAX_DEPTH + 1}}}", regex.M
)
_GAP = regex.compile(r"(?:[\s,]++|#[^\n]*+)*+")
_SCALAR = regex.compile(
    r'''"""(?:[^"\\]++|\\.|"(?!""))*+"{3,5}|"(?:[^"\\]++|\\.)*+"'''
    r"""|'''.*?'{3,5}|'[^']*+'|\d{4}-\d\d-\d\d \d[^\s,\]}#]*+|[^\s,\]}#]++""",
    regex.S,
)
_WHERE = regex.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", regex.S)


def load_toml(text: str) -> dict[str, Any]:
    if found := _ENDLESS_KEY.search(text):
        raise Malformed(TOO_DEEP, found.start())
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise _malformed(str(error), text) from None
    except RecursionError:
        raise Malformed(TOO_DEEP) from None
    except ValueError:
        raise Malformed("a number has too many digits") from None


def read_toml(text: str) -> Node:
    load_toml(text)
    return _Scanner(text).document()


def _malformed(message: str, text: str) -> Malformed:
    found = _WHERE.fullmatch(message)
    problem = found[1] if found else "bad syntax"
    # These quote a key or a character from the file.
    problem = regex.sub(r" \(.*\)|(?<=character) .*|(?<=table key) .*", "", problem)
    problem = problem.replace("Cannot declare twice", "a table is declared twice")
    problem = problem.replace("Cannot overwrite a value", "a key is given twice")
    offset = len(text)
    if found and found[2]:
        lines = text.split("\n")[: int(found[2]) - 1]
        offset = sum(len(line) + 1 for line in lines) + int(found[3]) - 1
    return Malformed(problem[0].lower() + problem[1:], offset)


class _Scanner:
    """Walks text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def document(self) -> Node:
        root = section = Node(Kind.TABLE, 0, 0, Style.BLOCK)
        depth = 0
        while self.skip_gap():
            if self.text[self.position] == "[":
                section, depth = self.header(root)
            else:
                self.pair(section, depth)
        return root

    def skip_gap(self) -> str:
        """Move to the next character that matters, and return it."""
        self.take(_GAP)
        return self.text[self.position : self.position + 1]

    def take(self, pattern: regex.Pattern[str]) -> regex.Match[str]:
        found = pattern.match(self.text, self.position)
        if not found:
            raise Malformed("this syntax is not supported", self.position)
        self.position = found.end()
        return found

    def names(self) -> list[str]:
        names = []
        while True:
            name, after = self.take(_KEY_PART).groups()
            names.append(tomllib.loads(f"v={name}")["v"] if name[0] in "\"'" else name)
            if after != ".":
                return names

    def header(self, root: Node) -> tuple[Node, int]:
        start = self.position
        is_item = self.text.startswith("[[", start)
        self.position += 1 + is_item
        *outer, last = self.names()
        self.position += is_item
        table = root
        for name in outer:
            table = _table(table, name, start, Style.IMPLIED)
        if is_item:
            if last not in table.by_name:
                table.add(last, start, Node(Kind.LIST, start, start, Style.BLOCK))
            section = table.by_name[last].node.append(start, Node(Kind.TABLE, 0, 0)).node
        else:
            section = _table(table, last, start, Style.BLOCK)
        section.style, section.start, section.end = Style.BLOCK, start, self.position
        return section, len(outer) + 1

    def pair(self, table: Node, depth: int) -> None:
        start = self.position
        *outer, last = self.names()
        holders = [table]
        for name in outer:
            holders.append(_table(holders[-1], name, start, Style.DOTTED))
        self.skip_gap()
        holders[-1].add(last, start, self.value(depth + len(holders)))
        for holder in holders:
            holder.end = self.position

    def value(self, depth: int) -> Node:
        start = self.position
        if depth > MAX_DEPTH:
            raise Malformed(TOO_DEEP, start)
        if self.text[start] not in "[{":
            text = self.take(_SCALAR).group()
            value = number(text, Format.TOML) or scalar(
                text, tomllib.loads(f"v={text}")["v"], Format.TOML
            )
            return scalar_node(start, self.position, value)
        node = Node(Kind.LIST if self.text[start] == "[" else Kind.TABLE, start, start)
        self.position += 1
        while self.skip_gap() not in "]}":
            if node.kind is Kind.LIST:
                node.append(self.position, self.value(depth + 1))
            else:
                self.pair(node, depth)
        self.position = node.end = self.position + 1
        return node


def _table(parent: Node, name: str, start: int, style: Style) -> Node:
    """The named table, made if new. For a list of tables, its latest."""
    if name not in parent.by_name:
        parent.add(name, start, Node(Kind.TABLE, start, start, style))
    node = parent.by_name[name].node
    return node.members[-1].node if node.kind is Kind.LIST else node
