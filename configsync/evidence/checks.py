"""Evaluates a rule's expression on rows, and tests whether a config change took effect.

The first steps after a change are a grace period, since they may have trained on the old config.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from configsync.comparison.rules import Check
from configsync.evidence.results import EvidenceStatus, Verdict
from runs.expressions import Expression, ExpressionError
from runs.series.rows import Position, Row

GRACE_STEPS = 2

Config = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Sample:
    """One value of each metric that an expression names, and the row that completed them."""

    row: Row
    metric: dict[str, float]
    history: dict[str, list[float]]

    def evaluate(self, expression: Expression, config: Mapping[str, Any]) -> bool:
        return expression.evaluate(metric=self.metric, config=config, history=self.history)

    def fits(self, expression: Expression, config: Mapping[str, Any]) -> bool | None:
        """Returns None if the expression cannot be evaluated."""
        try:
            return self.evaluate(expression, config)
        except ExpressionError:
            return None


@dataclass(frozen=True, slots=True)
class ConfigChange:
    """A change of the config: where the logs stood, and what the config was before."""

    position: Position
    before: Config


@dataclass(frozen=True, slots=True)
class ChangeTest:
    """What the rows show, through one expression, of one key's value."""

    status: EvidenceStatus
    # Enough rows have come since the change.
    decided: bool = True
    # The sample that it rests on.
    sample: Sample | None = None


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
        # If these rows begin after the change, only the step number shows how recent it was.
        near = position.step is not None and 0 <= row.step - position.step <= GRACE_STEPS
        flags.append(len(steps) > GRACE_STEPS or not (from_the_change or near))
    return flags


def finite(samples: Sequence[Sample]) -> list[Sample]:
    """Drop samples with NaN or ∞, which show that training broke but not which config it uses."""
    return [each for each in samples if all(map(math.isfinite, each.metric.values()))]


def fits(
    expression: Expression,
    samples: Sequence[Sample],
    config: Config,
    changes: Sequence[ConfigChange] = (),
) -> list[bool | None]:
    """Whether each sample fits. It is None for one that may predate a config change."""
    answers = [sample.fits(expression, config) for sample in samples]
    for change in changes:
        is_past = past_grace([sample.row for sample in samples], change.position)
        for index, sample in enumerate(samples):
            doubtful = answers[index] is False and not is_past[index]
            if doubtful and sample.fits(expression, change.before) is not False:
                answers[index] = None
    return answers


def failing_rows(answers: Sequence[bool | None]) -> int:
    return sum(1 for _ in takewhile(lambda answer: answer is False, reversed(answers)))


def verdict(answers: Sequence[bool | None], needed: int) -> Verdict:
    failing = failing_rows(answers)
    if failing >= needed:
        return Verdict.FAILS
    held = failing < len(answers) and answers[-failing - 1]
    return Verdict.HOLDS if held else Verdict.UNKNOWN


def with_value(config: Config, key: str, source: Config) -> Config:
    """`config`, with `key` as `source` has it or lacks it."""
    others = {name: value for name, value in config.items() if name != key}
    return others | {key: source[key]} if key in source else others


def check_change(
    check: Check,
    key: str,
    config: Config,
    change: ConfigChange,
    *,
    latest: Sequence[Sample],
    just_before: Sequence[Sample],
) -> ChangeTest:
    """Test the change of one key, apart from any other keys that changed at the same time."""
    expression, needed = check.expression, check.rows
    after = [sample for sample in latest if is_after(sample.row, change.position)]
    flags = past_grace([sample.row for sample in latest], change.position)
    on_new_config = [sample for sample, past in zip(latest, flags, strict=True) if past]
    decided = len(on_new_config) >= needed

    def fails(samples: Sequence[Sample], against: Config) -> bool:
        return verdict(fits(expression, samples[-needed:], against), needed) is Verdict.FAILS

    if fails(on_new_config, config):
        return ChangeTest(EvidenceStatus.CONTRADICTED, sample=on_new_config[-1])
    if not after or not after[-1].fits(expression, config):
        # Once rows begin to fail, wait for enough of them to decide, even past the deadline.
        failing = bool(after) and after[-1].fits(expression, config) is False
        return ChangeTest(EvidenceStatus.UNKNOWN, decided=decided and not failing)
    fails_for_the_old = fails(after, with_value(config, key, change.before))
    if fails_for_the_old or fails(just_before, with_value(change.before, key, config)):
        holding = takewhile(lambda sample: sample.fits(expression, config), reversed(after))
        return ChangeTest(EvidenceStatus.CONFIRMED, sample=list(holding)[-1])
    return ChangeTest(EvidenceStatus.CONSISTENT, decided=decided, sample=after[-1])
