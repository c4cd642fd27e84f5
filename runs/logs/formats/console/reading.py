"""Reads console output, line by line. The rows do not depend on how the lines are batched."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.console import shapes, templates
from runs.logs.formats.console.blocks import Blocks
from runs.logs.formats.console.line import Counts, Entry, Kind
from runs.logs.formats.console.redraws import Redraws
from runs.logs.formats.console.rows import Rows
from runs.logs.formats.console.state import State
from runs.logs.formats.console.templates import Template
from runs.logs.names import Names

# This many lines of one shape in a row are worth reading as arrays.
_LONG_RUN = 24
_MOST_BOX_LINES = 2000
# An inner bar, such as an evaluation's, ends with this when it is erased.
_CURSOR_UP = b"\x1b[A"
_QUIET = (Kind.BLANK, Kind.ERASED)


def read(
    lines: list[bytes], out: Collector, state: State, lines_before: int = 0, *, ended: bool = False
) -> None:
    """Add the lines' rows to `out`, and bring `state` up to date."""
    reading = _Reading(lines, out, state, lines_before)
    for _ in reading.take_lines():
        pass
    reading.finish(ended=ended)


def first_row(lines: list[bytes], *, ended: bool) -> int | None:
    """The line by which the first row is certain. One past the last, if it takes the file's end."""
    state = State()
    reading = _Reading(lines, Collector(Names()), state, 0)
    for number in reading.take_lines():
        if state.rows:
            return number
    reading.finish(ended=ended)
    return len(lines) if state.rows else None


class _Reading:
    def __init__(self, lines: list[bytes], out: Collector, state: State, lines_before: int) -> None:
        self._lines, self._out, self._state, self._lines_before = lines, out, state, lines_before
        self._split = shapes.split(lines)
        self._numbers = self._split.values()
        self._header = tuple(state.header)
        self._rows = Rows(state, out, lines_before)
        self._blocks = Blocks(state, self._rows)
        self._redraws = Redraws(state, self._blocks, self._rows)

    def take_lines(self) -> Iterator[int]:
        """Yields the number of each line that it took on its own."""
        number = start = 0
        for shape, same in groupby(self._split.shapes):
            width, end = shape.count(shapes.GAP), number + len(list(same))
            while number < end:
                template = self._take_line(shape, number, start, width)
                yield number
                taken = 1
                if end - number > _LONG_RUN and self._rows.plain_names and template:
                    taken += self._take_run(template, shape, number, end, start, width)
                number, start = number + taken, start + taken * width

    def finish(self, *, ended: bool) -> None:
        if ended:
            self._redraws.release()
            self._redraws.flush()
            self._close_box()
            self._blocks.end()
        self._rows.finish()

    def _take_line(self, shape: str, number: int, start: int, width: int) -> Template | None:
        self._rows.plain_names = ()
        if width > limits.COLUMNS:
            self._out.bad_line(number, f"The line has more than {limits.COLUMNS:,} values.")
            return None
        template = templates.of_shape(shape, self._header)
        if template.spelled:
            written = self._split.numbers
            spelled = tuple([written[start + slot] for slot in template.spelled])
            template = templates.of_shape(shape, self._header, spelled)
        numbers = template.numbers(self._numbers[start : start + width].tolist())
        number += self._lines_before
        for line, counts, values in template.lines:
            self._take(Entry(line, Counts._make(counts(numbers)), values(numbers), number))
        return template

    def _take(self, entry: Entry) -> None:
        state, line = self._state, entry.line
        if line.kind is Kind.BOX:
            if len(state.box) < _MOST_BOX_LINES:
                state.box.append(entry)
            return
        if state.box and line.kind is not Kind.BLANK:
            self._close_box()
        written = self._lines[entry.number - self._lines_before]
        if line.is_bar:
            self._redraws.draw(entry, ends_line=written.endswith(b"\n"))
            return
        if state.main_bar.is_behind and line.kind not in _QUIET and self._redraws.keeps(entry):
            return
        if state.drawn_at and line.kind not in _QUIET:
            self._redraws.interrupt(entry)
        if line.kind is Kind.HEADER:
            self._header, state.header = line.names, list(line.names)
        elif line.kind is Kind.ERASED:
            if _CURSOR_UP not in written:
                state.main_bar.erase()
        elif entry.values or line.step or line.epoch:
            self._blocks.values(entry)
        else:
            self._blocks.other(entry)

    def _close_box(self) -> None:
        """A box is read as if its pairs stood on one line."""
        box, self._state.box = self._state.box, []
        lines = (
            (e.line.names, e.line.is_explicit, e.line.could_be_code, bool(e.values)) for e in box
        )
        if not (pattern := templates.box_pattern(tuple(lines))):
            return
        values = [entry.values[0] for entry in box if entry.values]
        counts = {name: values[terms[0][0]] for name, terms in pattern.counts.items()}
        own = [values[terms[0][0]] for terms in pattern.values]
        self._blocks.values(
            Entry(pattern.line, box[0].counts._replace(**counts), own, box[0].number)
        )

    def _take_run(
        self, template: Template, shape: str, number: int, end: int, start: int, width: int
    ) -> int:
        """After a plain row, take the lines that only count on from it, and return their number.

        The last two such lines are left to `_take_line`, which brings the state up to date.
        """
        state, (line, get_counts, get_values) = self._state, template.lines[0]
        if len(template.lines) > 1 or line.is_bar or line.kind is not Kind.VALUES or state.held:
            return 0
        spelled = templates.of_shape(shape, self._header).spelled
        # Looking further only while the lines stay steady keeps the work in proportion.
        length = reach = _LONG_RUN // 4
        while length == reach:
            reach *= 8
            count = min(reach, end - number)
            table = self._numbers[start : start + count * width].reshape(count, width)
            numbers = template.numbers(list(table.T))
            counts = Counts(*get_counts(numbers))
            length = _steady_length(counts, [table[:, slot] for slot in spelled])
        if length < _LONG_RUN or bool(line.step) != bool(state.step_key):
            return 0
        position = self._rows.position(Counts(rank=_first(counts.rank)))
        epoch = position.epoch if counts.epoch is None else counts.epoch
        keys = [
            None if counts.step is None else position.offset + counts.step,
            epoch if state.epoch_key else None,
            counts.time,
        ]
        values = self._rows.in_units(get_values(numbers))
        columns = [*(each for each in keys if each is not None), *values]
        if len(columns) != len(self._rows.plain_names):
            return 0
        middle = slice(1, length - 2)
        self._rows.add_arrays(
            self._rows.plain_names,
            [each[middle] if isinstance(each, np.ndarray) else each for each in columns],
            range(number + 1, number + length - 2),
        )
        return length - 3


def _first(numbers: Any) -> float | None:
    return float(numbers[0]) if isinstance(numbers, np.ndarray) else numbers


def _steady_length(counts: Any, fixed: list[Any]) -> int:
    """For how many lines the counter rises, within one epoch, while all else stays the same."""
    counter = counts.epoch if counts.step is None else counts.step
    if not isinstance(counter, np.ndarray):
        return 0
    is_steady = (counter[1:] > counter[:-1]) & (counter[1:] < limits.STEP)
    if counts.step is not None:
        is_steady &= counter[1:] == np.floor(counter[1:])
        if isinstance(counts.epoch, np.ndarray):
            fixed = [*fixed, np.floor(counts.epoch)]
    for column in (*fixed, counts.rank, counts.steps, counts.epochs):
        if isinstance(column, np.ndarray):
            is_steady &= column[1:] == column[0]
    return len(counter) if is_steady.all() else int(is_steady.argmin()) + 1
