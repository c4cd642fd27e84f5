"""Places checkpoints on a run's step axis, and finds a metric's value at each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from runs.checkpoints.listing import Saved
from runs.checkpoints.names import Counters
from runs.series.rows import whole
from runs.series.storage.columns import Points

_KERAS_ENDINGS = (".keras", ".h5", ".hdf5")


@dataclass(frozen=True, slots=True)
class Progress:
    """How a run's log counts its progress."""

    # What the axis counts: "step", "epoch" or "episode". Empty where it only counts rows.
    unit: str = ""
    last_step: float = 0
    # The main lines of the log's columns that count an "epoch" or an "iteration".
    counters: Mapping[str, Points] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Placed:
    step: int | float | None = None
    # False where the name states the step itself.
    is_inferred: bool = False
    # Whether `step` is a place on the run's axis, so that metrics can be looked up at it.
    is_on_axis: bool = False


def place(saved: Sequence[Saved], progress: Progress) -> dict[str, Placed]:
    """By path. The checkpoints of one series are judged together."""
    by_series: defaultdict[str, list[Saved]] = defaultdict(list)
    for each in saved:
        by_series[each.series].append(each)
    placed = {}
    for series in by_series.values():
        counters = _with_units([each.counters for each in series], progress)
        shift = _epoch_shift(series[0].path, counters, progress)
        for each, own in zip(series, counters, strict=True):
            found = _place(own, shift, progress)
            placed[each.path] = replace(found, is_inferred=True) if own != each.counters else found
    return placed


def _with_units(series: list[Counters], progress: Progress) -> list[Counters]:
    """A bare number counts steps, or epochs, only if the series has kept up with that count."""
    numbers = sorted({each.number for each in series if each.number is not None})
    if not numbers or not progress.unit:
        return series
    is_by_step = any(each.step is not None for each in series)
    if is_by_step or (progress.unit != "epoch" and _keeps_up(numbers, progress.last_step)):
        return [each if each.number is None else Counters(step=each.number) for each in series]
    epochs = progress.counters.get("epoch")
    if epochs is not None and _keeps_up(numbers, epochs.values[-1]):
        return [Counters(epoch=each.number) for each in series]
    return series


def _keeps_up(numbers: Sequence[int], reached: float) -> bool:
    """The last one is not far ahead of the log, and the log not far past the next one due."""
    interval = numbers[-1] - (numbers[-2] if len(numbers) > 1 else 0)
    return numbers[-1] <= reached * 1.1 + 1 and reached <= (numbers[-1] + interval) * 2


def _epoch_shift(path: str, series: Sequence[Counters], progress: Progress) -> int:
    """What to add to the epochs in these names, where they and the log start counting apart."""
    if (logged := progress.counters.get("epoch")) is None:
        return 0
    if any(each.epoch == 0 for each in series):
        # Ultralytics names its first epoch 0, and logs it as 1.
        return int(logged.values[0] == 1)
    # Keras names its first epoch 1, and logs it as 0.
    return -int(logged.values[0] == 0 and path.endswith(_KERAS_ENDINGS))


def _place(counters: Counters, epoch_shift: int, progress: Progress) -> Placed:
    if (
        counters.step is None
        and counters.iteration is not None
        and "iteration" in progress.counters
    ):
        return _by_column(progress.counters["iteration"], counters.iteration)
    stated = counters.iteration if counters.step is None else counters.step
    if stated is not None and progress.unit == "step":
        return Placed(stated, is_on_axis=True)
    if counters.epoch is not None and "epoch" in progress.counters:
        return _by_column(progress.counters["epoch"], counters.epoch + epoch_shift)
    return Placed(stated)


def _by_column(column: Points, count: int) -> Placed:
    """The step of the last row that is not past this count."""
    within = (column.values <= count).nonzero()[0]
    if not len(within) or count > column.values.max():
        return Placed()
    step = whole(float(column.x[within[-1]]))
    return Placed(step, is_inferred=step != count, is_on_axis=True)


def points_at(line: Points, steps: Sequence[float]) -> list[tuple[float, float] | None]:
    """For each step, the (step, value) of the line's last point up to it.

    It is None where that point is further back than the metric is usually logged.
    """
    if not len(line.x):
        return [None] * len(steps)
    gaps = np.diff(np.unique(line.x))
    # Lightning logs at step 499 what it saves as step 500.
    reach = max(float(np.median(gaps)) if len(gaps) else 0, 1)
    indices = line.x.searchsorted(steps, "right") - 1
    return [
        (whole(float(line.x[index])), float(line.values[index]))
        if index >= 0 and step - line.x[index] <= reach
        else None
        for step, index in zip(steps, indices.tolist(), strict=True)
    ]
