"""Judge each `[[alert]]` rule against the latest rows."""

from configsync.comparison.rules import Check
from configsync.evidence import wording
from configsync.evidence.judging import Config
from configsync.evidence.reading import RowReader
from configsync.evidence.results import Streak
from configsync.evidence.samples import Sample, is_after
from runs.series.rows import Position

_MAX_NEW_ROWS = 2000


def examine(check: Check, config: Config, reader: RowReader, reviewed: Position | None) -> Streak:
    """`reviewed` is where the last review ended. A spike since then counts; history does not."""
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


def _sentence(sample: Sample, needed: int) -> str:
    in_a_row = f", and the rule has held for {needed} rows in a row" if needed > 1 else ""
    return f"{wording.observed(sample.metric)}{wording.at_step(sample.row.step)}{in_a_row}."
