"""A trial as it is asked for: its default conditions, and its terms in words."""

import json
from dataclasses import replace
from typing import Any

from configsync.comparison.gates import Condition, TrialPlan, read_trial
from runs.errors import TailboardError
from runs.models import Run
from runs.series import catalog
from runs.series.direction import better_direction
from runs.series.storage import sparklines
from runs.text import counted, did_you_mean, nearest, one_line

# A collapse is the median of this many rows, against that of so many rows before the change.
_COLLAPSE_ROWS = 5
_BASELINE_ROWS = 10
_COLLAPSE_STDEVS = 4


def read(table: Any, run: Run) -> TrialPlan:
    """A person's trial. A metric that the run lacks is refused if it looks like a misspelling."""
    plan, known = read_trial(table), catalog.names(run)
    for name in plan.metrics:
        if name not in known and (near := nearest(name, known)):
            raise TailboardError(f"{run.name} has no metric named {name}.{did_you_mean(near)}")
    return plan


def completed(plan: TrialPlan, run: Run) -> TrialPlan:
    """A trial with no condition of its own aborts on a collapse of the run's main metric."""
    if plan.conditions:
        return plan
    metric = sparklines.main_metric(catalog.names(run), run.main_metric)
    if (direction := better_direction(metric)) is None:
        return plan
    return replace(plan, abort=[collapse(metric, direction, min(plan.rows, _COLLAPSE_ROWS))])


def collapse(metric: str, direction: str, rows: int) -> Condition:
    """The metric has doubled, or halved if more is better, and that is well beyond its noise."""
    name = f"metric[{json.dumps(metric, ensure_ascii=False)}]"
    level, noise = (f"before({each}({name}, {_BASELINE_ROWS}))" for each in ("median", "stdev"))
    worse, share = ("> {} +", "") if direction == "min" else ("< {} -", " / 2")
    margin = f"max(abs({level}){share}, {_COLLAPSE_STDEVS} * {noise})"
    return Condition(f"median({name}, {rows}) {worse.format(level)} {margin}")


def warnings(plan: TrialPlan, run: Run) -> list[str]:
    known = catalog.names(run)
    found = [
        f"The trial reads `{name}`, which this run has not logged so far."
        for name in plan.metrics
        if name not in known
    ]
    if not plan.conditions:
        found.append(
            "The trial does not look for a collapse, since it is not known which way the run's "
            "main metric gets better. Give it a condition."
        )
    return found


def describe(plan: TrialPlan) -> list[str]:
    """What an approver agrees to, in sentences."""
    lines = [f"The trial lasts {counted(plan.rows, 'row')}, from when the change is in effect."]
    if plan.succeed:
        lines.append(f"It passes if this holds at its end: {describe_condition(plan.succeed)}.")
    lines += [f"It fails as soon as this holds: {describe_condition(each)}." for each in plan.abort]
    nan = "a metric that it watches turns to NaN or ∞, or if " if plan.abort_on_nan else ""
    return [
        *lines,
        f"It {'also ' if plan.abort else ''}fails if {nan}the trainer crashes.",
        "If it fails, Tailboard puts the old values back without asking again."
        if plan.revert
        else "If it fails, Tailboard offers to put the old values back.",
    ]


def describe_condition(condition: Condition) -> str:
    if words := _collapse_in_words(condition):
        return words
    streak = f" for {condition.rows} rows in a row" if condition.rows > 1 else ""
    at = f" at its row {condition.at}" if condition.at else ""
    return f"`{' '.join(condition.when.split())}`{streak}{at}"


def _collapse_in_words(condition: Condition) -> str:
    """Tailboard wrote that condition, and nobody should have to read its formula."""
    (metric, *_), rows = condition.expression.metrics, condition.expression.window_rows
    for direction, side, size in (("min", "above", "its size"), ("max", "below", "half its size")):
        if condition == collapse(metric, direction, rows):
            return (
                f"`{one_line(metric)}` has collapsed: the median of its last "
                f"{counted(rows, 'value')} is {side} the median of the {_BASELINE_ROWS} before the "
                f"change, by more than {size} and more than {_COLLAPSE_STDEVS} standard deviations"
            )
    return ""
