"""Reads lines as arrays, where a trainer prints the same kinds of lines again and again.

A cycle is those lines, and a round is one printing of them. The first rounds are read line by line.
If they leave the state as it was, but for the counters, then each further round whose counters go
on in the same way gives rows of the same kind, and only its numbers are needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runs.logs import limits
from runs.logs.formats.console import templates
from runs.logs.formats.console.line import Counts, Entry, Kind
from runs.logs.formats.console.rows import Repeated, Taken
from runs.logs.formats.console.state import State
from runs.logs.formats.console.templates import Template

# This many rounds are worth reading as arrays, and this many lines must recur to suggest a cycle.
FEWEST_ROUNDS = 24
SAMPLE_LINES = 24
MOST_LINES = 256
# A round's rows depend on lines up to two rounds back: a bar's row comes with its next drawing.
SETTLING_ROUNDS = 3


class Meanings:
    """Numbers the lines, so that two have one number if they say the same apart from their numbers.

    Their shapes may differ, as in a bar's drawing or a table's padding.
    """

    def __init__(self, shapes: list[str]) -> None:
        self._shapes = shapes
        self._of_lines = np.empty(len(shapes), np.int32)
        self._known_lines = 0
        self._of_shapes = _OfShapes(())

    def between(self, start: int, stop: int, header: tuple[str, ...]) -> NDArray[np.int32]:
        if header != self._of_shapes.header:
            self._of_shapes, self._known_lines = _OfShapes(header), start
        known = max(start, self._known_lines)
        if new := self._shapes[known:stop]:
            found = np.fromiter(map(self._of_shapes.__getitem__, new), np.int32, len(new))
            self._of_lines[known:stop], self._known_lines = found, known + len(new)
        return self._of_lines[start:stop]


class _OfShapes(dict[str, int]):
    def __init__(self, header: tuple[str, ...]) -> None:
        self.header = header
        self._numbers: dict[str, int] = {}

    def __missing__(self, shape: str) -> int:
        # A very long line may be past the limit of values, which is checked before it is parsed.
        is_long = len(shape) > limits.COLUMNS
        meaning = shape if is_long else templates.of_shape(shape, self.header).meaning
        self[shape] = self._numbers.setdefault(meaning, len(self._numbers))
        return self[shape]


def likely_length(meanings: NDArray[np.int32]) -> int:
    """After how many lines the first few recur. It is 0 if they do not."""
    sample = meanings[:SAMPLE_LINES].tobytes()
    return max(meanings.tobytes().find(sample, meanings.itemsize), 0) // meanings.itemsize


def count_rounds(meanings: NDArray[np.int32], length: int) -> int:
    return (length + _leading(meanings[length:] == meanings[:-length])) // length


@dataclass(frozen=True, slots=True)
class Cycle:
    # The number of its first line in the file, and its number of lines.
    start: int
    length: int
    # By their place in a round. Each count and value is an array over the rounds, or a constant.
    entries: dict[int, Entry]

    @classmethod
    def of(
        cls, start: int, lines: Sequence[tuple[Template, int]], table: NDArray[np.float64]
    ) -> "Cycle | None":
        """Each line comes with how many numbers it has. `table` has a row for each round."""
        entries, box, columns, at = {}, [], list(table.T), 0
        for place, (template, width) in enumerate(lines):
            (line, counts, values), *others = template.lines
            if others:
                return None
            numbers, at = template.numbers(columns[at : at + width]), at + width
            entry = Entry(line, Counts._make(counts(numbers)), values(numbers), place)
            if line.kind is Kind.BOX:
                box.append(entry)
                continue
            if box and line.kind is not Kind.BLANK:
                if whole := templates.box_as_line(box):
                    entries[whole.number] = whole
                box = []
            entries[place] = entry
        return None if box else cls(start, len(lines), dict(sorted(entries.items())))

    def is_plain(self, state: State) -> bool:
        """Whether it has no line that changes how others are read, or that needs its numbers."""
        return not any(
            (line.is_bar and (line.phase or not line.names or not state.step_key))
            or (line.kind is Kind.ERASED and state.main_bar.total is not None)
            or (line.kind is Kind.HEADER and list(line.names) != state.header)
            or (line.kind is Kind.RULE and line.subject)
            or (line.step and not state.step_key)
            or (line.epoch and not (line.names or state.step_key or line.epoch == state.heading))
            for line, *_ in self.entries.values()
        )

    def steady_rounds(self, fixed: NDArray[np.float64], *, by_step: bool) -> int:
        """For how many rounds the counter goes on as it began, while all other counts stay.

        `fixed` has a row for each round, with the numbers that are part of a name or a date.
        """
        rounds = len(fixed)
        counts = [entry.counts for entry in self.entries.values()]
        step, steps, epoch, epochs, drawn = (
            _side_by_side([getattr(each, name) for each in counts], rounds)
            for name in ("step", "steps", "epoch", "epochs", "drawn")
        )
        counter = step if by_step else epoch
        if not counter.size:
            return 0
        # A line with a count of 0 or 1 is judged by other rules.
        checks = [_counts_on(counter), counter > 1, counter < limits.STEP, fixed == fixed[0]]
        checks += [each == each.flat[0] for each in (steps, epochs) if each.size]
        ranks = [each.rank for each in counts if each.step is not None or each.epoch is not None]
        ranks += [e.counts.rank for e in self.entries.values() if e.values]
        if any(rank is not None for rank in ranks):
            rank = _side_by_side([-1.0 if each is None else each for each in ranks], rounds)
            checks.append(rank == rank.flat[0])
        if by_step:
            checks.append(step == np.floor(step))
        if by_step and epoch.size:
            # A bar's row ends where its epoch changes by even a fraction.
            whole = epoch if drawn.size else np.floor(epoch)
            checks += [whole == whole.flat[0], epoch >= 0, epoch < limits.STEP]
        if drawn.size:
            checks += [_counts_on(drawn), drawn > 0]
            checks += [drawn != steps.flat[0]] if steps.size else []
        return _leading(np.asarray(np.concatenate(checks, axis=1).all(axis=1)))

    def further_rows(self, taken: list[Taken], rounds: int, state: State) -> list[Repeated] | None:
        """The rows after the settling rounds, given what the last of those did with its lines."""
        position = taken[0].position
        step: Any = None
        epoch: Any = position.epoch
        rows = []
        # Values that stand before a round's counter take it from the round before.
        for rounds_back in (1, 0):
            for each in taken:
                its_round, place = divmod(each.number - self.start, self.length)
                entry, first = self.entries.get(place), its_round + 1 - rounds_back
                if not entry or entry.line != each.line or its_round < 1 or not each.is_plain:
                    return None
                span = slice(first, first + rounds - SETTLING_ROUNDS)
                counts = entry.counts
                if each.has_counted:
                    step = position.offset + _within(counts.step, span)
                if counts.epoch is not None:
                    epoch = _within(counts.epoch, span)
                if rounds_back or not each.names:
                    continue
                values = [_within(value, span) for value in entry.values]
                keys = (step, epoch if state.epoch_key else None, _within(counts.time, span))
                columns = [key for key in keys if key is not None]
                columns += map(mul, values, each.factors) if each.factors else values
                if len(columns) != len(each.names):
                    return None
                rows.append(Repeated(each.line, each.names, columns, each.number + self.length))
        is_counted = isinstance(step if state.step_key else epoch, np.ndarray)
        return rows if is_counted else None


def _within(numbers: Any, span: slice) -> Any:
    return numbers[span] if isinstance(numbers, np.ndarray) else numbers


def _side_by_side(counts: list[Any], rounds: int) -> NDArray[np.float64]:
    """A column for each line that has the count."""
    counts = [each for each in counts if each is not None]
    table = np.empty((rounds, len(counts)))
    for column, each in enumerate(counts):
        table[:, column] = each
    return table


def _counts_on(counts: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each count rises or stays as its line's did in the second round. One must rise."""
    before = np.append(-np.inf, counts.ravel()[:-1]).reshape(counts.shape)
    rises = counts > before
    is_alike = rises == rises[1]
    is_alike[0, 0] = rises[1].any()
    return is_alike & (counts >= before)


def _leading(checks: NDArray[np.bool_]) -> int:
    return len(checks) if checks.all() else int(checks.argmin())
