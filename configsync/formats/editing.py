"""Set, add and remove keys, changing no other byte and no other key."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from configsync.formats.document import Document
from configsync.formats.editor import Editor
from configsync.formats.errors import InvalidConfig, Refused
from configsync.formats.keys import Item, Path, Place, key_of
from configsync.formats.registry import FORMATS
from configsync.formats.spelling import Unwritable
from configsync.formats.splices import Splice
from configsync.formats.tree import Kind, Node, value_at
from configsync.formats.values import Format, Value, list_of, table_of
from runs.text import first_few

# Values, each with its path from one place.
Group = list[tuple[Path, Value]]


@dataclass(frozen=True, slots=True)
class Edit:
    key: str
    # This says which dots mean nesting, for a key that is not in the file yet.
    path: Path
    # None removes the key.
    value: Value | None


def edit(document: Document, edits: Sequence[Edit]) -> Document:
    """The document with exactly these changes, as checked by parsing it again."""
    edited = _EditPass(document, edits, override=False).run()
    # A key that borrows from an anchor may have followed it. The rest get values of their own.
    if edited.format is Format.YAML:
        edited = _EditPass(edited, [e for e in edits if e.value], override=True).run()
    _check(document, edited, edits)
    _editor(document).check(edited.text)
    return edited


def assemble(values: Iterable[tuple[Path, Value]]) -> Value:
    """Nest values by their paths, as one table or list."""
    groups: dict[Any, Group] = {}
    for path, value in values:
        if not path:
            return value
        groups.setdefault(path[0], []).append((path[1:], value))
    parts = {part: assemble(group) for part, group in groups.items()}
    if any(isinstance(part, Item) for part in parts):
        return list_of(parts.values())
    return table_of(parts)


class _EditPass:
    def __init__(self, document: Document, edits: Sequence[Edit], *, override: bool) -> None:
        self.document = document
        self.editor = _editor(document)
        self.override = override
        values = document.values
        self.doomed = {e.key for e in edits if e.value is None and e.key in values}
        self.writes = [
            (e, e.value)
            for e in edits
            if e.value and not (e.key in values and values[e.key].same_as(e.value))
        ]
        self.replaced: set[Place] = set()

    def run(self) -> Document:
        """Write, then remove. Writes add only at the ends, so the removals' routes stay valid."""
        groups, splices = self.group()
        # Where two tables end on one line, the inner one's new keys must come first.
        for place in sorted(groups, key=lambda place: -len(place.path)):
            try:
                splices += self.write(place, assemble(groups[place]), bool(groups[place][0][0]))
            except Unwritable as error:
                keys = _listed([key_of((*place.path, *rest)) for rest, _ in groups[place]])
                raise Refused(f"{keys} cannot be written to this file: {error}.") from None
        routes = [place.route for place in self.removals(groups)]
        written = _apply(self.document, splices)
        return _apply(written, _editor(written).remove(_with_duplicates(written, routes)))

    def group(self) -> tuple[dict[Place, Group], list[Splice]]:
        """What to write at each place, and the removal of what cannot be replaced there."""
        groups: dict[Place, Group] = {}
        for write, value in self.writes:
            place, rest = self.locate(write)
            groups.setdefault(place, []).append((rest, value))
        displaced = []
        for place, group in list(groups.items()):
            value = assemble(group)
            stays = _extends(place, value, bool(group[0][0])) or self.editor.can_replace(
                place, value
            )
            if place.parent and not stays:
                displaced.append(place)
                del groups[place]
                groups.setdefault(place.parent, []).append(((place.member.name,), value))
        self.replaced.update(displaced)
        return groups, self.editor.remove(displaced)

    def locate(self, write: Edit) -> tuple[Place, Path]:
        """The deepest place that exists on the way to a key, and the path from there."""
        leaves, branches = self.document.leaves, self.document.branches
        if write.key in leaves:
            return leaves[write.key], ()
        for length in range(len(write.path), 0, -1):
            key = key_of(write.path[:length])
            if key in self.doomed or (key in leaves and self.document.values[key].is_empty_table):
                return leaves[key], write.path[length:]
            if key in branches:
                return branches[key], write.path[length:]
        return self.document.root, write.path

    def write(self, place: Place, value: Value, is_inside: bool) -> list[Splice]:
        node = place.node
        if place.borrowed or node.alias_of:
            if not (self.override and place.is_leaf):
                return []
            if place.borrowed:
                return self.shadow(place, value)
        elif _extends(place, value, is_inside):
            if value.is_table:
                return (
                    self.editor.add(place, value.fields) if self.override or not node.merges else []
                )
            return self.editor.insert(place, len(node.members), value.items)
        self.replaced.add(place)
        return self.replace(place, value)

    def shadow(self, place: Place, value: Value) -> list[Splice]:
        """Give a merged key a line of its own, in the table that merges it."""
        table = place.parent
        if table is None or table.borrowed or table.node.alias_of:
            return []
        return self.editor.add(table, {place.member.name: value})

    def replace(self, place: Place, value: Value) -> list[Splice]:
        """A list is changed item by item where it has comments, anchors or aliases to keep."""
        node, document = place.node, self.document
        spans_lines = document.line_at(node.start) != document.line_at(node.end)
        has_alias = any(inner.alias_of for inner in _nodes(node))
        has_anchor = any(inner.anchor for inner in _nodes(node))
        is_plain_list = node.kind is Kind.LIST and node.members and place.is_leaf
        if not (is_plain_list and value.items and value.tag == node.tag):
            return self.editor.replace(place, value)
        if has_alias and not (has_anchor or self.override):
            # The next round sees what its aliases hold once their anchors have been written.
            return []
        if spans_lines or has_alias or has_anchor:
            return self.replace_items(place, value)
        return self.editor.replace(place, value)

    def replace_items(self, place: Place, value: Value) -> list[Splice]:
        node, document = place.node, self.document
        old = [place.child(member, Item(member.name)) for member in node.members]
        had = [value_at(item.node, document.text, document.format) for item in old]
        new = list(value.items)
        while len(new) != len(old) and new and old and had[len(old) - 1].same_as(new[-1]):
            del old[-1], new[-1]
        splices = []
        for item, after in zip(old, new, strict=False):
            splices += self.replace_part(item, after)
        if len(new) > len(old):
            splices += self.editor.insert(place, len(old), new[len(old) :])
        return splices + self.editor.remove(old[len(new) :])

    def replace_part(self, part: Place, value: Value) -> list[Splice]:
        """Change something inside a list, and keep each alias that gives the right value."""
        node = part.node
        if value_at(node, self.document.text, self.document.format).same_as(value):
            return []
        if node.alias_of:
            return self.editor.replace(part, value) if self.override else []
        if any(inner.alias_of or inner.anchor for inner in _nodes(node)):
            if node.kind is Kind.LIST and node.members and value.items and value.tag == node.tag:
                return self.replace_items(part, value)
            if value.fields and node.by_name.keys() == value.fields.keys() and not node.merges:
                fields = ((part.child(node.by_name[name]), v) for name, v in value.fields.items())
                return [splice for field in fields for splice in self.replace_part(*field)]
        return self.editor.replace(part, value)

    def removals(self, written: Iterable[Place]) -> list[Place]:
        """The outermost places that are left with nothing: an emptied table goes with its keys."""
        leaves = self.document.leaves
        occupied = {outer for place in written for outer in (place, *place.ancestors())}
        if self.doomed:
            staying = (place for key, place in leaves.items() if key not in self.doomed)
            occupied |= {outer for place in staying for outer in place.ancestors()}
        occupied.add(self.document.root)
        found: dict[Place, None] = {}
        for key in self.doomed:
            chain = [leaves[key], *leaves[key].ancestors()]
            if self.replaced.isdisjoint(chain) and chain[0] not in occupied:
                found[[place for place in chain if place not in occupied][-1]] = None
        return [place for place in found if not place.borrowed]


def _nodes(node: Node) -> Iterator[Node]:
    """The node and all that is written inside it."""
    yield node
    for member in node.members:
        yield from _nodes(member.node)


def _editor(document: Document) -> Editor:
    return FORMATS[document.format].editor(document.text, document.newline)


def _extends(place: Place, value: Value, is_inside: bool) -> bool:
    """Whether the value is more members for the place, and not its replacement."""
    if value.is_table:
        return is_inside and place.node.kind is Kind.TABLE
    return is_inside and place.node.kind is Kind.LIST and not place.is_leaf


def _with_duplicates(document: Document, routes: Iterable[tuple[str, ...]]) -> list[Place]:
    """The places on these routes, and the earlier duplicates that would then take effect."""
    found: dict[tuple[str, ...], Place] = {(): document.root}
    for route in routes:
        for length in range(1, len(route) + 1):
            if route[:length] not in found:
                parent = found[route[: length - 1]]
                found[route[:length]] = parent.child(parent.node.by_name[route[length - 1]])
    wanted = set(routes)
    places = [found[route] for route in wanted]
    for duplicate, _ in document.duplicates:
        if duplicate.route in wanted:
            places.append(found[duplicate.route[:-1]].child(duplicate.member))
    return places


def _apply(document: Document, splices: Sequence[Splice]) -> Document:
    if not splices:
        return document
    try:
        data = document.encode(_editor(document).apply(splices))
        return Document(data, document.filename, allow_comments=bool(document.beyond_json))
    except UnicodeEncodeError:
        raise Refused(f"A new value cannot be written in {document.encoding}.") from None
    except InvalidConfig as error:
        raise Refused(f"The edit would leave {error.filename} invalid: {error.problem}.") from None


def _check(before: Document, after: Document, edits: Sequence[Edit]) -> None:
    expected: dict[str, Value | None] = dict(before.values)
    for change in edits:
        # An empty table stops being a value when it gains a key.
        for length in range(len(change.path) if change.value else 0):
            outer = expected.get(key := key_of(change.path[:length]))
            if outer and outer.is_empty_table:
                del expected[key]
        expected[change.key] = change.value
    wrong = [key for key in expected | after.values if not _holds(after, key, expected.get(key))]
    chosen = {change.key for change in edits}
    name = before.filename
    if missed := [key for key in wrong if key in chosen]:
        reason = _reason(before, [change for change in edits if change.key in missed])
        raise Refused(f"{_listed(missed)} cannot be changed alone in {name}: {reason}.")
    if wrong:
        raise Refused(f"This edit to {name} would also change {_listed(wrong)}.")
    if after.is_empty:
        raise Refused(f"This edit would leave {name} empty.")


def _holds(document: Document, key: str, value: Value | None) -> bool:
    found = document.values.get(key)
    return found.same_as(value) if found and value else found is value


def _reason(document: Document, missed: Sequence[Edit]) -> str:
    for change in missed:
        keys = (key_of(change.path[:length]) for length in range(len(change.path), 0, -1))
        places = (document.leaves.get(key) or document.branches.get(key) for key in keys)
        place = next(filter(None, places), document.root)
        if place.borrowed or place.node.alias_of or place.node.merges:
            return "it comes from a YAML anchor that other keys use"
        if any(isinstance(part, Item) for part in change.path):
            return "the tables in its list would get other names or positions. Push the whole file"
    return "the file's layout does not allow it. Push the whole file"


def _listed(keys: Sequence[str]) -> str:
    return first_few(keys, 5)
