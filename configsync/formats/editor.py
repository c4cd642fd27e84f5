"""What each format must be able to do to its text."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from configsync.formats.errors import Refused
from configsync.formats.keys import Place
from configsync.formats.splices import Span, Splice, Text
from configsync.formats.tree import Member, Node
from configsync.formats.values import Value


class Editor(Text):
    """Splices are only proposals: `editing.edit` parses the outcome and checks it."""

    def can_replace(self, place: Place, value: Value) -> bool:
        """False where the value must be removed, and added again in another part of the file."""
        return True

    def check(self, edited: str) -> None:
        """Raise `Refused` if the edited text has the right values, but could not be loaded."""

    def replace(self, place: Place, value: Value) -> list[Splice]:
        raise NotImplementedError

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        raise NotImplementedError

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        raise NotImplementedError

    def insert(self, items: Place, index: int, values: Sequence[Value]) -> list[Splice]:
        raise Refused(f"{items.key} is a list of tables, which this format cannot hold.")

    def insert_members(self, brackets: Node, index: int, items: Sequence[str]) -> list[Splice]:
        spans = [span_of(member) for member in brackets.members]
        return self.insert_in_brackets((brackets.start, brackets.end), spans, index, items)

    def remove_members(self, brackets: Node, members: Iterable[Member]) -> list[Splice]:
        spans = [span_of(member) for member in brackets.members]
        return self.remove_from_brackets(spans, {span_of(member) for member in members})


def span_of(member: Member) -> Span:
    return member.start, member.node.end


def by_parent(places: Iterable[Place]) -> dict[Place, list[Member]]:
    groups = defaultdict(list)
    for place in places:
        if place.parent:
            groups[place.parent].append(place.member)
    return groups
