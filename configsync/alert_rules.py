"""Evaluates each `[[alert]]` rule on the latest rows, and opens and ends its incident."""

from collections.abc import Sequence

from configsync.comparison.rules import Check
from configsync.evidence import wording
from configsync.evidence.checks import Config, Sample, is_after
from configsync.evidence.incidents import MOOT
from configsync.evidence.inputs import RowReader
from configsync.evidence.results import Streak
from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Kind
from runs.models import Run
from runs.series.rows import Position
from runs.text import one_line

_MAX_NEW_ROWS = 2000


def examine(check: Check, config: Config, reader: RowReader, reviewed: Position | None) -> Streak:
    """`reviewed` is where the last review ended. A spike counts only if it came after that."""
    expression, needed = check.expression, check.rows
    new_rows = min(max(reader.rows_since(reviewed), 0), _MAX_NEW_ROWS) if reviewed else 0
    samples = reader.latest(expression, needed + new_rows)
    streak: list[Sample] = []
    spike: list[Sample] = []
    for sample in samples:
        if not sample.fits(expression, config):
            streak = []
            continue
        streak.append(sample)
        unseen = reviewed and sample.row.arrived_at and is_after(sample.row, reviewed)
        if unseen and len(streak) >= needed:
            spike = streak

    firing = len(streak) >= needed
    cause = streak if firing else spike
    return Streak(
        name=check.name,
        when=expression.text,
        metrics=list(expression.metrics),
        rows=min(len(streak), needed),
        needed=needed,
        firing=firing,
        problem=reader.problem(expression, samples, config),
        sentence=_sentence(cause[-1], needed) if cause else "",
        since_step=cause[0].row.step if cause else None,
        spiked=bool(spike) and not firing,
    )


def update_incidents(run: Run, streaks: Sequence[Streak]) -> None:
    problems = [
        Problem(
            streak.name,
            [streak.sentence, f"The rule: `{streak.when}`"],
            run.get_absolute_url(),
            key=streak.name,
            since_step=streak.since_step,
            is_over=streak.spiked,
        )
        for streak in streaks
        if streak.firing or streak.spiked
    ]
    checked = {one_line(streak.name) for streak in streaks if not streak.problem}
    incidents.sync(Kind.RULE, run, problems, lambda each: Ending() if each.key in checked else MOOT)


def _sentence(sample: Sample, needed: int) -> str:
    in_a_row = f", and the rule has held for {needed} rows in a row" if needed > 1 else ""
    return f"{wording.observed(sample.metric)}{wording.at_step(sample.row.step)}{in_a_row}."
