"""The shape of a file, with the position of each part in its text. Every reader builds one."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from configsync.formats.values import Format, Value, list_of, table_of

# A YAML tag on a table is compared as one more key of that table.
TAG_KEY = "!tag"

_TUPLE_CAVEAT = "is a tuple to Python's full loader, and refused by safe ones"


class Kind(Enum):
    SCALAR = auto()
    LIST = auto()
    TABLE = auto()


class Style(Enum):
    INLINE = auto()  # a scalar, or a collection in brackets
    BLOCK = auto()  # by indentation, or under a [header]
    IMPLIED = auto()  # TOML: only named in the header of a deeper table
    DOTTED = auto()  # TOML: only named in dotted keys


# Looking up an enum's member is slow, and most of a large file is scalars.
_SCALAR, _INLINE = Kind.SCALAR, Style.INLINE


@dataclass(slots=True, eq=False, repr=False)
class Node:
    kind: Kind
    # For a table under a header, from the header to the end of its last own line.
    start: int
    end: int
    style: Style = Style.INLINE
    scalar: Value | None = None
    # As written, duplicates included. A list's members are named by position.
    members: list["Member"] = field(default_factory=list)
    # The members in effect: the last of each name, and those that are merged in.
    by_name: dict[str, "Member"] = field(default_factory=dict)
    # The rest is for YAML.
    anchor: str = ""
    tag: str = ""
    is_tuple: bool = False
    alias_of: "Node | None" = None
    # The list of [key, value] pairs in which an OrderedDict is dumped.
    pairs: "Node | None" = None

    def add(self, name: str, start: int, node: "Node", value_start: int = 0) -> "Member":
        member = Member(name, start, node, value_start)
        self.members.append(member)
        self.by_name[name] = member
        return member

    def append(self, start: int, node: "Node") -> "Member":
        return self.add(str(len(self.members)), start, node, start + 1)

    @property
    def merges(self) -> bool:
        return any(member.merged for member in self.by_name.values())

    @property
    def resolved(self) -> "Node":
        return self.alias_of or self


@dataclass(slots=True, eq=False, repr=False)
class Member:
    name: str
    start: int
    node: Node
    # YAML: just after its colon or dash.
    value_start: int = 0
    # YAML: it comes from another table, through `<<`.
    merged: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Tree:
    """A file's tree, and what its reader found beside the keys."""

    root: Node
    # In Python and gin, each statement that gives no key a value: its position, and its code.
    other_code: list[tuple[int, str]] = field(default_factory=list)
    # In JSON, the position of the first comment and of the first trailing comma, by those words.
    beyond_json: dict[str, int] = field(default_factory=dict)


def scalar_node(start: int, end: int, value: Value) -> Node:
    return Node(_SCALAR, start, end, _INLINE, value, [], {})


def value_at(node: Node, text: str, format: Format) -> Value:
    """The whole of a node as one value. One that spans lines is joined, without comments."""
    node = node.resolved
    if node.scalar is not None:
        return node.scalar
    parts = {name: value_at(member.node, text, format) for name, member in node.by_name.items()}
    written = text[node.start : node.end] if node.style is Style.INLINE else None
    if written and any(mark in written for mark in "\r\n&*"):
        written = None
    copyable = format if written else None
    if node.kind is Kind.TABLE:
        return table_of(parts, written, copyable)
    value = list_of(parts.values(), written, copyable, node.tag)
    if node.is_tuple and format is Format.YAML:
        return replace(value, caveat=_TUPLE_CAVEAT)
    if node.is_tuple and not written:
        return replace(value, text=f"({value.text[1:-1]}{',' * (len(parts) == 1)})")
    return value
