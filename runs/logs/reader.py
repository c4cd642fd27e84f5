"""Turns a cursor and the bytes after it into rows and the next cursor.

Every reader of a log comes through here: the live poll, the backfill and `tailboard inspect`.
"""

import codecs
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from runs.errors import TailboardError
from runs.logs import checksum, detect, holes, labels, limits, lines, phases, ranks
from runs.logs.batch import Batch
from runs.logs.collector import Collector, Problem, Rows
from runs.logs.cursor import Cursor, Layout
from runs.logs.detect import CSV, DOCUMENT, EVENTS, JSONL, MLFLOW, RECORDS, TEXT, WANDB
from runs.logs.formats import document, events, jsonl, mlflow, table, text, wandb
from runs.logs.formats.console import reading
from runs.logs.formats.console.state import State
from runs.logs.limits import Unreadable
from runs.logs.names import Names
from runs.logs.window import FRESH_BYTES, ZEROS, Window

# Their writers rewrite the whole file, to add a column or an entry.
REWRITTEN = (CSV, DOCUMENT)


@dataclass(frozen=True, slots=True)
class Rewind:
    """What to remove from the end of the stored log, because it is about to be read again."""

    rows: int
    bad_rows: int
    bad_values: int


@dataclass(frozen=True, slots=True)
class Advance:
    """Rows, and the cursor after them. The two are stored together or not at all."""

    cursor: Cursor
    batch: Batch
    problems: list[Problem]
    # What is left of the bytes that were at hand.
    rest: Window
    # For the first rows of a new file: why the previous file ended.
    new_segment: str = ""
    # Set, with no rows, where a hole has filled. It comes only from a reader that `rewinds`.
    rewind: Rewind | None = None
    # These rows follow a rewind, so now is not when they arrived.
    is_reread: bool = False
    # The line of the file that each row starts on, counted from 1.
    row_lines: Rows = field(default_factory=lambda: np.empty(0, np.int64), compare=False)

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
    # Bytes that look damaged near the end may still be being written, so they are left for later.
    patient: bool = True
    # The caller can remove stored rows, so a tail reads a hole again once it has become data.
    rewinds: bool = False

    def __post_init__(self) -> None:
        if self.format and self.format not in detect.FORMATS:
            known = ", ".join(detect.FORMATS)
            raise TailboardError(f"{self.format!r} is not a log format: choose one of {known}.")
        if self.line_pattern:
            if self.format not in ("", TEXT):
                raise TailboardError(
                    f"A line pattern works with the {TEXT} format only. Choose that format, or "
                    "remove the pattern."
                )
            text.compile_pattern(self.line_pattern)

    def read_on(self, cursor: Cursor, windows: Iterable[Window]) -> Generator[Advance, None, None]:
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
        if held and self.ended and held.at_end and not held.data and holds_lines(cursor):
            out = Collector(self.names, cursor.lines)
            after = _parse_console(cursor, [], out, ended=True)
            yield self._finished(cursor, after, held, 0, out)

    def _advance(self, cursor: Cursor, window: Window) -> Advance | None:
        out = Collector(self.names, cursor.lines, unwraps=not cursor.older_reader)
        try:
            length, after = self._parse(cursor, window, out)
        except Unreadable as error:
            raise type(error)(f"{self.path} {error}.") from None
        return self._finished(cursor, after, window, length, out) if length else None

    def _finished(
        self, cursor: Cursor, after: Cursor, window: Window, length: int, out: Collector
    ) -> Advance:
        batch, keys, problems = out.finish(after.keys)
        labelled, owners, seen = cursor.labels, cursor.phases, cursor.ranks
        if not cursor.older_reader and after.layout.format in (CSV, JSONL, DOCUMENT):
            batch, labelled = labels.separated(
                batch, out.labels, keys, cursor.labels, cursor.phases, self.names
            )
            batch, owners = phases.separated(batch, out.phases, keys, cursor.phases, self.names)
        if not cursor.older_reader:
            batch, seen = ranks.separated(batch, keys, cursor.ranks, self.names)
        if after.layout.format in RECORDS:
            after = replace(after, holes=holes.recorded(cursor, window, out.damaged))
        elif window.data.find(b"\0", 0, length) >= 0:
            zeros = (run.span() for run in after.layout.zero_run.finditer(window.data, 0, length))
            after = replace(after, holes=holes.recorded(cursor, window, zeros))
        after = after.moved(
            window,
            length,
            keys=keys,
            labels=labelled,
            phases=owners,
            ranks=seen,
            last_problem=next(
                (p.reason for p in problems[::-1] if not p.values), cursor.last_problem
            ),
            rows=cursor.rows + batch.rows,
            bad_rows=cursor.bad_rows + sum(not problem.values for problem in problems),
            bad_values=cursor.bad_values + sum(problem.values for problem in problems),
        )
        if after.layout.format in REWRITTEN:
            after = replace(after, checksum=checksum.extended(cursor.checksum, batch, cursor.rows))
        row_lines = np.array(out.row_lines, np.int64) + (cursor.lines + 1)
        return Advance(
            after, batch, problems, window.from_offset(after.offset), row_lines=row_lines
        )

    def _parse(self, cursor: Cursor, window: Window, out: Collector) -> tuple[int, Cursor]:
        """Return the number of bytes parsed, and the cursor with all but its offset updated."""
        if not cursor.layout.format:
            cursor = replace(cursor, layout=self._layout(window))
        patient = self.patient and not self.ended
        fresh = window.size - window.offset < FRESH_BYTES
        if cursor.layout.format == EVENTS:
            return _parse_events(cursor, window.data, out, patient=patient and fresh)
        if cursor.layout.format == WANDB:
            length, records = wandb.read(window.data, window.offset, out, patient=patient and fresh)
            return length, replace(cursor, lines=cursor.lines + records)

        encoding = cursor.layout.encoding
        data = lines.to_utf8(window.data, encoding)
        if cursor.layout.format == DOCUMENT:
            length = _parse_document(data, window, out, patient=patient)
            cursor = replace(cursor, lines=cursor.lines + len(out.row_lines))
        else:
            written = window.written(data, patient=patient)
            length, cursor = self._parse_text(cursor, written, window, out)
        return lines.length_in_file(data, length, encoding), cursor

    def _layout(self, window: Window) -> Layout:
        chosen = TEXT if self.line_pattern else self.format
        if chosen == EVENTS and len(window.data) >= 12 and not events.recognises(window.data):
            raise Unreadable("is not a TensorBoard event file")
        if chosen == WANDB and len(window.data) >= 12 and not wandb.recognises(window.data):
            raise Unreadable("is not a W&B run file")
        if chosen and chosen not in RECORDS:
            detect.refuse_binary(window.data)
        if not chosen and mlflow.recognises(window.data, self.path):
            chosen = MLFLOW
        found = chosen or detect.settle(window.data, ended=self.ended and window.at_end)
        return Layout(found or "", "" if found in RECORDS else lines.encoding_of(window.head))

    def _parse_text(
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
        length, after = self._parse_lines(cursor, batch, out, last=whole and window.at_end)
        if not length and not whole:
            length, after = self._parse_lines(cursor, data, out, last=window.at_end)
        if length or len(data) <= limits.LINE_BYTES + 1:
            return length, after
        return _skip(cursor, data, out)

    def _parse_lines(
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
        elif layout.format == MLFLOW:
            mlflow.read(clean, out, self.path)
        elif layout.format == CSV:
            count, layout = table.read(clean, out, layout, ended=ended)
        elif self.line_pattern or cursor.older_reader:
            text.read(clean, out, self.line_pattern)
        elif clean:
            cursor = _parse_console(cursor, clean, out, ended=ended)
        out.forget_lines_from(count)
        finished = cursor.lines + min(count, len(split.finished))
        left = sum(map(len, split.finished[count:]))
        length = len(data) if count > len(split.finished) else len(data) - len(split.rest) - left
        return length, replace(cursor, lines=finished, layout=layout)

    def _is_whole(self, line: bytes, layout: Layout) -> bool:
        """Whether a last line can be parsed without its line end."""
        if layout.format == JSONL and not (self.ended and line.endswith(b"\r")):
            return jsonl.is_row(line.rpartition(b"\0")[2].removeprefix(codecs.BOM_UTF8))
        return self.ended


def holds_lines(cursor: Cursor) -> bool:
    """Whether lines that were read may still give rows, once the file is known to have ended."""
    return State.is_waiting(cursor.console)


def _parse_console(cursor: Cursor, clean: list[bytes], out: Collector, *, ended: bool) -> Cursor:
    state = State.from_json(cursor.console)
    reading.read(clean, out, state, cursor.lines, ended=ended)
    keys = cursor.keys.with_stated(state.step_key, state.epoch_key)
    return replace(cursor, console=state.to_json(), keys=keys)


def _skip(cursor: Cursor, data: bytes, out: Collector) -> tuple[int, Cursor]:
    """Move past what is too large to hold: a hole, or the first line."""
    if (hole := data.find(ZEROS)) >= 0 and lines.line_end(data[:hole]) is None:
        out.bad_line(0, lines.HOLE)
        return len(data) - len(data[hole:].lstrip(b"\0")), cursor
    out.bad_line(0, lines.TOO_LONG)
    if (end := lines.line_end(data)) is None:
        return len(data.removesuffix(b"\r")), replace(cursor, skipping_line=True)
    return end, replace(cursor, lines=cursor.lines + 1)


def _parse_events(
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


def _parse_document(data: bytes, window: Window, out: Collector, *, patient: bool) -> int:
    if window.size - window.offset > limits.DOCUMENT_BYTES:
        limit = limits.DOCUMENT_BYTES // limits.MIB
        raise Unreadable(f"is one JSON document of more than the limit of {limit} MiB")
    return document.read(data, out, patient=patient) if window.at_end else 0
