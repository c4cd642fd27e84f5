"""Where training stands, from the counters that were printed so far."""

import math
from dataclasses import dataclass, field

from runs.logs import limits

_MOST_ERASURES = 500
# tqdm draws at most ten times a second, so it skips the counts of a faster loop.
_SLOW_STEP_SECONDS = 0.25


@dataclass(slots=True)
class Position:
    """A counter that starts again with each epoch is turned into a step that keeps rising."""

    epoch: float | None = None
    epochs: float | None = None
    # The counter as printed, its total, and how much it last rose.
    count: float | None = None
    total: float | None = None
    stride: float = 1
    # The whole epoch in which it was printed, and the steps before that epoch.
    counted_in: float | None = None
    offset: float = 0
    epoch_length: float = 0
    # Whether it starts again with each epoch. That is not known until an epoch has ended.
    restarts: bool | None = None
    counts_batches: bool = False
    seconds_left: float | None = None

    @property
    def step(self) -> float | None:
        return None if self.count is None else self.offset + self.count

    @property
    def has_finished_loop(self) -> bool:
        if self.count is None or not self.total:
            return False
        is_due = self.seconds_left is not None and self.seconds_left <= 1
        return self.count + self.stride >= self.total or (is_due and self.count * 2 > self.total)

    @property
    def budget(self) -> float | None:
        """The step at which the run will end, if the counters say so."""
        if not self.total:
            return None
        if self.restarts is False or (self.restarts is None and self.epoch is None):
            return self.total
        if self.epochs and self.counted_in is not None and (self.restarts or self.counts_batches):
            return self.offset + (self.epochs - self.counted_in + 1) * self.total
        return None

    def count_to(self, count: float, total: float | None, *, batches: bool, again: bool) -> None:
        """`again` says that the line has the same names as the previous one with a counter."""
        epoch = None if self.epoch is None else math.floor(self.epoch)
        if self.count is not None:
            if epoch != self.counted_in and epoch is not None:
                passed = 1 if self.counted_in is None else epoch - self.counted_in
                if passed > 0 and not self.restarts:
                    is_same = count == self.count and (again or count == total)
                    self.restarts = count < self.count or is_same
                if self.restarts:
                    self._move(passed, count)
            elif count < self.count and batches and epoch is None and self.has_finished_loop:
                self.restarts = True
                self._move(1, count)
            elif count > self.count:
                self.stride = count - self.count
        self.count, self.total, self.counted_in = count, total, epoch
        self.counts_batches = batches

    def _move(self, epochs: float, count: float) -> None:
        last = self.count or 0
        if self.total and last <= self.total:
            self.epoch_length = self.total
        elif epochs > 0:
            self.epoch_length = last + (count == 0)
        self.offset = max(0, self.offset + epochs * self.epoch_length)


@dataclass(slots=True)
class MainBar:
    """A bar without values, which may be the only thing that has the step of what is printed."""

    count: float = 0
    total: float | None = None
    seconds_left: float | None = None
    # The counts at which it was erased for a message. Buffering can make the message come later.
    erased_at: list[float] = field(default_factory=list)
    # It was erased at a count that it may have skipped, which its next drawing will show.
    is_behind: bool = False
    # The count and the epoch of the last row that it placed.
    used_at: float | None = None
    used_in: float | None = None
    # The count and the total of a shorter bar, if one was drawn since this one.
    shorter: list[float] = field(default_factory=list)

    @property
    def is_running(self) -> bool:
        return self.total is not None and self.count < self.total

    def draw(self, count: float, total: float | None, seconds_left: float | None) -> None:
        """A shorter bar is an evaluation's, or some other inner loop's."""
        if total is None or not (0 <= count < limits.STEP and 0 <= total < limits.STEP):
            return
        if self.total and total < self.total and (self.is_running or self.used_at is not None):
            self.shorter = [count, total]
            return
        self.shorter = []
        if total != self.total or count < self.count:
            self.erased_at, self.used_in = [], None
        self.count, self.total, self.seconds_left = count, total, seconds_left
        if self.is_behind:
            self.is_behind = False
            self._note_erasure()

    def erase(self) -> None:
        steps_left = (self.total or 0) - self.count
        self.is_behind = (self.seconds_left or 0) < steps_left * _SLOW_STEP_SECONDS
        if not self.is_behind:
            self._note_erasure()

    def _note_erasure(self) -> None:
        is_new = self.count != self.used_at and self.count not in self.erased_at[-1:]
        if self.count and is_new and len(self.erased_at) < _MOST_ERASURES:
            self.erased_at.append(self.count)

    def place(self, epoch: float | None, *, again: bool) -> float:
        """The count at which a row was logged. `again` is as for `Position.count_to`."""
        if self.shorter and epoch is not None and epoch < (self.used_in or 0):
            # The epoch has gone back, so the shorter bar is that of a new start.
            (self.count, self.total), self.shorter = self.shorter, []
            self.erased_at, self.used_in = [], None
        counts = [*self.erased_at, self.count]
        if epoch is None:
            count = self.count
        elif self.used_at is not None and epoch == self.used_in and not again:
            # An epoch that is rounded may be the same at a later step.
            has_grown = (counts[0] - self.used_at) * epoch > self.used_at * 0.01
            count = self.used_at if has_grown else counts[0]
        elif self.used_at and self.used_in and self.used_in >= 0.1:
            expected = epoch * self.used_at / self.used_in
            count = min(counts, key=lambda each: abs(each - expected))
        else:
            count = counts[0]
        self.erased_at = [each for each in self.erased_at if each > count]
        self.used_at, self.used_in = count, epoch
        return count
