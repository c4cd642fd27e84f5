"""Rows as one expression sees them, and which of them lie too near a change to judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runs.expressions import Expression, ExpressionError
from runs.series.rows import Position, Row

GRACE_STEPS = 2


@dataclass(frozen=True, slots=True)
class Sample:
    """One value of each metric that an expression names, and the row that completed them."""

    row: Row
    metric: dict[str, float]
    history: dict[str, list[float]]

    def evaluate(self, expression: Expression, config: Mapping[str, Any]) -> bool:
        return expression.evaluate(metric=self.metric, config=config, history=self.history)

    def fits(self, expression: Expression, config: Mapping[str, Any]) -> bool | None:
        """None where the expression has no answer."""
        try:
            return self.evaluate(expression, config)
        except ExpressionError:
            return None


def samples_of(rows: Sequence[Row], expression: Expression) -> list[Sample]:
    """Metrics may come in different rows. Each value counts in one sample at most."""
    history: dict[str, list[float]] = {name: [] for name in expression.metrics}
    awaited = set(history)
    samples = []
    for row in rows:
        for name in history.keys() & row.values.keys():
            history[name].append(row.values[name])
            awaited.discard(name)
        if not awaited:
            window = {name: values[-expression.window_rows :] for name, values in history.items()}
            samples.append(Sample(row, {name: each[-1] for name, each in window.items()}, window))
            awaited = set(history)
    return samples


def is_after(row: Row, position: Position) -> bool:
    return row.number >= position.rows.get(row.log_id, 0)


def past_grace(rows: Sequence[Row], position: Position) -> list[bool]:
    """For each of the latest rows: whether it surely trained on what changed at `position`.

    Steps are counted as they appear in the log, which may skip thousands between two rows.
    """
    from_the_change = any(row.number <= position.rows.get(row.log_id, 0) for row in rows)
    steps: list[float] = []
    flags = []
    for row in rows:
        if not is_after(row, position) or (row.step == position.step and not steps):
            flags.append(False)
            continue
        if row.step not in steps and len(steps) <= GRACE_STEPS:
            steps.append(row.step)
        # With the change out of sight, only the step's own number can say how far back it was.
        near = position.step is not None and 0 <= row.step - position.step <= GRACE_STEPS
        flags.append(len(steps) > GRACE_STEPS or not (from_the_change or near))
    return flags
