"""Decides which lines are results, and which step each belongs to.

A line with a step and values is a row at once. Other values belong to the step of their block,
which may stand above, among or below them. Until the first row, they are held, because a config
looks the same: they are results only if they have a measure's name, or are printed again.
"""

from collections.abc import Iterator
from itertools import takewhile
from zlib import crc32

from runs.logs import limits
from runs.logs.formats.console import words
from runs.logs.formats.console.line import Entry, Kind
from runs.logs.formats.console.rows import Rows, checksum
from runs.logs.formats.console.state import State

_MOST_HELD = 200
_MOST_HELD_VALUES = 2000
_MOST_PASSED_OVER = 100
# This many lines of settings are a config.
_CONFIG_LINES = 2
_LONGEST_PERIOD = 30
_NAMES_OF_A_ROW = 5
# A line that is printed this often, with no config between, is a result even if it never changes.
_MANY_REPEATS = 20
_LOGGING_INTERVALS = {2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000}


class Blocks:
    def __init__(self, state: State, rows: Rows) -> None:
        self._state, self._rows = state, rows

    def other(self, entry: Entry) -> None:
        """Take a line that has no values."""
        state, kind = self._state, entry.line.kind
        if kind in (Kind.BLANK, Kind.ERASED, Kind.RULE):
            state.after_gap = True
            state.subjects.heading = entry.line.subject or state.subjects.heading
            if entry.line.phase:
                state.phase = "" if entry.line.phase == "train" else entry.line.phase
        elif kind is Kind.SETTING:
            state.settings += 1
        else:
            state.in_block &= kind is Kind.UNCLEAR
            state.in_recap = kind is Kind.RECAP
            state.has_resumed |= entry.line.is_checkpoint
            state.in_code |= kind is Kind.CODE
            state.settings += _CONFIG_LINES * (kind is Kind.CONFIG)
            state.unclear_lines += kind is Kind.UNCLEAR and not state.in_code
        if not state.rows and state.held and state.held[-1].line.kind is not kind:
            self._hold(entry)

    def values(self, entry: Entry) -> None:
        state, line = self._state, entry.line
        has_counter = bool(line.step or line.epoch)
        if state.in_recap:
            state.in_recap = False
            return
        if not (has_counter or line.has_measure) and "rank" in line.names:
            # Each process says who it is when it starts.
            return
        if line.is_checkpoint and self._rows.is_echo(entry):
            return
        if state.in_code and line.could_be_code and self._is_source(entry):
            return
        if has_counter and line.names:
            self._row(entry)
        elif not state.rows and self._is_placed_by_bar(entry):
            state.held = []
            self._loose(entry)
        elif not state.rows:
            self._hold(entry)
            self._look_for_start()
        elif has_counter:
            self._heading(entry)
        else:
            self._loose(entry)

    def end(self) -> None:
        """At the end of the file, nothing more will say what the held lines are."""
        state = self._state
        if state.doubtful and not state.rows and not state.held and state.settings == 1:
            self._give_row(state.doubtful[0])
        state.doubtful = []
        if len(state.held) >= _MOST_HELD:
            # Earlier lines like these were dropped, and half a series would mislead.
            state.held = []
        held, state.held = [entry for entry in state.held if entry.values], []
        if state.rows:
            is_result = not any(entry.line.names[0] in state.leading for entry in held)
            held = [entry for entry in held if is_result and entry.line.has_measure]
        elif len({entry.line.names for entry in held}) > 1 or state.settings:
            held = [entry for entry in held if entry.line.has_measure and not state.settings]
        for entry in held:
            self._give(entry)

    def _is_placed_by_bar(self, entry: Entry) -> bool:
        is_under_bar = entry.line.has_measure and self._state.main_bar.is_running
        return is_under_bar and not any(map(_is_heading, self._state.held))

    def _is_source(self, entry: Entry) -> bool:
        line = entry.line
        if line.step or line.epoch:
            is_assignment = line.is_explicit and not line.names
            return is_assignment and (line.step or line.epoch) != self._state.heading
        return (
            not all(name in self._state.sources for name in line.names) or not self._state.in_block
        )

    def _row(self, entry: Entry) -> None:
        state = self._state
        if state.doubtful and _counts_on(earlier := state.doubtful.pop(), entry):
            self._give_row(earlier)
        if self._may_be_config(entry):
            state.doubtful, state.in_block = [entry], False
            state.settings += 1
        else:
            self._give_row(entry)

    def _may_be_config(self, entry: Entry) -> bool:
        line, count = entry.line, _count(entry)
        if line.has_measure or count <= 1 or not any(map(words.could_be_setting, line.names)):
            return False
        position = self._rows.position(entry.counts)
        is_current = count == (position.count if line.step else position.epoch)
        is_known = any(name in self._state.sources for name in line.names)
        if is_current or is_known or entry.counts.steps or entry.counts.epochs:
            return False
        return not self._has_changed(entry, count)

    def _give_row(self, entry: Entry) -> None:
        state = self._state
        if state.held and not state.rows:
            self._start_with_heading(entry)
        state.phase = ""
        if state.held and state.leading:
            self._rows.move(entry)
            self._release()
        self._give(entry)
        state.tabled, state.in_block, state.after_gap = [], True, False

    def _start_with_heading(self, row: Entry) -> None:
        """Of what was held, only the counters and an evaluation before training still matter."""
        held, self._state.held = self._state.held, []
        headings = [entry for entry in held if _is_heading(entry)]
        if self._is_start(row, headings):
            for entry in _first_evaluations(held, self._state):
                self._rows.add_before(entry, row)
        if not headings or _is_suspect(held, held.index(headings[-1])):
            return
        if headings[-1].line.epoch or not row.line.step:
            self._rows.move(headings[-1])

    def _is_start(self, row: Entry, headings: list[Entry]) -> bool:
        """Whether training began at 0, to judge by its first row. A resumed run's log does not."""
        count = _count(row)
        if not all(0 <= (each.counts.epoch or 0) <= 1 for each in (*headings[-1:], row)):
            return False
        is_interval = not _LOGGING_INTERVALS.isdisjoint((count, count + 1))
        return count <= 1 or (is_interval and not self._state.has_resumed)

    def _heading(self, entry: Entry) -> None:
        state, line = self._state, entry.line
        name = line.step or line.epoch
        if line.is_explicit and name != state.heading and self._is_in_config(entry):
            state.settings += _CONFIG_LINES
            return
        if not line.epoch and not self._rows.is_step(entry):
            if state.in_block and not (line.counts_batches or line.phase):
                self._loose(_as_value(entry))
            return
        # A sentence may mention any step. Only training's own headings move it back.
        goes_back = (entry.counts.step or 0) < (self._rows.position(entry.counts).count or 0)
        if goes_back and state.step_key and name != state.heading and not line.epoch:
            return
        self._rows.move(entry)
        self._release()
        state.in_block, state.after_gap, state.in_code = True, False, False
        state.phase, state.tabled, state.settings = line.phase, [], 0

    def _is_in_config(self, heading: Entry) -> bool:
        """A trainer that is started again prints its config below the earlier rows."""
        state, epoch = self._state, self._rows.position(heading.counts).epoch
        jumps = epoch is not None and (heading.counts.epoch or 0) > epoch + 1
        return jumps or state.settings >= (_CONFIG_LINES if state.heading else 1)

    def _loose(self, entry: Entry) -> None:
        state, line = self._state, entry.line
        first = line.names[0]
        if line.is_cells and (state.step_key or state.epoch_key):
            # A second table at one step is about something else, such as the best checkpoint.
            if first in state.tabled or len(state.tabled) >= _MOST_HELD:
                return
            state.tabled.append(first)
        is_new = first not in state.sources
        if state.leading and (first in state.leading or state.held or (state.after_gap and is_new)):
            self._hold(entry)
        elif self._is_result(entry):
            self._give(entry)
        elif words.could_be_setting(first):
            state.settings += 1

    def _is_result(self, entry: Entry) -> bool:
        state, line = self._state, entry.line
        sources = [state.sources.get(name) for name in line.names]
        if state.settings >= _CONFIG_LINES:
            if line.has_measure and (len(line.names) > 1 or None not in sources or line.phase):
                return True
            if any(map(words.is_evaluation, line.names)) and line.has_measure:
                return True
        elif line.has_measure:
            return True
        elif "" in sources:
            # `lr: 0.1` is from a config if the rows with steps have their own `lr`.
            return False
        elif None not in sources or (
            state.in_block
            and line.kind is Kind.VALUES
            and entry.counts.rank is None
            and (state.heading or (line.has_signs and not state.settings))
        ):
            return True
        return self._has_changed(entry, self._rows.position(entry.counts).step or state.rows)

    def _has_changed(self, entry: Entry, step: float | None) -> bool:
        """Whether the same names were passed over at an earlier step, with other values."""
        passed_over, key = self._state.passed_over, str(checksum(entry.line.names))
        now = [
            step if step and abs(step) < limits.STEP else 0,
            crc32(repr(list(entry.values)).encode()),
        ]
        before = passed_over.get(key, now)
        if key in passed_over or len(passed_over) < _MOST_PASSED_OVER:
            passed_over[key] = now
        return before[0] < now[0] and (
            before[1] != now[1] or bool(entry.line.step or entry.line.epoch)
        )

    def _give(self, entry: Entry) -> None:
        self._rows.add(entry)
        self._state.settings, self._state.in_code = 0, False

    def _hold(self, entry: Entry) -> None:
        held = self._state.held
        held.append(entry)
        while len(held) > _MOST_HELD or sum(len(e.values) for e in held[:-1]) > _MOST_HELD_VALUES:
            del held[0]

    def _release(self) -> None:
        held, self._state.held = [entry for entry in self._state.held if entry.values], []
        leading = self._state.leading
        first = next((at for at, e in enumerate(held) if e.line.names[0] in leading), len(held))
        for at, entry in enumerate(held):
            if at >= first or entry.line.has_measure:
                self._give(entry)

    def _look_for_start(self) -> None:
        state = self._state
        held = state.held
        if not any(entry.values for entry in held[-_LONGEST_PERIOD:]):
            return
        if start := _first_block(held):
            lead, at = start
            state.held = []
            state.leading = [entry.line.names[0] for entry in lead]
            self._rows.move(held[at])
            for entry in lead:
                self._give(entry)
            state.in_block, state.after_gap, state.settings = True, False, 0
            for entry in held[at + 1 :]:
                if _is_heading(entry):
                    self._heading(entry)
                elif entry.values and entry.line.kind is Kind.VALUES:
                    self._loose(entry)
                else:
                    self.other(entry)
        elif repeated := _stepless_rows(held):
            state.held = []
            for entry in repeated:
                self._give(entry)


def _is_heading(entry: Entry) -> bool:
    return bool(entry.line.step or entry.line.epoch)


def _count(entry: Entry) -> float:
    return (entry.counts.step if entry.line.step else entry.counts.epoch) or 0


def _counts_on(earlier: Entry, later: Entry) -> bool:
    """Whether the later row has the same names at a higher count, or others at the same count."""
    if bool(earlier.line.step) != bool(later.line.step):
        return False
    if earlier.line.names == later.line.names:
        return _count(earlier) < _count(later)
    return _count(earlier) == _count(later)


def _first_evaluations(held: list[Entry], state: State) -> Iterator[Entry]:
    in_config = state.settings > 0
    last_rule = max((at for at, e in enumerate(held) if e.line.kind is Kind.RULE), default=-1)
    for at, entry in enumerate(held):
        line = entry.line
        is_announced = state.phase and at > last_rule and not in_config
        is_result = any(
            words.is_measure(name) and (phase or is_announced or words.is_evaluation(name))
            for name, phase in zip(line.names, line.phases, strict=False)
        )
        # A config's keys have no spaces, so `eval_loss: 0.5` could be one.
        is_key = in_config and len(line.names) == 1 and " " not in line.names[0] and not line.phase
        is_best = any("best" in words.words_of(name) for name in line.names)
        if line.kind is Kind.VALUES and is_result and not (is_key or is_best):
            yield entry


def _as_value(entry: Entry) -> Entry:
    line = type(entry.line)(Kind.VALUES, (entry.line.step,), ("",))
    return Entry(
        line, entry.counts._replace(step=None, steps=None), [entry.counts.step or 0], entry.number
    )


def _is_suspect(held: list[Entry], at: int) -> bool:
    """Whether the counter may be a line of a config, such as `epoch: 100`."""
    near = held[max(0, at - 3) : at + 4]
    count = held[at].counts.step or held[at].counts.epoch or 0
    is_config = any(entry.line.kind in (Kind.SETTING, Kind.CONFIG) for entry in near)
    return held[at].line.is_explicit and is_config and count > 1


def _first_block(held: list[Entry]) -> tuple[list[Entry], int] | None:
    """The lines of the first block that stand before its step, and the place of that step."""
    headings = [at for at, entry in enumerate(held) if _is_heading(entry)]
    if not headings:
        return None
    last = headings[-1]
    earlier = [at for at in headings[:-1] if _rises(held[at], held[last])]
    if earlier:
        first = earlier[-1]
        between = {entry.line.names for entry in held[first + 1 : last] if entry.values}
        before = [entry for entry in held[:first] if entry.values]
        lead = _once(list(takewhile(lambda entry: entry.line.names in between, before[::-1])))
        if lead and held[first].line.may_follow:
            return lead[::-1], first
        if held[-1].values and held[-1].line.names in between:
            return [], first
    # Of a block's counters, the first is its step.
    while last - 1 in headings and held[last - 1].line.step and held[last].line.step:
        if held[last - 1].line.step == held[last].line.step:
            break
        last -= 1
    if _is_suspect(held, last):
        return None
    lead = list(takewhile(lambda e: e.values and e.line.kind is Kind.VALUES, held[:last][::-1]))
    if held[last].line.may_follow and any(_is_training_measure(entry) for entry in lead):
        return lead[::-1], last
    return ([], last) if any(entry.line.has_measure for entry in held[last:]) else None


def _is_training_measure(entry: Entry) -> bool:
    is_initial = {"initial", "init", "baseline", "before"} & set(
        words.words_of(entry.line.names[0])
    )
    return entry.line.has_measure and not is_initial


def _once(entries: list[Entry]) -> list[Entry]:
    """Up to the first line whose names have been seen."""
    names = [entry.line.names for entry in entries]
    return [
        entry
        for _, entry in takewhile(
            lambda e: e[1].line.names not in names[: e[0]], enumerate(entries)
        )
    ]


def _rises(earlier: Entry, later: Entry) -> bool:
    if (earlier.line.step, earlier.line.epoch) != (later.line.step, later.line.epoch):
        return False
    return (earlier.counts.epoch or 0, earlier.counts.step or 0) < (
        later.counts.epoch or 0,
        later.counts.step or 0,
    )


def _stepless_rows(held: list[Entry]) -> list[Entry]:
    """The held lines that repeat as results do, in a log that has no step."""
    lines = [entry for entry in held if entry.values]
    last = held[-1]
    if not last.values:
        return []
    same = [at for at, entry in enumerate(lines) if entry.line.names == last.line.names]
    since = held[held.index(lines[same[0]]) :]
    if len(same) < 4 and any(map(_is_heading, since)):
        # The lines may stand above their step, which the next block will show.
        return []
    if last.line.has_measure and len(same) > 1:
        found = lines[same[0] :]
        if not any(entry.line.kind is Kind.SETTING for entry in found):
            return found
    # A library's notice, such as `Channel 3 on device 0`, also repeats with other numbers.
    is_notice = not last.line.has_signs and len(last.line.names) < _NAMES_OF_A_ROW
    if is_notice or len(same) < 3 or (period := same[-1] - same[-2]) > _LONGEST_PERIOD:
        return []
    found = lines[same[0 if len(same) >= _MANY_REPEATS else -3] :]
    names = [entry.line.names for entry in found]
    breaks = {Kind.SETTING, Kind.CONFIG, Kind.CODE}
    if len(last.line.names) == 1 and not last.line.could_be_code:
        # A model is often described in sentences with one number for each layer.
        breaks.add(Kind.PROSE)
    between = held[held.index(found[0]) :]
    if len(same) >= _MANY_REPEATS:
        between = [entry for entry in between if entry.line.names != last.line.names]
    is_unbroken = breaks.isdisjoint(entry.line.kind for entry in between)
    has_changed = len({repr(list(lines[at].values)) for at in same[-3:]}) == 3
    is_result = has_changed or len(same) >= _MANY_REPEATS
    return found if names[period:] == names[:-period] and is_unbroken and is_result else []
