"""Turns the lines that were accepted into rows, each at its step and under its series' names."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import mul
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from runs.logs import limits, ranks
from runs.logs.batch import Column
from runs.logs.collector import Collector
from runs.logs.formats.console import context, units, words
from runs.logs.formats.console.line import Counts, Entry, Line
from runs.logs.formats.console.position import Position
from runs.logs.formats.console.state import State
from runs.logs.names import unused

_TIME_KEY = "timestamp"

# Where a metric's values come from, unless it is an evaluation with a label of its own.
_STEP, _EPOCH, _NO_STEP, _OTHER_LOOP = "", "(epoch)", "(no step)", "(other loop)"
_MOST_SOURCES = 1000
_MOST_RANKS = 256
# After this many rows without one, a step that turns up is some other counter.
_ROWS_BEFORE_A_STEP = 10
_SYNONYMS = {
    (word,)
    for word in ("step", "steps", "iter", "iters", "iteration", "itr", "it", "update", "updates")
}


@dataclass(slots=True)
class _Group:
    """Rows with the same names: their values, one row after another."""

    rows: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Naming:
    """The series of one kind of line."""

    names: tuple[str, ...]
    # What brings each value to its series' unit. It is empty if they are all in it.
    factors: tuple[float, ...]
    # The place of the value that stands for the line, if other lines could be mistaken for it.
    main: int | None


class Taken(NamedTuple):
    """What one line did: it gave a row with these names, or else only moved the counters."""

    line: Line
    number: int
    position: Position
    # Its count became the position's.
    has_counted: bool
    names: tuple[str, ...] = ()
    factors: tuple[float, ...] = ()
    # The row stands at the position, and follows its series' last point at an earlier step.
    is_plain: bool = True


class Repeated(NamedTuple):
    """A row that each round of a cycle gives, and the line on which the first of them starts."""

    line: Line
    names: tuple[str, ...]
    columns: list[Any]
    number: int


class Rows:
    def __init__(self, state: State, out: Collector, lines_before: int) -> None:
        self._state, self._out, self._lines_before = state, out, lines_before
        self._groups: dict[tuple[str, ...], _Group] = defaultdict(_Group)
        self._names: dict[tuple[Any, ...], _Naming] = {}
        self._arrays: list[tuple[str, Column]] = []
        # While it is a list, each line that is taken is noted in it.
        self.taken: list[Taken] | None = None
        # Lines only bring the state up to date, because their rows were added as arrays.
        self.is_catching_up = False

    def position(self, counts: Counts) -> Position:
        positions = self._state.positions
        # A line without a rank is from rank 0, which does most of the printing.
        key = f"{counts.rank:g}" if counts.rank else ""
        if key not in positions:
            if len(positions) >= _MOST_RANKS:
                return positions[max(positions)]
            positions[key] = Position()
        return positions[key]

    def is_step(self, entry: Entry) -> bool:
        """Whether the line's counter is the log's step, or could become it."""
        state, name, count = self._state, entry.line.step, entry.counts.step
        if count is None or not (0 <= count < limits.STEP and count.is_integer()):
            return False
        if not state.step_key:
            return not state.by_epoch and state.stepless_rows < _ROWS_BEFORE_A_STEP
        if name == state.step_key or name in state.aliases:
            return True
        last = self.position(entry.counts).count or 0
        ends = {words.words_of(each)[-1:] for each in (name, state.step_key)}
        # A counter that was printed beside the step counts something else.
        is_synonym = name not in state.sources and (ends <= _SYNONYMS or ends == {("timesteps",)})
        if is_synonym and entry.line.names and count >= last and len(state.aliases) < 10:
            state.aliases.append(name)
            return True
        return False

    def move(self, entry: Entry) -> None:
        """Take the counters of a line without values."""
        line, counts = entry.line, entry.counts
        position = self.position(counts)
        self._take_epoch(entry, position)
        self._state.has_bar = False
        if counts.step is not None and not (line.phase or line.is_bar) and self.is_step(entry):
            total = _total(counts) or position.total
            position.count_to(counts.step, total, batches=line.counts_batches, again=False)
            self._state.heading = line.step
        elif line.epoch and not self._state.step_key:
            self._state.heading = line.epoch
        if self.taken is not None:
            self.taken.append(Taken(line, entry.number, position, _has_counted(counts, position)))

    def add(self, entry: Entry) -> None:
        state, (line, counts, values, number) = self._state, entry
        position = self.position(counts)
        self._take_epoch(entry, position)
        step, source = self._place(entry, position)
        if not state.epoch_key and position.epoch is not None and self._may_take_epoch():
            state.epoch_key = line.epoch or (state.heading if not state.step_key else "") or "epoch"
        own = self._counters(entry, step, position.epoch, source)
        if state.first_rank is None:
            state.first_rank = counts.rank or 0
        rank = None if counts.rank == state.first_rank else counts.rank
        if line.step:
            state.last_phase = line.phase
        phases = (line.phases, state.phase, state.last_phase)
        key = (line.names, line.units, phases, source, rank, *own)
        if (naming := self._names.get(key)) is None:
            naming = self._names[key] = self._naming(line, source, tuple(own), rank)
        series, main = naming.names, naming.main
        if naming.factors:
            values = list(map(mul, values, naming.factors))
        at = step if state.step_key else own.get(state.epoch_key)
        is_plain = self.taken is not None and _is_at_position(counts, step, source, position)
        if main is not None and at is not None:
            is_plain = is_plain and state.subjects.goes_on(series[main], line.subject, at)
            if subject := self._subject(entry, series[main], at, values[main], source):
                # The number of a fold or a class is now part of the name.
                kept = [place for place, name in enumerate(series) if not context.is_index(name)]
                series = tuple(f"{series[place]} ({subject})" for place in kept)
                values, is_plain = [values[place] for place in kept], False
        names = (*own, *series)
        if self.taken is not None:
            has_counted = _has_counted(counts, position)
            self.taken.append(
                Taken(line, number, position, has_counted, names, naming.factors, is_plain)
            )
        if self.is_catching_up:
            return
        group = self._groups[names]
        lines = self._out.row_lines
        group.rows.append(len(lines))
        group.values += own.values()
        group.values += values
        lines.append(max(number - self._lines_before, lines[-1] if lines else 0))
        self._count(line, 1)

    def add_rounds(self, repeated: list[Repeated], rounds: int, length: int) -> None:
        """Add the rows of many rounds of a cycle, which has `length` lines."""
        each_round, lines = np.arange(rounds)[:, None], self._out.row_lines
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, row in enumerate(repeated):
            places[row.names].append(place)
            self._count(row.line, rounds)
        for names, theirs in places.items():
            rows = (len(lines) + each_round * len(repeated) + theirs).ravel()
            table = np.empty((len(names), rounds, len(theirs)))
            for at, place in enumerate(theirs):
                for column, values in zip(table, repeated[place].columns, strict=True):
                    column[:, at] = values
            self._arrays += zip(names, (Column(rows, each.ravel()) for each in table), strict=True)
        starts = each_round * length + [row.number - self._lines_before for row in repeated]
        lines += np.maximum.accumulate(starts.ravel()).clip(lines[-1]).tolist()

    def _count(self, line: Line, rows: int) -> None:
        state = self._state
        state.rows += rows
        if not state.step_key and line.has_measure and not line.phase:
            state.stepless_rows += rows

    def _subject(self, entry: Entry, name: str, step: float, value: float, source: str) -> str:
        line, subjects = entry.line, self._state.subjects
        # The batches of an evaluation all stand at one step.
        is_batch = source is _OTHER_LOOP or (line.phase and line.counts_batches)
        if is_batch or not (line.has_measure or line.subject or subjects.heading):
            return ""
        is_single = source is _STEP and line.step and line.has_measure
        return subjects.place(name, line.subject, step, value if is_single else None)

    def _counters(
        self, entry: Entry, step: float | None, epoch: float | None, source: str
    ) -> dict[str, float]:
        """The columns that place the row."""
        state, (line, counts, _, _) = self._state, entry
        own = {}
        if step is not None and state.step_key:
            own[state.step_key] = step
        if epoch is not None and state.epoch_key:
            own[state.epoch_key] = epoch
        if counts.time is not None:
            own[_TIME_KEY] = counts.time
        if counts.step is not None and (source is _EPOCH or source is _NO_STEP):
            # A counter that is not the log's step is a value like any other.
            is_storable = bool(state.step_key) or abs(counts.step) < limits.STEP
            if is_storable and line.step and not (line.counts_batches or line.phase):
                own[line.step] = counts.step
        return own

    def is_echo(self, entry: Entry) -> bool:
        """Whether the line tells of an earlier step, or only of series that other lines give."""
        line, counts, position = entry.line, entry.counts, self.position(entry.counts)
        reached = position.count if line.step else position.epoch
        if ((counts.step if line.step else counts.epoch) or 0) < (reached or 0):
            return True
        known = self._state.subjects.series
        measures = list(filter(words.is_measure, line.names))
        if measures and measures[0] in known:
            return known[measures[0]].first_subject != line.subject
        is_known = any(name in self._state.sources for name in measures)
        return is_known or bool(self._state.step_key and not line.step)

    def add_before(self, entry: Entry, first_row: Entry) -> None:
        """Add values that were printed before training began, at its step or epoch 0."""
        like, epoch = first_row.line, first_row.counts.epoch
        counts = entry.counts._replace(step=0.0, epoch=epoch and float(math.floor(epoch)))
        if not like.step:
            counts = entry.counts._replace(epoch=0.0)
        line = replace(entry.line, step=like.step, epoch=like.epoch)
        self.add(entry._replace(line=line, counts=counts))

    def finish(self) -> None:
        """Names are added in the order of their first rows, however the rows were grouped."""
        for names, group in self._groups.items():
            rows = np.array(group.rows)
            columns = np.array(group.values).reshape(len(rows), len(names)).T.copy()
            for name, column in zip(names, columns, strict=True):
                self._out.add(name, Column(rows, column))
        for name, array in self._arrays:
            self._out.add(name, array)

    def _may_take_epoch(self) -> bool:
        state = self._state
        return bool(state.step_key) or state.stepless_rows < _ROWS_BEFORE_A_STEP

    def _take_epoch(self, entry: Entry, position: Position) -> None:
        epoch, epochs = entry.counts.epoch, entry.counts.epochs
        if epoch is not None and 0 <= epoch < limits.STEP:
            position.epoch = epoch
            position.epochs = epochs if epochs and math.isfinite(epochs) else position.epochs

    def _place(self, entry: Entry, position: Position) -> tuple[float | None, str]:
        """The row's step, and the source of its values."""
        state, line, counts = self._state, entry.line, entry.counts
        signature = checksum(line.names)
        again = signature == state.last_names
        if counts.step is not None and self.is_step(entry):
            if line.phase and (own := _evaluation_step(entry, position)) is not counts.step:
                return own, _STEP
            if not line.phase and _is_other_loop(entry, position):
                return position.step, _OTHER_LOOP
            total = _total(counts) or (None if again else position.total)
            position.count_to(counts.step, total, batches=line.counts_batches, again=again)
            position.seconds_left = counts.seconds_left
            state.step_key, state.last_names = state.step_key or line.step, signature
            return position.step, _STEP
        if self._takes_bar(entry):
            bar = state.main_bar
            position.count_to(
                bar.place(counts.epoch, again=again), bar.total, batches=True, again=False
            )
            if counts.epoch is not None and not counts.epoch.is_integer() and not position.restarts:
                # Only a bar over the whole run goes with a fraction of an epoch.
                position.restarts = False
            state.step_key, state.last_names = state.step_key or "step", signature
            return position.step, _STEP
        if position.count is not None and not state.step_key:
            state.step_key = state.heading
        if line.is_bar and state.by_epoch and not (line.epoch or line.phase):
            # A second bar under one epoch's heading is an evaluation's.
            is_second, state.has_bar = state.has_bar, True
            return position.step, _OTHER_LOOP if is_second else _EPOCH
        return position.step, _EPOCH if line.epoch else _NO_STEP

    def _takes_bar(self, entry: Entry) -> bool:
        state, line, epoch = self._state, entry.line, entry.counts.epoch
        bar = state.main_bar
        is_before_training = line.is_dict and epoch == 0 and bar.is_running
        if line.step or line.is_bar or not (bar.count or is_before_training):
            return False
        if line.epoch and not line.is_dict and epoch is not None and epoch.is_integer():
            return False
        if bar.used_at is not None:
            return True
        is_free = not (state.step_key or state.epoch_key or state.heading)
        return is_free and self._may_take_epoch() and bool(bar.is_running or bar.erased_at)

    def _naming(self, line: Line, source: str, own: tuple[str, ...], rank: float | None) -> _Naming:
        names, first_units = self._series(line, source, own), self._state.units
        factors = [1.0] * len(names)
        for at, unit in enumerate(line.units):
            if unit and len(first_units) < _MOST_SOURCES:
                first_units.setdefault(names[at], unit)
            factor = units.ratio(unit, first_units.get(names[at], unit)) if unit else 1.0
            if factor is None:
                names[at] = f"{names[at]} ({unit})"
            factors[at] = factor or 1.0
        measures = (at for at, name in enumerate(line.names) if words.is_measure(name))
        # A column of ranks is taken apart later, and a table's row has its label in its names.
        is_apart = not set(ranks.COLUMNS).isdisjoint(line.names) or (
            line.is_cells and all("/" in name for name in line.names)
        )
        return _Naming(
            tuple(name if rank is None else ranks.name_for(name, rank) for name in names),
            tuple(factors) if set(factors) - {1.0} else (),
            None if is_apart or not names else next(measures, len(names) - 1),
        )

    def _series(self, line: Line, source: str, own: tuple[str, ...]) -> list[str]:
        """A name stays with the kind of line that had it first, so that no two series merge."""
        state = self._state
        announced = "" if any(map(words.is_evaluation, line.names)) else state.phase
        taken = dict.fromkeys(own, 1)
        names = []
        for name, phase in zip(line.names, line.phases, strict=True):
            if words.counter_in(name) and len(state.sources) < _MOST_SOURCES:
                state.sources.setdefault(name, _STEP)
            if words.names_a_phase(name) or words.counter_in(name) or name == "rank":
                names.append(unused(name, taken))
                continue
            mine = phase or announced or source
            is_label = bool(phase or announced)
            # Training is sure to need the plain name of a loss.
            is_reserved = is_label and not state.sources and "loss" in name.lower()
            if name not in state.sources and len(state.sources) < _MOST_SOURCES:
                state.sources[name] = _STEP if is_reserved else mine
            first = state.sources.get(name, mine)
            is_alike = (
                not (is_label or line.is_cells)
                and first in (_STEP, _EPOCH, _NO_STEP)
                and (not words.is_measure(name) or (not state.step_key and mine != _OTHER_LOOP))
            )
            if first.lower() != mine.lower() and not is_alike:
                is_training = mine in (_STEP, _EPOCH, _NO_STEP) and first[:1] not in ("", "(")
                label = "train" if is_training else mine or "(step)"
                if mine == _NO_STEP and state.last_phase and not is_training:
                    # It follows an evaluation's batches, so it is their summary.
                    name = f"{state.last_phase} {name}"
                name = f"{name} {label}" if label.startswith("(") else f"{label} {name}"
            names.append(unused(name, taken))
        return names


@lru_cache(maxsize=4096)
def checksum(names: tuple[str, ...]) -> int:
    return crc32("\n".join(names).encode(errors="replace"))


def _has_counted(counts: Counts, position: Position) -> bool:
    return counts.step is not None and position.count is counts.step


def _is_at_position(counts: Counts, step: float | None, source: str, position: Position) -> bool:
    is_placed_by_bar = source is _STEP and counts.step is None
    return step == position.step and source is not _OTHER_LOOP and not is_placed_by_bar


def _total(counts: Counts) -> float | None:
    return counts.steps if counts.steps and 0 < counts.steps < limits.STEP else None


def _evaluation_step(entry: Entry, position: Position) -> float | None:
    """An evaluation may count its own batches, and then it stands where training does."""
    line, count, total = entry.line, entry.counts.step, entry.counts.steps
    if line.counts_batches or position.restarts or count is None:
        return position.step
    if position.count is None:
        return count if total is None or not line.epoch else None
    if (total and total != position.total) or count * 2 < position.count:
        return position.step
    # Adding makes a new number, so that a late result does not move training back.
    return count if count >= position.count else position.offset + count


def _is_other_loop(entry: Entry, position: Position) -> bool:
    """Whether the counter belongs to a loop beside training's, such as an unlabelled evaluation."""
    line, total = entry.line, entry.counts.steps
    if not (line.counts_batches and total and position.total and position.count is not None):
        return False
    if position.epoch is None:
        return total < position.total and position.has_finished_loop
    if math.floor(position.epoch) != position.counted_in:
        return False
    return total != position.total
