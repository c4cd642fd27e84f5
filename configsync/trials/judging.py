"""Judges a trial one row at a time, so that each check reads only the rows that are new."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from configsync.comparison.gates import Condition, TrialPlan
from configsync.evidence import conditions
from configsync.evidence.checks import Config
from configsync.evidence.conditions import Reading
from configsync.evidence.wording import at_step
from configsync.pushes.models import TrialState
from configsync.pushes.trial_plans import describe_condition
from runs.expressions import Expression, ExpressionError
from runs.series.rows import Row
from runs.text import counted, number, one_line

# Before and after are compared over at most this many values of each metric.
COMPARED_VALUES = 20

_VALUES_AT_ONCE = 2_000_000
# To evaluate a condition at all takes about as long as to read this many values.
_ROW_COST = 200

# A metric's values, oldest first. JSON has no NaN or ∞, so None stands for both.
Values = list[float | None]


@dataclass(slots=True)
class Tally:
    """How one condition has fared."""

    # The number of rows in a row on which it has held, up to the latest.
    streak: int = 0
    was_evaluated: bool = False
    # The metrics that must come again before it is evaluated again.
    awaited: list[str] = field(default_factory=list)
    reading: Reading | None = None


@dataclass(slots=True)
class Progress:
    # By watched metric: its last values before the change, and its latest within the trial.
    before: dict[str, Values]
    after: dict[str, Values]
    # A row counts towards the trial's length if it holds one of these metrics.
    counted: list[str]
    # One for each of the plan's `conditions`.
    tallies: list[Tally]
    rows: int = 0
    first_step: float | None = None
    last_step: float | None = None
    # By metric: how many of the values in `before` are from an earlier config still.
    outdated: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Verdict:
    state: TrialState
    note: str
    # When Tailboard saw the failure, if it saw it happen.
    seen_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Spread:
    """The finite ones of some values."""

    count: int
    mean: float
    stdev: float | None
    lowest: float
    highest: float

    @property
    def text(self) -> str:
        spread = "" if self.stdev is None else f" ± {number(self.stdev)}"
        return f"{number(self.mean)}{spread} ({counted(self.count, 'value')})"


@dataclass(frozen=True, slots=True)
class Comparison:
    """A metric's last values before the change, and its latest within the trial."""

    metric: str
    before: Spread | None
    after: Spread | None

    @property
    def sentence(self) -> str:
        before, after = (each.text if each else "no values" for each in (self.before, self.after))
        return f"{self.metric}: before {before}, after {after}."


def values_needed_before(plan: TrialPlan) -> int:
    return max([COMPARED_VALUES, *(each.expression.before_rows for each in plan.conditions)])


def rows_at_once(plan: TrialPlan) -> int:
    """How many rows one check may judge, so that it does not hold the run's lock for long."""
    expressions = [each.expression for each in plan.conditions]
    cost = sum(each.window_rows + each.before_rows + _ROW_COST for each in expressions)
    return _VALUES_AT_ONCE // (cost + _ROW_COST)


def begin(plan: TrialPlan, before: Mapping[str, Sequence[float]]) -> Progress:
    """`before` has every watched metric, even one with no values so far."""
    leading = plan.succeed.expression.metrics if plan.succeed else plan.metrics
    return Progress(
        before={name: list(map(_stored, values)) for name, values in before.items()},
        after={name: [] for name in before},
        # The trial must end even if its own metrics never come.
        counted=[name for name in leading if before[name]] or list(before),
        tallies=[Tally(awaited=list(each.expression.metrics)) for each in plan.conditions],
    )


class Judge:
    """Adds rows to a trial's `Progress`."""

    def __init__(self, plan: TrialPlan, progress: Progress, config: Config) -> None:
        self._plan, self._progress = plan, progress
        self._expressions = [each.expression for each in plan.conditions]
        self._history = _loaded(progress.after)
        self._latest = {name: values[-1] for name, values in self._history.items() if values}
        self._inputs: dict[str, Any] = {
            "metric": self._latest,
            "config": config,
            "history": self._history,
            "before": _loaded(progress.before),
        }

    def read(self, rows: Sequence[Row]) -> tuple[Verdict | None, int]:
        """The verdict, if one of the rows ends the trial, and how many of them were used."""
        plan, progress = self._plan, self._progress
        aborts = range(bool(plan.succeed), len(plan.conditions))
        for used, row in enumerate(rows, 1):
            broken = self._newly_non_finite(row) if plan.abort_on_nan else ""
            self._add(row)
            met = [index for index in aborts if _is_met(plan, progress, index)]
            if broken or met or progress.rows >= plan.rows:
                self._store()
                failure = _failure(plan, progress, row, broken, met)
                return failure or _at_the_end(plan, progress), used
        self._store()
        return None, len(rows)

    def _newly_non_finite(self, row: Row) -> str:
        """A metric that was not always finite before the change is not blamed on it."""
        for name, earlier in self._progress.before.items():
            is_sound = None not in earlier and bool(earlier or self._history[name])
            was_finite = math.isfinite(self._latest.get(name, 0))
            if is_sound and was_finite and not math.isfinite(row.values.get(name, 0)):
                return name
        return ""

    def _add(self, row: Row) -> None:
        progress = self._progress
        for name in row.values.keys() & self._history.keys():
            self._history[name].append(row.values[name])
            self._latest[name] = row.values[name]
        progress.rows += not row.values.keys().isdisjoint(progress.counted)
        progress.first_step = row.step if progress.first_step is None else progress.first_step
        progress.last_step = row.step
        for expression, tally in zip(self._expressions, progress.tallies, strict=True):
            # As for every rule, metrics may come in different rows, and each value counts once.
            tally.awaited = [name for name in tally.awaited if name not in row.values]
            if not tally.awaited:
                tally.awaited = list(expression.metrics)
                self._count(expression, tally)

    def _count(self, expression: Expression, tally: Tally) -> None:
        try:
            tally.streak = tally.streak + 1 if expression.evaluate(**self._inputs) else 0
            tally.was_evaluated = True
        except ExpressionError:
            tally.streak = 0

    def _store(self) -> None:
        kept = max([COMPARED_VALUES, *(each.window_rows for each in self._expressions)])
        for name, values in self._history.items():
            self._progress.after[name] = list(map(_stored, values[-kept:]))
        for expression, tally in zip(self._expressions, self._progress.tallies, strict=True):
            tally.reading = self._reading(expression)

    def _reading(self, expression: Expression) -> Reading:
        for name in expression.metrics:
            if name not in self._latest:
                detail = one_line(f"No row of the trial holds `{name}`.")
                return Reading(expression.text, None, detail)
        return conditions.read(expression, **self._inputs)


def comparisons(progress: Progress) -> list[Comparison]:
    return [
        Comparison(
            name, _spread(values[progress.outdated.get(name, 0) :]), _spread(progress.after[name])
        )
        for name, values in progress.before.items()
    ]


def _spread(values: Values) -> Spread | None:
    finite = [value for value in values[-COMPARED_VALUES:] if value is not None]
    try:
        stdev = statistics.stdev(finite) if len(finite) > 1 else None
        return Spread(len(finite), statistics.mean(finite), stdev, min(finite), max(finite))
    except (statistics.StatisticsError, OverflowError):
        return None


def _is_met(plan: TrialPlan, progress: Progress, index: int) -> bool:
    condition = plan.conditions[index]
    return (
        condition.at in (None, progress.rows) and progress.tallies[index].streak >= condition.rows
    )


def _failure(
    plan: TrialPlan, progress: Progress, row: Row, broken: str, met: list[int]
) -> Verdict | None:
    if broken:
        value = "NaN" if math.isnan(row.values[broken]) else "infinite"
        note = f"`{one_line(broken)}` became {value}{at_step(row.step)}."
    elif met:
        said = _sentence(plan.conditions[met[0]], progress.tallies[met[0]])
        note = f"A condition to abort was met{at_step(row.step)}: {said}"
    else:
        return None
    return Verdict(TrialState.FAILED, note, row.arrived_at)


def _at_the_end(plan: TrialPlan, progress: Progress) -> Verdict:
    rows = counted(progress.rows, "row")
    for condition, tally in zip(plan.conditions, progress.tallies, strict=True):
        is_unknown = condition is plan.succeed and tally.reading and tally.reading.holds is None
        if is_unknown or not tally.was_evaluated:
            note = f"In {rows}, this could not be checked: {_sentence(condition, tally)}"
            return Verdict(TrialState.INCONCLUSIVE, note)
    if plan.succeed is None:
        return Verdict(TrialState.PASSED, f"Nothing made the trial fail in its {rows}.")
    said = _sentence(plan.succeed, progress.tallies[0])
    if _is_met(plan, progress, 0):
        return Verdict(TrialState.PASSED, f"After {rows}, the condition to pass was met: {said}")
    note = f"Nothing made the trial fail in its {rows}, but the condition to pass was not met"
    return Verdict(TrialState.INCONCLUSIVE, f"{note}: {said}")


def _sentence(condition: Condition, tally: Tally) -> str:
    return f"{describe_condition(condition)}. {tally.reading.detail if tally.reading else ''}"


def _stored(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _loaded(stored: Mapping[str, Values]) -> dict[str, list[float]]:
    return {
        name: [math.nan if value is None else value for value in values]
        for name, values in stored.items()
    }
