"""Reads console output, line by line. The rows do not depend on how the lines are batched."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.formats.console import cycles, shapes, templates
from runs.logs.formats.console.blocks import Blocks
from runs.logs.formats.console.cycles import Cycle
from runs.logs.formats.console.line import Counts, Entry, Kind
from runs.logs.formats.console.redraws import Redraws
from runs.logs.formats.console.rows import Rows, Taken
from runs.logs.formats.console.state import State
from runs.logs.formats.console.templates import Template
from runs.logs.names import Names

# Each search for a cycle that fails doubles the lines until the next, up to this many.
_LONGEST_PAUSE = 511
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
        self._meanings = cycles.Meanings(self._split.shapes)
        # The next line, and the place of its first number.
        self._number = self._start = 0
        self._header = tuple(state.header)
        self._rows = Rows(state, out, lines_before)
        self._blocks = Blocks(state, self._rows)
        self._redraws = Redraws(state, self._blocks, self._rows)

    def take_lines(self) -> Iterator[int]:
        """Yields the number of each line that it took on its own."""
        state, count = self._state, len(self._lines)
        search_at, pause = 0, 1
        while self._number < count:
            if self._number >= search_at and state.rows and not state.box:
                if self._take_cycle():
                    pause = 1
                    continue
                # An odd pause does not meet a cycle of two lines at the same line each time.
                search_at, pause = self._number + pause, min(2 * pause + 1, _LONGEST_PAUSE)
            self._take_line()
            yield self._number - 1

    def finish(self, *, ended: bool) -> None:
        if ended:
            self._redraws.release()
            self._redraws.flush()
            self._close_box()
            self._blocks.end()
        self._rows.finish()

    def _take_line(self) -> None:
        number, start, shape = self._number, self._start, self._split.shapes[self._number]
        width = shape.count(shapes.GAP)
        self._number, self._start = number + 1, start + width
        if width > limits.COLUMNS:
            self._out.bad_line(number, f"The line has more than {limits.COLUMNS:,} values.")
            return
        template = self._template(shape, start)
        numbers = template.numbers(self._split.values[start : start + width].tolist())
        number += self._lines_before
        for line, counts, values in template.lines:
            self._take(Entry(line, Counts._make(counts(numbers)), values(numbers), number))

    def _template(self, shape: str, start: int) -> Template:
        template = templates.of_shape(shape, self._header)
        if not template.spelled:
            return template
        spelled = tuple([self._split.numbers.written(start + slot) for slot in template.spelled])
        return templates.of_shape(shape, self._header, spelled)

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
        box, self._state.box = self._state.box, []
        if entry := templates.box_as_line(box):
            self._blocks.values(entry)

    def _take_cycle(self) -> bool:
        """Take the steady rounds of a cycle that starts here. If it fails, it may take a few."""
        if not (found := self._find_cycle()):
            return False
        cycle, rounds = found
        state, rows, settling = self._state, self._rows, cycles.SETTLING_ROUNDS
        first_line, first_number = self._number, self._start
        self._take_round(cycle)
        width = self._start - first_number
        before = self._take_round(cycle), state.without_counters(), self._redraws.filtered
        taken = self._take_round(cycle)
        moved_back = [each._replace(number=each.number - cycle.length) for each in taken]
        is_settled = before == (moved_back, state.without_counters(), self._redraws.filtered)
        waits_long = any(entry.number < cycle.start + cycle.length for entry in state.held)
        if not (is_settled and taken) or waits_long:
            return False
        if not (repeated := cycle.further_rows(taken, rounds, state)):
            return False
        rows.add_rounds(repeated, rounds - settling, cycle.length)
        self._number = first_line + (rounds - settling) * cycle.length
        self._start = first_number + (rounds - settling) * width
        rows.is_catching_up = True
        for _ in range(settling * cycle.length):
            self._take_line()
        rows.is_catching_up = False
        return True

    def _take_round(self, cycle: Cycle) -> list[Taken]:
        taken = self._rows.taken = []
        for _ in range(cycle.length):
            self._take_line()
        self._rows.taken = None
        return taken

    def _find_cycle(self) -> tuple[Cycle, int] | None:
        """The cycle that starts here and its steady rounds, if there are enough of them."""
        if len(self._lines) - self._number < cycles.FEWEST_ROUNDS:
            return None
        length = cycles.likely_length(self._meanings_ahead(cycles.SAMPLE_LINES + cycles.MOST_LINES))
        if not length:
            return None
        # tqdm draws each count twice if the trainer sets the bar's values.
        return self._cycle_of(length) or (self._cycle_of(2) if length == 1 else None)

    def _meanings_ahead(self, lines: int) -> NDArray[np.int32]:
        return self._meanings.between(self._number, self._number + lines, self._header)

    def _cycle_of(self, length: int) -> tuple[Cycle, int] | None:
        number, start, split = self._number, self._start, self._split
        rounds = reach = cycles.FEWEST_ROUNDS
        if cycles.count_rounds(self._meanings_ahead(reach * length), length) < reach:
            return None
        lines, spelled, width = [], [], 0
        for shape in split.shapes[number : number + length]:
            if (own := shape.count(shapes.GAP)) > limits.COLUMNS:
                return None
            lines.append((self._template(shape, start + width), own))
            spelled += [width + slot for slot in templates.of_shape(shape, self._header).spelled]
            width += own
        # Looking further only while the rounds stay steady keeps the work in proportion.
        while rounds == reach:
            reach *= 8
            rounds = cycles.count_rounds(self._meanings_ahead(reach * length), length)
            table = split.values[start : start + rounds * width].reshape(rounds, width)
            cycle = Cycle.of(number + self._lines_before, lines, table)
            if not (cycle and cycle.is_plain(self._state)):
                return None
            rounds = cycle.steady_rounds(table[:, spelled], by_step=bool(self._state.step_key))
            rounds = self._before_ended_bar(cycle, rounds)
        return (cycle, rounds) if cycle and rounds >= cycles.FEWEST_ROUNDS else None

    def _before_ended_bar(self, cycle: Cycle, rounds: int) -> int:
        """A drawing that ends its line gives its row sooner, depending on its values."""
        for place in (place for place, entry in cycle.entries.items() if entry.line.is_bar):
            start = self._number + place
            drawings = self._lines[start : start + rounds * cycle.length : cycle.length]
            rounds = len(bytes(map(itemgetter(-1), drawings)).partition(b"\n")[0])
        return rounds
