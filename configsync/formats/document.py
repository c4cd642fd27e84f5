"""A parsed config file."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import PurePath

from configsync.formats.env import read_env
from configsync.formats.errors import MAX_BYTES, InvalidConfig, Malformed
from configsync.formats.ini import read_ini
from configsync.formats.json_format import read_json
from configsync.formats.keys import Place, children
from configsync.formats.toml_reading import read_toml
from configsync.formats.tree import Kind, Member, Node, Style, value_at
from configsync.formats.values import Format, Value
from configsync.formats.yaml_reading import read_yaml
from runs.errors import TailboardError

_EXTENSIONS = {
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".toml": Format.TOML,
    ".json": Format.JSON,
    ".ini": Format.INI,
    ".cfg": Format.INI,
    ".conf": Format.INI,
    ".env": Format.ENV,
}
_READERS: dict[Format, Callable[[str], Node]] = {
    Format.YAML: read_yaml,
    Format.TOML: read_toml,
    Format.JSON: read_json,
    Format.INI: read_ini,
    Format.ENV: read_env,
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LINE_END = re.compile(r"\r\n|\r|\n")


def check_filename(filename: str) -> Format:
    """The format that the name gives."""
    name = PurePath(filename).name.lower()
    extension = name[name.rfind(".") :]
    if extension in _EXTENSIONS:
        return _EXTENSIONS[extension]
    if name.startswith(".env."):
        return Format.ENV
    raise TailboardError(
        f"The format of {filename} is unknown: a config's name ends in {', '.join(_EXTENSIONS)}."
    )


class Document:
    """Never changed once made. Positions count characters of `text`, which has no BOM."""

    def __init__(self, data: bytes, filename: str) -> None:
        self.data = data
        self.filename = filename
        self.format = check_filename(filename)
        self.text, self.encoding, self._mark = decode(data, filename)
        self.values: dict[str, Value] = {}
        self.leaves: dict[str, Place] = {}
        self.branches: dict[str, Place] = {}
        # Each duplicate that does not count, with the member that does.
        self.duplicates: list[tuple[Place, Member]] = []
        try:
            self.root = Place("", (), Member("", 0, _READERS[self.format](self.text)), None)
            self._index()
        except Malformed as error:
            raise self.invalid(error.problem, error.offset) from None

    def __repr__(self) -> str:
        return f"<Document {self.filename}>"

    @property
    def is_empty(self) -> bool:
        return not self.root.node.by_name and self.root.node.style is not Style.INLINE

    @property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first.group() if first else "\n"

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def encode(self, text: str) -> bytes:
        return self._mark + text.encode(self.encoding)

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
        counts = Counter(place.key for place in leaves)
        for place in leaves:
            if counts[place.key] > 1:
                place.key = place.quoted_key()
            if place.key in self.leaves:
                raise Malformed("two different keys have one dotted path", place.member.start)
            self.leaves[place.key] = place
            self.values[place.key] = value_at(place.node, self.text, self.format)

    def _walk(self, branch: Place, leaves: list[Place]) -> None:
        self.branches.setdefault(branch.key, branch)
        if not branch.borrowed:
            for member in branch.node.members:
                last = branch.node.by_name.get(member.name, member)
                if last is not member:
                    self.duplicates.append((branch.child(member), last))
        for place in children(branch):
            if self.format is Format.INI and place.node.kind is Kind.TABLE:
                # A section nests by its dots, and is no value even when empty.
                self._walk(branch.child(place.member, *place.member.name.split(".")), leaves)
            elif place.is_leaf:
                leaves.append(place)
            else:
                self._walk(place, leaves)


def parse(data: bytes, filename: str) -> Document:
    document = Document(data, filename)
    if document.is_empty:
        raise InvalidConfig(filename, "it is empty, or holds only comments")
    return document


def decode(data: bytes, filename: str) -> tuple[str, str, bytes]:
    """The text, its encoding, and the byte-order mark before it."""
    if len(data) > MAX_BYTES:
        raise InvalidConfig(filename, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    for encoding in (_MARKS[mark],) if mark else ("utf-8", "cp1252"):
        try:
            text = data[len(mark) :].decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            raise InvalidConfig(filename, "it holds NUL bytes, so it is binary or half written")
        return text, encoding, mark
    raise InvalidConfig(filename, "it is not UTF-8 text")
