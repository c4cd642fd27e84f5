"""A run's checkpoints with their steps and values, and which is the best or the last of them."""

import math
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from runs.checkpoints.listing import Saved
from runs.checkpoints.steps import Placed, Progress, place, points_at
from runs.series.direction import Direction
from runs.series.storage.columns import Points

# A trainer writes `last.pt` within this time of the numbered checkpoint that it repeats.
_SAME_SAVE = timedelta(seconds=60)
# The years 1970 to 9999, which is what a date can hold.
_LATEST_UNIX_TIME = 253_402_000_000


@dataclass(frozen=True, slots=True)
class Checkpoint:
    path: str
    # None where neither the name nor the log tells.
    step: int | float | None
    # The name does not state the step, which was worked out from the log.
    step_is_inferred: bool
    is_on_axis: bool
    # As in the name.
    epoch: int | None
    size_bytes: int | None
    saved_at: datetime
    is_empty: bool
    # It is less than half as large as the one before it, as when a save was cut short.
    is_small: bool
    # The metric's last value up to the step, which may be NaN, and the step of that value.
    value: float | None
    value_step: int | float | None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_whole(self) -> bool:
        return not (self.is_empty or self.is_small)


def checkpoints_of(saved: Sequence[Saved], progress: Progress, metric: Points) -> list[Checkpoint]:
    """Those with no step first, since `last.pt` is usually the newest, and then from the last."""
    placed = place(saved, progress)
    on_axis = {path: each.step for path, each in placed.items() if each.is_on_axis}
    points = dict(zip(on_axis, points_at(metric, [s or 0 for s in on_axis.values()]), strict=True))

    def order(each: Saved) -> tuple[float, float, str]:
        step = placed[each.path].step
        return math.inf if step is None else step, each.modified, each.path

    found, sizes_before = [], dict[str, int]()
    for each in sorted(saved, key=order):
        is_small = 0 < (each.size_bytes or 0) < sizes_before.get(each.series, 0) / 2
        if each.size_bytes and not each.is_empty:
            sizes_before[each.series] = each.size_bytes
        found.append(_checkpoint(each, placed[each.path], points.get(each.path), is_small))
    return found[::-1]


def _checkpoint(
    saved: Saved, placed: Placed, point: tuple[float, float] | None, is_small: bool
) -> Checkpoint:
    return Checkpoint(
        path=saved.path,
        step=placed.step,
        step_is_inferred=placed.is_inferred and placed.step is not None,
        is_on_axis=placed.is_on_axis,
        epoch=saved.counters.epoch,
        size_bytes=saved.size_bytes,
        saved_at=datetime.fromtimestamp(min(max(saved.modified, 0), _LATEST_UNIX_TIME), UTC),
        is_empty=saved.is_empty,
        is_small=is_small and not saved.is_empty,
        value=point[1] if point else None,
        value_step=point[0] if point else None,
    )


def best(checkpoints: Sequence[Checkpoint], direction: Direction) -> Checkpoint | None:
    """Of those that share a value, the one nearest to the step at which it was logged."""
    sign = 1 if direction == "min" else -1
    scored = [
        (sign * each.value, each.step or 0, index)
        for index, each in enumerate(checkpoints)
        if each.is_whole and each.value is not None and math.isfinite(each.value)
    ]
    return checkpoints[min(scored)[2]] if scored else None


def last_before(
    checkpoints: Sequence[Checkpoint], step: float | None, at: datetime, *, has_resumed: bool
) -> Checkpoint | None:
    """The last whole checkpoint from before a change that was made at this step and time.

    Steps decide where they are known, since the host's clock may be off. After a resume, a low
    step may have been trained again since the change, so its time must fit too.
    """
    whole = [each for each in checkpoints if each.is_whole]
    by_step = max(
        (
            each
            for each in whole
            if each.is_on_axis and each.step is not None and step is not None and each.step <= step
            if not has_resumed or each.saved_at <= at
        ),
        key=lambda each: (each.saved_at.timestamp() if has_resumed else 0, each.step),
        default=None,
    )
    by_time = max(
        (each for each in whole if not each.is_on_axis and each.saved_at <= at),
        key=lambda each: each.saved_at,
        default=None,
    )
    if by_step and by_time:
        return by_time if by_time.saved_at > by_step.saved_at + _SAME_SAVE else by_step
    return by_step or by_time
