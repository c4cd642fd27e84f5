"""Finds the rows on which a condition holds, and says what each of its parts gives."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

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

    A gate counts afresh after each of those changes, and its functions read no earlier rows.
    """
    outcomes: list[tuple[Sample, bool]] = []
    for _, then, period in by_config(samples_of(rows, expression), config, changes):
        samples = period
        if is_gate and outcomes:
            outcomes.append((period[0], False))
            samples = period[expression.window_rows - 1 :]
        outcomes += ((each, holds(expression, each, then, is_gate=is_gate)) for each in samples)
    return stretches_of(outcomes, needed)


def by_config(
    samples: Sequence[Sample], config: Config, changes: Sequence[ConfigChange]
) -> Iterator[tuple[Sequence[ConfigChange], Config, list[Sample]]]:
    """For each period between two changes: the changes before it, its config and its samples."""

    def changes_before(sample: Sample) -> int:
        return bisect_left(changes, True, key=lambda each: not is_after(sample.row, each.position))

    for count, group in groupby(samples, changes_before):
        then = changes[count].before if count < len(changes) else config
        yield changes[:count], then, list(group)


def stretches_of(outcomes: Iterable[tuple[Sample, bool]], needed: int) -> list[Stretch]:
    """Where the outcome is true."""
    groups = groupby(outcomes, itemgetter(1))
    found = ([sample.row.step for sample, _ in group] for is_true, group in groups if is_true)
    return [
        Stretch(
            steps[0], steps[-1], len(steps), steps[needed - 1] if needed <= len(steps) else None
        )
        for steps in found
    ]
