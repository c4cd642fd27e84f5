"""A parsed config file."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from functools import cached_property

from configsync.formats.errors import MAX_BYTES, InvalidConfig, Malformed
from configsync.formats.keys import Place, children
from configsync.formats.registry import FORMATS
from configsync.formats.stray_bytes import STRAY_BYTE
from configsync.formats.tree import Kind, Member, Style, Tree, value_at
from configsync.formats.values import Format, Value
from runs.config_names import EXTENSIONS, format_of
from runs.errors import TailboardError

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    # UTF-32 comes first, since its little-endian mark begins with UTF-16's.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LINE_END = re.compile(r"\r\n|\r|\n")


def check_filename(filename: str) -> Format:
    """The format that the name gives."""
    if found := format_of(filename):
        return found
    raise TailboardError(
        f"The format of {filename} is unknown: a config's name ends in {', '.join(EXTENSIONS)}."
    )


class Document:
    """Never changed once made. Positions count characters of `text`, which has no BOM."""

    def __init__(self, data: bytes, filename: str, *, allow_comments: bool = False) -> None:
        """`allow_comments` lets a `.json` file have comments and trailing commas."""
        self.data = data
        self.filename = filename
        self.format = check_filename(filename)
        self.text, self.encoding, self._mark = decode(data, filename)
        self.values: dict[str, Value] = {}
        self.leaves: dict[str, Place] = {}
        self.branches: dict[str, Place] = {}
        # Each duplicate key that is overridden, with the member that overrides it.
        self.duplicates: list[tuple[Place, Member]] = []
        try:
            read = FORMATS[self.format].read(self.text)
            tree = read if isinstance(read, Tree) else Tree(read)
            self.root = Place("", (), Member("", 0, tree.root), None)
            self._index()
        except Malformed as error:
            raise self.invalid(error.problem, error.offset) from None
        self.other_code, self.beyond_json = tree.other_code, tree.beyond_json
        if not allow_comments:
            self.refuse_comments()

    def __repr__(self) -> str:
        return f"<Document {self.filename}>"

    @property
    def is_empty(self) -> bool:
        return not self.root.node.by_name and self.root.node.style is not Style.INLINE

    @property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first.group() if first else "\n"

    @cached_property
    def stray_byte_lines(self) -> list[int]:
        """The numbers of the lines that hold bytes which are not UTF-8."""
        return sorted({self.line_at(found.start()) for found in STRAY_BYTE.finditer(self.text)})

    def refuse_comments(self, reason: str = "") -> None:
        """A JSON loader fails on a comment or a trailing comma. `reason` ends the message."""
        if self.format is Format.JSON and self.beyond_json:
            what, offset = min(self.beyond_json.items(), key=lambda found: found[1])
            raise self.invalid(f"it has {what}, which JSON does not allow{reason}", offset)

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def encode(self, text: str) -> bytes:
        return self._mark + text.encode(self.encoding, _errors(self.encoding))

    def invalid(self, problem: str, offset: int | None) -> InvalidConfig:
        if offset is None:
            return InvalidConfig(self.filename, problem)
        line = self.line_at(offset)
        return InvalidConfig(self.filename, problem, line, offset - self._line_starts[line - 1] + 1)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in _LINE_END.finditer(self.text))]

    def _index(self) -> None:
        if self.root.node.kind is not Kind.TABLE:
            raise Malformed("it holds a list or one value, not keys with values", 0)
        leaves: list[Place] = []
        self._walk(self.root, leaves)
        self.leaves = {place.key: place for place in leaves}
        if len(self.leaves) < len(leaves):
            self.leaves = _with_distinct_keys(leaves)
        self.values = {
            key: place.member.node.scalar or value_at(place.node, self.text, self.format)
            for key, place in self.leaves.items()
        }

    def _walk(self, branch: Place, leaves: list[Place]) -> None:
        self.branches.setdefault(branch.key, branch)
        if not branch.borrowed:
            node = branch.node
            for member in node.members:
                last = node.by_name.get(member.name, member)
                if last is not member:
                    self.duplicates.append((branch.child(member), last))
        is_ini = self.format is Format.INI
        for place in children(branch):
            if place.member.node.scalar:
                leaves.append(place)
            elif is_ini and place.node.kind is Kind.TABLE:
                # A section nests by its dots, and is no value even when empty.
                self._walk(branch.child(place.member, *place.member.name.split(".")), leaves)
            elif place.is_leaf:
                leaves.append(place)
            else:
                self._walk(place, leaves)


def _with_distinct_keys(leaves: list[Place]) -> dict[str, Place]:
    counts, by_key = Counter(place.key for place in leaves), {}
    for place in leaves:
        if counts[place.key] > 1:
            place.key = place.quoted_key()
        if place.key in by_key:
            raise Malformed("two different keys have one dotted path", place.member.start)
        by_key[place.key] = place
    return by_key


def parse(data: bytes, filename: str, *, allow_comments: bool = False) -> Document:
    document = Document(data, filename, allow_comments=allow_comments)
    if document.is_empty:
        raise InvalidConfig(filename, "it is empty, or holds only comments")
    return document


def decode(data: bytes, filename: str) -> tuple[str, str, bytes]:
    """The text, its encoding, and the byte-order mark before it."""
    if len(data) > MAX_BYTES:
        raise InvalidConfig(filename, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    try:
        text = data[len(mark) :].decode(encoding, _errors(encoding))
    except UnicodeDecodeError:
        problem = f"it is not the {encoding.upper()} text that its byte-order mark says"
        raise InvalidConfig(filename, problem) from None
    if "\0" in text:
        raise InvalidConfig(filename, "it holds NUL bytes, so it is binary or half written")
    return text, encoding, mark


def _errors(encoding: str) -> str:
    """Only UTF-8 can carry a stray byte and still be read after it."""
    return "surrogateescape" if encoding == "utf-8" else "strict"
