"""JSON5, which adds bare names, single quotes and more spellings of numbers."""

from collections.abc import Iterator

import regex

from configsync.formats.errors import MAX_DEPTH, TOO_DEEP, Malformed
from configsync.formats.json5.comments import COMMENT, TRAILING_COMMA
from configsync.formats.scalars import number
from configsync.formats.tree import Kind, Node, Style, Tree, scalar_node
from configsync.formats.values import Format, Value, scalar

_NAME = regex.compile(r"(?!\d)(?:[\p{ID_Continue}$]|\\u[0-9a-fA-F]{4})++")

_TOKEN = regex.compile(
    r"(?s)[\s\ufeff]*+(?:(?P<comment>//[^\r\n]*+|/\*.*?\*/)"
    r"""|(?P<token>"(?:[^"\\\r\n]++|\\(?:\r\n|.))*+"|'(?:[^'\\\r\n]++|\\(?:\r\n|.))*+'"""
    r"""|[^\s,:\[\]{}"'/]++|.|\Z))"""
)
_NUMBER = regex.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
)
_ESCAPE = regex.compile(r"(?s)(?:\\u[0-9a-fA-F]{4})++|\\x[0-9a-fA-F]{2}|\\(?:\r\n|0?[0-9]|.)")
_ESCAPED = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True)) | dict.fromkeys(
    ("\n", "\r", "\r\n", "\u2028", "\u2029"), ""
)
_WORDS = {"true": True, "false": False, "null": None} | {
    sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("NaN", "Infinity")
}


def read_json5(text: str) -> Tree:
    reader = _Reader(text)
    if not reader.token:
        return Tree(Node(Kind.TABLE, 0, 0, Style.BLOCK))
    root = reader.value(0)
    if reader.token:
        raise Malformed("there is more text after the last bracket", reader.start)
    return Tree(root, beyond_json=reader.beyond_json)


class _Reader:
    def __init__(self, text: str) -> None:
        self._matches: Iterator[regex.Match[str]] = _TOKEN.finditer(text)
        self.beyond_json: dict[str, int] = {}
        # The token that is next to be read. It is empty at the end of the text.
        self.token, self.start = "", 0
        self.advance()

    def advance(self) -> None:
        for found in self._matches:
            if not found["comment"]:
                self.token, self.start = found["token"], found.start("token")
                return
            self.beyond_json.setdefault(COMMENT, found.start("comment"))

    def value(self, depth: int) -> Node:
        token, start = self.token, self.start
        if depth > MAX_DEPTH:
            raise Malformed(TOO_DEEP, start)
        if token not in ("[", "{"):
            node = scalar_node(start, start + len(token), _scalar(token, start))
            self.advance()
            return node
        node = Node(Kind.LIST if token == "[" else Kind.TABLE, start, start)
        closer = "]" if token == "[" else "}"
        self.advance()
        while self.token != closer:
            self.member(node, depth)
            if self.token != closer:
                comma = self.start
                self.expect(",", f"a comma or {closer} is missing")
                if self.token == closer:
                    self.beyond_json.setdefault(TRAILING_COMMA, comma)
        node.end = self.start + 1
        self.advance()
        return node

    def member(self, node: Node, depth: int) -> None:
        token, start = self.token, self.start
        if node.kind is Kind.LIST:
            node.append(start, self.value(depth + 1))
            return
        if not (_is_string(token) or _NAME.fullmatch(token)):
            raise Malformed("a key's name is missing, or its quote is not closed", start)
        name = _unescaped(token[1:-1] if _is_string(token) else token, start)
        self.advance()
        self.expect(":", "a colon is missing")
        node.add(name, start, self.value(depth + 1))

    def expect(self, token: str, problem: str) -> None:
        if self.token != token:
            raise Malformed(problem, self.start)
        self.advance()


def _is_string(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'"


def _scalar(token: str, start: int) -> Value:
    if _is_string(token):
        return scalar(token, _unescaped(token[1:-1], start), Format.JSON5)
    if token in _WORDS:
        return scalar(token, _WORDS[token], Format.JSON5)
    if _NUMBER.fullmatch(token) and (value := number(token.replace("X", "x"), Format.JSON5)):
        return scalar(token, value.data, Format.JSON5) if value.is_number else value
    raise Malformed("a value is missing, or its quote or comment is not closed", start)


def _unescaped(text: str, start: int) -> str:
    def character(found: regex.Match[str]) -> str:
        escape = found[0][1:]
        if escape[0] in "ux" and escape[1:]:
            # Two `\u` escapes in a row may be the halves of one character.
            units = bytes.fromhex(found[0].replace("\\u", "").replace("\\x", "00"))
            return units.decode("utf-16-be", "surrogatepass")
        if escape not in _ESCAPED and (escape in "ux" or escape.isdecimal()):
            raise Malformed("a string has an escape that JSON5 does not know", start)
        return _ESCAPED.get(escape, escape)

    return _ESCAPE.sub(character, text)
