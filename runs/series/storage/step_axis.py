"""Where each row stands on the step axis, where a run resumed, and what that superseded.

Every decision uses earlier rows only, so the result does not depend on how rows are batched.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from runs.logs.batch import Batch
from runs.series.storage.columns import ColumnNames, Floats, Integers, Mask, Table, carried, runs_of

# A row with a larger step counts as having none, so that no sum or difference of steps overflows.
MAX_STEP = 1e100


@dataclass(frozen=True, slots=True)
class AxisKeys:
    step: str = ""
    epoch: str = ""
    time: str = ""


@dataclass(slots=True)
class Axis:
    """The state from earlier rows that is needed to place the next row."""

    x: float = 0.0
    step: float | None = None
    epoch: float | None = None
    # For a step that restarts with each epoch: [epoch, what to add from it on], by epoch.
    offsets: list[list[float]] = field(default_factory=list)
    # By column, the x of its latest point; -inf before its first.
    last_x: Floats = field(default_factory=lambda: np.empty(0))

    def place(self, table: Table, names: ColumnNames, keys: AxisKeys) -> tuple[Floats, Integers]:
        """Return each row's x, and the rows at which some metric goes back."""
        known, self.last_x = self.last_x, np.full(names.width, -np.inf)
        self.last_x[: len(known)] = known
        is_metric = np.ones(names.width, np.bool_)
        is_metric[[c for key in (keys.step, keys.epoch, keys.time) if (c := names.column(key))]] = 0

        steps = table.dense(names.column(keys.step))
        steps[np.abs(steps) >= MAX_STEP] = np.nan
        if not keys.step:
            x = np.arange(table.start, table.stop, dtype=np.float64)
        elif keys.epoch and keys.epoch != keys.step:
            epochs = table.dense(names.column(keys.epoch))
            x = self._within_epochs(table.where(is_metric[table.columns]), steps, epochs)
        else:
            x = carried(steps, self.x)
        self.x = float(x[-1])
        return x, self._resumes(table, x, is_metric)

    def _resumes(self, table: Table, x: Floats, is_metric: Mask) -> Integers:
        starts, stops = runs_of(table.columns)
        columns = table.columns[starts]
        now = x[table.rows - table.start]
        before = np.empty_like(now)
        before[1:] = now[:-1]
        before[starts] = self.last_x[columns]
        self.last_x[columns] = now[stops - 1]
        back = (now < before).nonzero()[0]
        return np.unique(table.rows[back[is_metric[table.columns[back]]]]) if len(back) else back

    def _within_epochs(self, metrics: Table, steps: Floats, epochs: Floats) -> Floats:
        x = np.empty(len(steps))
        history = _History(metrics, x, self.last_x)
        epochs = carried(epochs, np.nan if self.epoch is None else self.epoch)
        for index, (step, epoch) in enumerate(zip(steps.tolist(), epochs.tolist(), strict=True)):
            if math.isfinite(step):
                self._count(step, None if math.isnan(epoch) else epoch, history, index)
            x[index] = self.x
        return x

    def _count(self, step: float, epoch: float | None, history: "_History", index: int) -> None:
        fell = self.step is not None and step < self.step
        if fell and epoch is not None and self.epoch is not None:
            if epoch > self.epoch:
                self._restart(step, epoch)
            elif epoch == self.epoch and self._counts_own_iterations(
                history, index, step + self._offset(epoch)
            ):
                return
        self.step, self.epoch, self.x = step, epoch, step + self._offset(epoch)

    def _restart(self, step: float, epoch: float) -> None:
        while self.offsets and self.offsets[-1][0] >= epoch:
            self.offsets.pop()
        # A counter that starts from 0 must still land after the last row of the epoch before.
        self.offsets.append([epoch, self.x if step > 0 else self.x - step + 1])

    def _offset(self, epoch: float | None) -> float:
        if not self.offsets or epoch is None:
            return 0.0
        after = bisect_right(self.offsets, epoch, key=itemgetter(0))
        return self.offsets[after - 1][1] if after else 0.0

    def _counts_own_iterations(self, history: "_History", index: int, x: float) -> bool:
        """Whether the row counts iterations of its own, as an evaluation after an epoch does.

        Such a row stays where training is. In a real resume, most of a row's metrics go back;
        and where none does, a step that never restarts is used as it is written.
        """
        before = history.previous_x(index)
        going_back = int((before > x).sum())
        return going_back * 2 < len(before) and (going_back > 0 or bool(self.offsets))


class _History:
    """Finds the previous x of each metric in a row, while `x` is still being filled."""

    def __init__(self, metrics: Table, x: Floats, last_x: Floats) -> None:
        self._metrics, self._x, self._last_x = metrics, x, last_x
        self._order = np.argsort(metrics.rows, kind="stable")
        self._rows = metrics.rows[self._order] - metrics.start

    def previous_x(self, index: int) -> Floats:
        metrics = self._metrics
        points = self._order[slice(*self._rows.searchsorted([index, index + 1]))]
        columns = metrics.columns[points]
        in_table = (points > 0) & (metrics.columns[points - 1] == columns)
        earlier = self._x[metrics.rows[points - 1] - metrics.start]
        return np.where(in_table, earlier, self._last_x[columns])


def goes_back(x: Floats, before: float = -np.inf) -> Mask:
    """Which of one metric's points are resumes."""
    return x < np.append(before, x[:-1])


def ceilings(resumed_to: Floats) -> Floats:
    """For each entry, the lowest x that a later one resumes to; entries that do not are +inf."""
    return np.append(np.minimum.accumulate(resumed_to[::-1])[::-1], np.inf)[1:]


def superseded(x: Floats, ceiling: float | Floats = np.inf) -> Mask:
    """Which of one metric's points leave the main line; `ceiling` is from resumes after these."""
    return x >= np.minimum(ceilings(np.where(goes_back(x), x, np.inf)), ceiling)


class ResumeCounter:
    """Counts the resumes of a log that is not stored, and notes each column's range of steps."""

    def __init__(self) -> None:
        self.resumes = 0
        # By name: the x of its first finite value, and that of its last.
        self.spans: dict[str, tuple[float, float]] = {}
        self._rows = 0
        self._axis = Axis()
        self._names = ColumnNames()

    def add(self, batch: Batch, keys: AxisKeys) -> None:
        if batch.rows:
            table = Table.of_batch(batch, self._rows, self._names)
            x, resumes = self._axis.place(table, self._names, keys)
            self.resumes += len(resumes)
            for name, column in batch.columns.items():
                if len(at := x[column.rows[np.isfinite(column.values)]]):
                    first = self.spans[name][0] if name in self.spans else float(at[0])
                    self.spans[name] = (first, float(at[-1]))
            self._rows = table.stop
