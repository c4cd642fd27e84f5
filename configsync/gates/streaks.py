"""Finds the rows on which a condition holds, and says what each of its parts gives."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from configsync.evidence import conditions
from configsync.evidence.checks import Config, ConfigChange, Sample, is_after, samples_of
from configsync.evidence.conditions import Reading
from runs.expressions import Expression
from runs.series.rows import Row
from runs.text import one_line


@dataclass(frozen=True, slots=True)
class Stretch:
    """Rows in a row on which a condition held, by their steps."""

    first_step: float
    last_step: float
    rows: int
    # The step at which it had held for enough rows, or None if it never did.
    met_at: float | None


@dataclass(frozen=True, slots=True)
class RowReadings:
    """What each of a gate's conditions gave on one row."""

    step: float
    readings: list[Reading]

    @property
    def failing(self) -> list[Reading]:
        return [reading for reading in self.readings if not reading.holds]


def holds(expression: Expression, sample: Sample, config: Config, *, is_gate: bool) -> bool:
    """A row with NaN or ∞ fails a gate, although a function over rows would skip that value."""
    if is_gate and not all(map(math.isfinite, sample.metric.values())):
        return False
    return bool(sample.fits(expression, config))


def read(expression: Expression, sample: Sample, config: Config) -> RowReadings:
    """Each of a gate's conditions on one row."""
    inputs = {"metric": sample.metric, "config": config, "history": sample.history}
    readings = []
    for part in expression.parts:
        reading = conditions.read(part, **inputs)
        if broken := [name for name in part.metrics if not math.isfinite(sample.metric[name])]:
            detail = one_line(f"`{broken[0]}` is NaN or infinite.")
            reading = replace(reading, holds=False, detail=detail)
        readings.append(reading)
    return RowReadings(sample.row.step, readings)


def where_held(
    expression: Expression,
    rows: Sequence[Row],
    config: Config,
    *,
    needed: int = 1,
    changes: Sequence[ConfigChange] = (),
    is_gate: bool = False,
) -> list[Stretch]:
    """`config` is the present one, and `changes`, oldest first, say what it was before each.

    A gate counts afresh after each of those changes.
    """

    def outcome(sample: Sample) -> tuple[bool, int]:
        later = [change for change in changes if not is_after(sample.row, change.position)]
        then = later[0].before if later else config
        return holds(expression, sample, then, is_gate=is_gate), len(later) if is_gate else 0

    groups = groupby(samples_of(rows, expression), outcome)
    return [stretch_of(group, needed) for (held, _), group in groups if held]


def stretch_of(samples: Iterable[Sample], needed: int) -> Stretch:
    steps = [sample.row.step for sample in samples]
    met_at = steps[needed - 1] if len(steps) >= needed else None
    return Stretch(steps[0], steps[-1], len(steps), met_at)
