"""Judge an expression against rows: does it hold, and does that prove a change?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from configsync.comparison.rules import Check
from configsync.evidence.results import Standing, Verdict
from configsync.evidence.samples import Sample, is_after, past_grace
from runs.expressions import Expression
from runs.series.rows import Position

Config = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Turn:
    """A change of the config: where the logs stood, and what the config was before."""

    position: Position
    before: Config


@dataclass(frozen=True, slots=True)
class Trial:
    """What one expression's rows say of one key."""

    standing: Standing
    # Enough rows have come since the change.
    decided: bool = True
    # The sample that it rests on.
    sample: Sample | None = None


def finite(samples: Sequence[Sample]) -> list[Sample]:
    """A NaN says that the training broke, and nothing of which config it has."""
    return [each for each in samples if all(map(math.isfinite, each.metric.values()))]


def fits(
    expression: Expression, samples: Sequence[Sample], config: Config, turns: Sequence[Turn] = ()
) -> list[bool | None]:
    """Whether each sample fits. One that may have trained on an earlier config says nothing."""
    answers = [sample.fits(expression, config) for sample in samples]
    for turn in turns:
        settled = past_grace([sample.row for sample in samples], turn.position)
        for index, sample in enumerate(samples):
            doubtful = answers[index] is False and not settled[index]
            if doubtful and sample.fits(expression, turn.before) is not False:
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


def try_change(
    check: Check,
    key: str,
    config: Config,
    turn: Turn,
    *,
    latest: Sequence[Sample],
    just_before: Sequence[Sample],
) -> Trial:
    """Judge the change of one key. Other keys that changed with it get none of the credit."""
    expression, needed = check.expression, check.rows
    after = [sample for sample in latest if is_after(sample.row, turn.position)]
    flags = past_grace([sample.row for sample in latest], turn.position)
    settled = [sample for sample, past in zip(latest, flags, strict=True) if past]
    decided = len(settled) >= needed

    def fails(samples: Sequence[Sample], against: Config) -> bool:
        return verdict(fits(expression, samples[-needed:], against), needed) is Verdict.FAILS

    if fails(settled, config):
        return Trial(Standing.CONTRADICTED, sample=settled[-1])
    if not after or not after[-1].fits(expression, config):
        # Rows that have begun to fail get their turn before the deadline counts.
        failing = bool(after) and after[-1].fits(expression, config) is False
        return Trial(Standing.UNKNOWN, decided=decided and not failing)
    fails_for_the_old = fails(after, with_value(config, key, turn.before))
    if fails_for_the_old or fails(just_before, with_value(turn.before, key, config)):
        holding = takewhile(lambda sample: sample.fits(expression, config), reversed(after))
        return Trial(Standing.CONFIRMED, sample=list(holding)[-1])
    return Trial(Standing.CONSISTENT, decided=decided, sample=after[-1])
