"""From a cursor and the bytes after it to rows and the next cursor.

Every reader of a log comes through here: the follower, the backfill and `tailboard inspect`.
"""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from runs.errors import TailboardError
from runs.logs import checksum, detect, limits, lines
from runs.logs.batch import Batch
from runs.logs.collector import Collector, Problem
from runs.logs.cursor import Cursor, Layout
from runs.logs.detect import CSV, DOCUMENT, EVENTS, JSONL, TEXT
from runs.logs.formats import document, events, jsonl, table, text
from runs.logs.limits import Unreadable
from runs.logs.names import Names
from runs.logs.window import ZEROS, Window

# Their writers rewrite the whole file, to add a column or an entry.
REWRITTEN = (CSV, DOCUMENT)

# Zero bytes this near the file's end may be data that a network volume has yet to show.
_FRESH_BYTES = limits.MIB


@dataclass(frozen=True, slots=True)
class Advance:
    """Rows, and the cursor after them. The two are stored together or not at all."""

    cursor: Cursor
    batch: Batch
    problems: list[Problem]
    # What is left of the bytes that were at hand.
    rest: Window
    # What became of the file before, where these are the first rows of another.
    new_segment: str = ""

    @property
    def bad_rows(self) -> int:
        return sum(not problem.values for problem in self.problems)

    @property
    def bad_values(self) -> int:
        return sum(problem.values for problem in self.problems)


@dataclass(frozen=True, slots=True)
class Reader:
    path: str
    names: Names = field(default_factory=Names)
    # Detected where empty.
    format: str = ""
    line_pattern: str = ""
    # Nothing more will be written, so a last line needs no line end.
    ended: bool = False
    # What looks damaged near the end may yet come right, so it is left for later.
    patient: bool = True

    def __post_init__(self) -> None:
        if self.format and self.format not in detect.FORMATS:
            known = ", ".join(detect.FORMATS)
            raise TailboardError(f"{self.format!r} is not a log format: choose one of {known}.")
        if self.line_pattern:
            if self.format not in ("", TEXT):
                raise TailboardError(f"A line pattern goes with the {TEXT} format only.")
            text.compile_pattern(self.line_pattern)

    def read_on(self, cursor: Cursor, windows: Iterable[Window]) -> Iterator[Advance]:
        """Read consecutive windows, until they end or the file turns out to be another."""
        held = None
        for window in windows:
            held = window if held is None else held.joined(window)
            if held is None or not cursor.matches(held):
                return
            while held.data and (advance := self._advance(cursor, held)):
                cursor, held = advance.cursor, advance.rest
                yield advance
            if held.unwritten:
                return

    def _advance(self, cursor: Cursor, window: Window) -> Advance | None:
        out = Collector(self.names, cursor.lines)
        try:
            length, after = self._take(cursor, window, out)
        except Unreadable as error:
            raise type(error)(f"{self.path} {error}.") from None
        if not length:
            return None
        batch, keys, problems = out.finish(after.keys)
        after = replace(after.moved(window, length), keys=keys, rows=cursor.rows + batch.rows)
        if after.layout.format in REWRITTEN:
            after = replace(after, checksum=checksum.extended(cursor.checksum, batch, cursor.rows))
        return Advance(after, batch, problems, window.from_offset(after.offset))

    def _take(self, cursor: Cursor, window: Window, out: Collector) -> tuple[int, Cursor]:
        """The number of bytes taken, and the cursor with all but its place brought up to date."""
        if not cursor.layout.format:
            cursor = replace(cursor, layout=self._layout(window))
        patient = self.patient and not self.ended
        if cursor.layout.format == EVENTS:
            fresh = window.size - window.offset < _FRESH_BYTES
            return _take_events(cursor, window.data, out, patient=patient and fresh)

        encoding = cursor.layout.encoding
        data = lines.to_utf8(window.data, encoding)
        if cursor.layout.format == DOCUMENT:
            length = _take_document(data, window, out, patient=patient)
            cursor = replace(cursor, lines=cursor.lines + len(out.row_lines))
        else:
            written = _written(data, window, patient=patient)
            length, cursor = self._take_text(cursor, written, window, out)
        return lines.length_in_file(data, length, encoding), cursor

    def _layout(self, window: Window) -> Layout:
        chosen = TEXT if self.line_pattern else self.format
        if chosen == EVENTS and len(window.data) >= 12 and not events.recognises(window.data):
            raise Unreadable("is not a TensorBoard event file")
        if chosen and chosen != EVENTS:
            detect.refuse_binary(window.data)
        found = chosen or detect.settle(window.data, ended=self.ended and window.at_end)
        return Layout(found or "", "" if found == EVENTS else lines.encoding_of(window.head))

    def _take_text(
        self, cursor: Cursor, data: bytes, window: Window, out: Collector
    ) -> tuple[int, Cursor]:
        if cursor.skipping_line:
            if (end := lines.line_end(data)) is None:
                return len(data.removesuffix(b"\r")), cursor
            return end, replace(cursor, skipping_line=False, lines=cursor.lines + 1)
        if window.before.endswith(b"\0\0") and data.startswith(b"\0"):
            return len(data) - len(data.lstrip(b"\0")), cursor
        batch = lines.one_batch(data)
        whole = len(batch) == len(data)
        length, after = self._take_lines(cursor, batch, out, last=whole and window.at_end)
        if not length and not whole:
            length, after = self._take_lines(cursor, data, out, last=window.at_end)
        if length or len(data) <= limits.LINE_BYTES + 1:
            return length, after
        return _skip(cursor, data, out)

    def _take_lines(
        self, cursor: Cursor, data: bytes, out: Collector, *, last: bool
    ) -> tuple[int, Cursor]:
        layout, ended = cursor.layout, self.ended and last
        if not layout.format:
            return 0, cursor
        split = lines.Lines.of(data)
        raw = split.finished
        if last and split.rest and self._is_whole(split.rest, layout):
            raw = [*raw, split.rest]
        clean = lines.cleaned(raw, data, out)
        count = len(raw)
        if layout.format == JSONL:
            jsonl.read(clean, out)
        elif layout.format == CSV:
            count, layout = table.read(clean, out, layout, ended=ended)
        else:
            text.read(clean, out, self.line_pattern)
        out.forget_lines_from(count)
        finished = cursor.lines + min(count, len(split.finished))
        return sum(map(len, raw[:count])), replace(cursor, lines=finished, layout=layout)

    def _is_whole(self, line: bytes, layout: Layout) -> bool:
        """Whether a last line can be taken without its line end."""
        if layout.format == JSONL and not (self.ended and line.endswith(b"\r")):
            return jsonl.is_row(line.rpartition(b"\0")[2].removeprefix(codecs.BOM_UTF8))
        return self.ended


def _written(data: bytes, window: Window, *, patient: bool) -> bytes:
    """Without the zero bytes that may yet become data, and all that follows them."""
    if window.unwritten or window.at_end:
        data = data.rstrip(b"\0")
    fresh_from = max(0, window.size - _FRESH_BYTES - window.offset)
    zero = data.find(b"\0", fresh_from) if patient else -1
    return data if zero < 0 else data[:zero]


def _skip(cursor: Cursor, data: bytes, out: Collector) -> tuple[int, Cursor]:
    """Move past what is too large to hold: a hole, or the first line."""
    if (hole := data.find(ZEROS)) >= 0 and lines.line_end(data[:hole]) is None:
        out.bad_line(0, lines.HOLE)
        return len(data) - len(data[hole:].lstrip(b"\0")), cursor
    out.bad_line(0, lines.TOO_LONG)
    if (end := lines.line_end(data)) is None:
        return len(data.removesuffix(b"\r")), replace(cursor, skipping_line=True)
    return end, replace(cursor, lines=cursor.lines + 1)


def _take_events(
    cursor: Cursor, data: bytes, out: Collector, *, patient: bool
) -> tuple[int, Cursor]:
    length, records = cursor.skipping_bytes, 0
    if not length:
        length, records = events.read(data, out, patient=patient)
    if not length and len(data) > 2 * limits.LINE_BYTES:
        raise Unreadable(f"is damaged after record {cursor.lines}")
    # A scalar may be named `global_step`, but every event has its own.
    keys = cursor.keys if cursor.keys.step_chosen else cursor.keys.with_step(events.STEP_KEY)
    left = max(0, length - len(data))
    return length - left, replace(
        cursor, lines=cursor.lines + records, skipping_bytes=left, keys=keys
    )


def _take_document(data: bytes, window: Window, out: Collector, *, patient: bool) -> int:
    if window.size - window.offset > limits.DOCUMENT_BYTES:
        limit = limits.DOCUMENT_BYTES // limits.MIB
        raise Unreadable(f"is one JSON document of more than the limit of {limit} MiB")
    return document.read(data, out, patient=patient) if window.at_end else 0
