"""Makes one row for each count of a bar, however often the bar is drawn."""

from dataclasses import replace
from functools import lru_cache

from runs.logs.formats.console import words
from runs.logs.formats.console.blocks import Blocks
from runs.logs.formats.console.line import Entry
from runs.logs.formats.console.rows import Rows
from runs.logs.formats.console.state import State

# A buffer of printed lines may be written all at once.
_MOST_UNDER_BAR = 200


class Redraws:
    """The last drawing at a count has its values, so each is held until the next is known."""

    def __init__(self, state: State, blocks: Blocks, rows: Rows) -> None:
        self._state, self._blocks, self._rows = state, blocks, rows
        # How many drawings gave only those of their values that had changed.
        self.filtered = 0

    def draw(self, entry: Entry, *, ends_line: bool) -> None:
        state, line, counts = self._state, entry.line, entry.counts
        if not line.names:
            self._draw_without_values(entry)
            if not state.main_bar.is_behind:
                self.release()
            return
        self.release()
        is_complete = counts.drawn == counts.steps
        if not state.step_key and not line.phase and line.counts_batches:
            has_epoch = line.epoch or state.epoch_key or any(e.line.epoch for e in state.held)
            state.by_epoch |= bool(is_complete and has_epoch and not state.drawing)
            if state.by_epoch and not is_complete:
                return
        # An evaluation's bar stands at one step, so only its last drawing counts.
        count = None if line.phase else counts.drawn
        drawn_at = f"{line.phase} {counts.epoch} {count} {counts.steps} {counts.rank}"
        if drawn_at != state.drawn_at:
            self.flush()
            state.drawn_at, state.is_drawing_given = drawn_at, False
        shown = dict(zip(line.names, map(float.hex, entry.values), strict=True))
        is_fresh, state.shown = shown != state.shown, shown
        # A bar that starts again still shows the values of the epoch before.
        if counts.drawn or is_fresh or state.drawing:
            state.drawing = [entry]
        if ends_line and (is_complete or (is_fresh and not line.phase)):
            self.flush()

    def flush(self) -> None:
        state = self._state
        if not state.drawing:
            return
        entry = state.drawing.pop()
        line, is_complete = entry.line, entry.counts.drawn == entry.counts.steps
        values = state.shown
        is_plain = not (line.phase or state.is_drawing_given or _any_carried(line.names))
        is_repeat = is_plain and is_complete and state.is_bar_ahead and values == state.given
        kept = list(range(0 if is_repeat else len(values)))
        if not is_plain:
            self.filtered += 1
            kept = [
                at
                for at, (name, value) in enumerate(values.items())
                if self._is_new(name, value, entry, is_complete=is_complete)
            ]
        if not line.phase:
            state.given = values
            state.is_bar_ahead = entry.counts.drawn == 0 or (state.is_bar_ahead and not is_complete)
        state.is_drawing_given = True
        if len(kept) < len(values):
            entry = entry._replace(
                line=line.with_only(kept), values=[entry.values[at] for at in kept]
            )
        if kept:
            self._blocks.values(entry)
        elif is_repeat and state.step_key:
            # The row has no values, but it shows that training has reached this step.
            self._rows.add(entry)

    def keeps(self, entry: Entry) -> bool:
        """Keep values that were printed while the bar was erased, until it is drawn again."""
        waiting = self._state.under_bar
        if entry.values and not entry.line.step and len(waiting) < _MOST_UNDER_BAR:
            waiting.append(entry)
            return True
        self.release()
        return False

    def release(self) -> None:
        state = self._state
        waiting, state.under_bar, state.main_bar.is_behind = state.under_bar, [], False
        for entry in waiting:
            self._blocks.values(entry)

    def interrupt(self, entry: Entry) -> None:
        """Another line was printed. After a new epoch's heading, the same count is a new one."""
        self.flush()
        if entry.line.epoch and not entry.line.names:
            self._state.drawn_at, self._state.given = "", {}

    def _is_new(self, name: str, value: str, entry: Entry, *, is_complete: bool) -> bool:
        state, before = self._state, self._state.given.get(name)
        if entry.line.phase:
            return not state.is_drawing_given
        is_carried = _any_carried((name,))
        if state.is_drawing_given:
            return value != before and (before is None or is_complete or is_carried)
        return value != before or not is_carried or state.by_epoch

    def _draw_without_values(self, entry: Entry) -> None:
        state, line, counts = self._state, entry.line, entry.counts
        if line.phase:
            return
        if not line.epoch:
            if line.counts_batches and counts.drawn is not None:
                state.main_bar.draw(counts.drawn, counts.steps, counts.seconds_left)
        elif counts.epoch != self._rows.position(counts).epoch and not self._is_held(entry):
            self.flush()
            heading = replace(line, step="", counts_batches=False, is_bar=False, may_follow=False)
            self._blocks.values(Entry(heading, counts._replace(step=None), [], entry.number))

    def _is_held(self, entry: Entry) -> bool:
        waiting = [*self._state.held[-1:], *self._state.drawing]
        return any(each.counts.epoch == entry.counts.epoch for each in waiting)


@lru_cache(maxsize=1024)
def _any_carried(names: tuple[str, ...]) -> bool:
    """A training bar goes on showing the last evaluation's and the last epoch's results."""
    return any(words.is_evaluation(name) or name.endswith("_epoch") for name in names)
