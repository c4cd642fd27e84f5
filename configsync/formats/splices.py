"""Changes to a text by position, which leave every other character as it is."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import regex

from configsync.formats.errors import Refused

Span = tuple[int, int]

_REST_OF_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)?")


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class Text:
    # The pattern of one comment in this format.
    comment = r"#[^\r\n]*+"

    def __init__(self, text: str, newline: str) -> None:
        self.text = text
        self.newline = newline
        blank = rf"(?:[ \t]++|{self.comment})*+"
        self._rest_is_blank = regex.compile(rf"{blank},?{blank}(?=[\r\n]|\Z)")
        self._comma_on_line = regex.compile(rf"{blank},[ \t]*+")
        self._comma = regex.compile(rf"(?:\s++|{self.comment})*+(,)")

    def apply(self, splices: Iterable[Splice]) -> str:
        """Insertions at one position go in the order given."""
        pieces, position = [], 0
        for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
            if splice.start < position:
                raise Refused("These changes overlap in the file. Push them one at a time.")
            pieces += [self.text[position : splice.start], splice.text]
            position = splice.end
        return "".join([*pieces, self.text[position:]])

    def line_start(self, position: int) -> int:
        start = self.text.rfind("\n", 0, position) + 1
        return max(start, self.text.rfind("\r", start, position) + 1)

    def next_line(self, position: int) -> int:
        rest = _REST_OF_LINE.match(self.text, position)
        return rest.end() if rest else position

    def before(self, position: int) -> str:
        return self.text[self.line_start(position) : position]

    def starts_line(self, position: int) -> bool:
        return not self.before(position).strip(" \t")

    def ends_line(self, position: int) -> bool:
        """Whether only a comma and comments follow on this line."""
        rest = self._rest_is_blank.match(self.text, position)
        return bool(rest and "\n" not in rest[0] and "\r" not in rest[0])

    def indent(self, position: int) -> str:
        """The blank text that lines up with this position."""
        return re.sub(r"[^\t]", " ", self.before(position))

    def lines_after(self, position: int, lines: Sequence[str]) -> Splice:
        """A file that has no final line break keeps having none."""
        at = self.next_line(position)
        if at == 0 or self.text[at - 1] in "\r\n":
            return Splice(at, at, "".join(line + self.newline for line in lines))
        return Splice(at, at, "".join(self.newline + line for line in lines))

    def without_lines(self, span: Span) -> Splice:
        return Splice(self.line_start(span[0]), self.next_line(span[1]))

    def insert_in_brackets(
        self, brackets: Span, spans: Sequence[Span], index: int, items: Sequence[str]
    ) -> list[Splice]:
        """Add items before `spans[index]`, or at the end, laid out like those already there."""
        if not spans:
            return [Splice(brackets[1] - 1, brackets[1] - 1, ", ".join(items))]
        start, end = spans[min(index, len(spans) - 1)]
        own_line = self.starts_line(start)
        comma = f",{self.newline}{self.before(start)}" if own_line else ", "
        if index < len(spans):
            return [Splice(start, start, "".join(item + comma for item in items))]
        if not (own_line and self.ends_line(end)):
            return [Splice(end, end, "".join(comma + item for item in items))]
        lines = [f"{self.before(start)}{item}," for item in items]
        if self._comma.match(self.text, end):
            return [self.lines_after(end, lines)]
        return [Splice(end, end, ","), self.lines_after(end, [*lines[:-1], lines[-1][:-1]])]

    def remove_from_brackets(
        self, spans: Sequence[Span], doomed: Collection[Span], *, keep_comma: bool = False
    ) -> list[Splice]:
        kept = [span for span in spans if span not in doomed]
        splices = [self._without_item(span) for span in spans if span in doomed]
        ends_with_comma = self._comma.match(self.text, spans[-1][1])
        lost_its_end = kept and spans[-1] in doomed and not (ends_with_comma or keep_comma)
        if lost_its_end and (comma := self._comma.match(self.text, kept[-1][1])):
            following = min(splice.start for splice in splices if splice.start >= kept[-1][1])
            only_spaces = not self.text[comma.end() : following].strip(" ")
            splices.append(Splice(comma.start(1), following if only_spaces else comma.end()))
        return splices

    def _without_item(self, span: Span) -> Splice:
        if self.starts_line(span[0]) and self.ends_line(span[1]):
            return self.without_lines(span)
        comma = self._comma_on_line.match(self.text, span[1])
        return Splice(span[0], comma.end() if comma else span[1])
