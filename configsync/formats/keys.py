"""The dotted key of each value in a file."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import normalize

from configsync.formats.errors import MAX_DEPTH, MAX_KEY_LENGTH, TOO_DEEP, Malformed
from configsync.formats.stray_bytes import escape_stray_bytes
from configsync.formats.tree import Kind, Member, Node
from configsync.formats.values import Value
from runs.text import printable

_MAX_LABEL_LENGTH = 100
_PART = re.compile(r"\[([^\]]*)\]|([^.\[]+)")


@dataclass(frozen=True, slots=True)
class Item:
    """A table in a list, by its unique `name`, else `id`, else position."""

    label: str


Path = tuple[str | Item, ...]


def key_of(path: Path) -> str:
    key = ""
    for part in path:
        key = _extend(key, part)
    return key


def path_of(key: str) -> Path:
    """The path of a key that no file has yet, taking every dot to nest."""
    return tuple(name or Item(label) for label, name in _PART.findall(key)) or (key,)


def shapes(path: Path, value: Value) -> Iterator[tuple[str, str]]:
    """Each key on the way to a value, and what must be there: a table, a list or a value."""
    key = ""
    for part, following in pairwise(path):
        key = _extend(key, part)
        yield key, "list" if isinstance(following, Item) else "table"
    yield _extend(key, path[-1]), "table" if value.is_empty_table else "value"


@dataclass(slots=True, eq=False, repr=False)
class Place:
    """The node that a dotted key names, with its path from the root."""

    key: str
    path: Path
    member: Member
    parent: "Place | None"
    # Its text belongs to another key, and is reached from here through an alias or a merge.
    borrowed: bool = False

    @property
    def node(self) -> Node:
        return self.member.node

    @property
    def is_leaf(self) -> bool:
        node = self.member.node
        if node.scalar:
            return True
        node = node.resolved
        if node.kind is Kind.LIST and not node.tag:
            items = [member.node.resolved for member in node.members]
            return not (items and all(item.kind is Kind.TABLE for item in items))
        return node.kind is not Kind.TABLE or not node.by_name

    @property
    def route(self) -> tuple[str, ...]:
        """Names as written and positions in lists, from the root."""
        return (*self.parent.route, self.member.name) if self.parent else ()

    def child(self, member: Member, *parts: str | Item) -> "Place":
        parts = parts or (member.name,)
        key = self.key
        for part in parts:
            key = _extend(key, part)
        if len(key) > MAX_KEY_LENGTH:
            raise Malformed(f"a key is longer than {MAX_KEY_LENGTH} characters", member.start)
        if len(self.path) + len(parts) > MAX_DEPTH:
            raise Malformed(TOO_DEEP, member.start)
        borrowed = self.borrowed or member.merged or self.member.node.alias_of is not None
        return Place(key, self.path + parts, member, self, borrowed)

    def ancestors(self) -> Iterator["Place"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    def quoted_key(self) -> str:
        """Distinguishes `"a.b"` from `a.b`, in a file that has both."""
        if self.parent is None:
            return ""
        part = self.path[-1]
        if isinstance(part, str):
            name = self.member.name
            part = f'"{name}"' if not name or any(mark in name for mark in '.["\\') else name
        return _extend(self.parent.quoted_key(), part)


def children(place: Place) -> Iterator[Place]:
    node = place.node.resolved
    if node.kind is Kind.TABLE:
        return _in_table(place, node)
    return map(place.child, node.members, map(Item, _labels(node)))


def _in_table(table: Place, node: Node) -> Iterator[Place]:
    """As `Place.child` for each member, in half the time where its name is an ordinary one."""
    prefix, path = f"{table.key}." if table.key else "", table.path
    longest = MAX_KEY_LENGTH - len(prefix) if len(path) < MAX_DEPTH else 0
    borrowed = table.borrowed or table.node.alias_of is not None
    for member in node.by_name.values():
        if 0 < len(name := member.name) <= longest and name.isprintable():
            yield Place(prefix + name, (*path, name), member, table, borrowed or member.merged)
        else:
            yield table.child(member)


def _extend(key: str, part: str | Item) -> str:
    if isinstance(part, Item):
        return f"{key}[{printable(escape_stray_bytes(part.label))}]"
    name = (part if part.isprintable() else printable(escape_stray_bytes(part))) or '""'
    return f"{key}.{name}" if key else name


def _labels(tables: Node) -> list[str]:
    labels = positions = [member.name for member in tables.members]
    for field in ("id", "name"):
        found = [_label(member.node.resolved, field) for member in tables.members]
        counts = Counter(found)
        labels = [
            new if new and counts[new] == 1 else old for new, old in zip(found, labels, strict=True)
        ]
    # One table's name may be another's id or position.
    return labels if len(set(labels)) == len(labels) else positions


def _label(table: Node, field: str) -> str:
    member = table.by_name.get(field)
    value = member and member.node.resolved.scalar
    if not value or not (isinstance(value.data, str) or value.is_number):
        return ""
    label = normalize("NFC", value.data) if isinstance(value.data, str) else value.meaning
    return label if len(label) <= _MAX_LABEL_LENGTH else ""
