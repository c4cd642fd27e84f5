"""Tries a rule on a run's history, with the same evaluation that the saved rule gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from configsync.comparison.gates import Gate
from configsync.comparison.rules import Check
from configsync.evidence import checks
from configsync.evidence.checks import Config, ConfigChange, Sample
from configsync.evidence.inputs import ConfigHistory, RowReader
from configsync.gates.streaks import Stretch, by_config, stretches_of, where_held
from configsync.rule_form.drafts import RuleKind, condition_of
from runs.models import Run
from runs.series.rows import latest_rows
from runs.text import counted, figure

MAX_ROWS = 20_000
# Each row's sample holds its own copy of the values that the rule's functions read.
_MAX_VALUES = 2_000_000
_MAX_CHANGES = 200


@dataclass(frozen=True, slots=True)
class Preview:
    metrics: list[str]
    # Where an alert or a gate held, and where an evidence rule failed.
    stretches: list[Stretch]
    # The rows that were tried: the latest, unless `is_whole_history`.
    rows: int
    first_step: float | None
    is_whole_history: bool
    # Why the rule has no answer on the latest row, if it has none.
    problem: str
    sentence: str


def preview(run: Run, kind: RuleKind, rule: Check | Gate, history: ConfigHistory) -> Preview:
    expression, config = condition_of(rule), history.config
    names, window = list(expression.metrics), expression.window_rows
    wanted = min(MAX_ROWS, _MAX_VALUES // (window * len(names))) + window - 1
    # A log may give each metric a row of its own.
    rows = latest_rows(run, names=names, count=wanted * len(names))
    samples = checks.samples_of(rows, expression)
    is_whole = len(rows) < wanted * len(names) and len(samples) <= wanted
    if len(samples) > wanted:
        rows = rows[rows.index(samples[-wanted - 1].row) + 1 :]
        samples = samples[-wanted:]
    keys = [*expression.config_keys, *(rule.keys if isinstance(rule, Gate) else ())]
    changes = history.recent_changes(keys, _MAX_CHANGES)
    if kind == "evidence":
        samples = checks.finite(samples)
        stretches = _where_failed(rule, samples, config, changes)
    else:
        stretches = where_held(
            expression, rows, config, needed=rule.rows, changes=changes, is_gate=kind == "gate"
        )
    # The rows that only fill the first window get no answer.
    tried = samples[window - 1 :]
    return Preview(
        metrics=names,
        stretches=stretches,
        rows=len(tried),
        first_step=tried[0].row.step if tried else None,
        is_whole_history=is_whole,
        problem=RowReader(run).problem(expression, samples, config),
        sentence=_sentence(kind, stretches, rule.rows, tried, is_whole) if tried else "",
    )


def _where_failed(
    rule: Check | Gate, samples: Sequence[Sample], config: Config, changes: Sequence[ConfigChange]
) -> list[Stretch]:
    """Each row is judged by the config of its time, with the grace that follows a change."""
    answers = []
    for earlier, then, period in by_config(samples, config, changes):
        answers += checks.fits(condition_of(rule), period, then, earlier[-2:])
    return stretches_of(zip(samples, (each is False for each in answers), strict=True), rule.rows)


def _sentence(
    kind: RuleKind, stretches: Sequence[Stretch], needed: int, tried: list[Sample], is_whole: bool
) -> str:
    rows = counted(len(tried), "row")
    if not is_whole:
        rows = f"the last {rows}, from step {figure(tried[0].row.step)}"
    verb = "failed" if kind == "evidence" else "held"
    if not stretches:
        return f"The condition {verb} on none of {rows}."
    found = f"The condition {verb} on {sum(each.rows for each in stretches):,} of {rows}"
    met = [each.met_at for each in stretches if each.met_at is not None]
    if not met:
        longest = max(each.rows for each in stretches)
        return f"{found}, but on at most {longest:,} in a row, and the rule needs {needed:,}."
    first, times = figure(met[0]), "once," if len(met) == 1 else f"{len(met):,} times, first"
    if kind == "gate":
        return f"{found}. The gate would have requested its change at step {first}."
    outcome = "fired" if kind == "alert" else "failed"
    return f"{found}. The rule would have {outcome} {times} at step {first}."
