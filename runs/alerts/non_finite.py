"""Metrics that turn NaN or infinite after being finite: one incident a run."""

from collections.abc import Sequence

from django.db import transaction

from runs.alerts import incidents
from runs.alerts.activity import pulse_of
from runs.alerts.letters import one_line
from runs.alerts.models import Kind, Pulse
from runs.models import Run
from runs.series import catalog, glance, rows
from runs.series.catalog import Turn
from runs.text import figure

_WORDS = {"nan": "NaN", "inf": "infinite", "-inf": "negative infinite"}


def sweep(runs: Sequence[Run]) -> None:
    # Halfway through a backfill, the latest row read is not the run's latest.
    judged = [
        run
        for run in runs
        if not run.frozen and all(log.progress is None for log in run.logs.all() if not log.closed)
    ]
    turns = catalog.turns(judged) if judged else {}
    for run in judged:
        if _marks(turns.get(run.pk, [])) != pulse_of(run).non_finite:
            _judge(run)


def _marks(turns: Sequence[Turn]) -> dict[str, int | None]:
    """A metric that stays non-finite keeps one mark, so its further rows cost nothing."""
    return {_key(turn): None if turn.is_latest else turn.row for turn in turns}


def _key(turn: Turn) -> str:
    return f"{turn.log_id} {turn.name}"


@transaction.atomic
def _judge(run: Run) -> None:
    pulse, _ = Pulse.objects.select_for_update(no_key=True).get_or_create(run=run)
    turns = catalog.turns([run]).get(run.pk, [])
    # A metric that was non-finite at the last look has been told of. One that came and went
    # between two looks has not, and counts only if it happened during the watch.
    passed = [
        turn
        for turn in turns
        if not turn.is_latest and pulse.non_finite.get(_key(turn), -1) not in (None, turn.row)
    ]
    lasting = [turn for turn in turns if turn.is_latest]
    if told := lasting or [turn for turn in passed if _arrived_live(run, turn)]:
        _report(run, sorted(told, key=lambda turn: (glance.rank(turn.name), turn.name)))
    if not lasting:
        incidents.clear(Kind.NON_FINITE, run=run, note="The latest values are finite again.")
    pulse.non_finite = _marks(turns)
    pulse.save(update_fields=["non_finite"])


def _arrived_live(run: Run, turn: Turn) -> bool:
    before = rows.Position({**rows.position(run).rows, turn.log_id: turn.row})
    found = rows.rows_after(run, before, names=[turn.name], limit=1)
    return bool(found and found[0].arrived_at)


def _report(run: Run, turns: Sequence[Turn]) -> None:
    others = " and other metrics" if turns[1:] else ""
    incidents.report(
        Kind.NON_FINITE,
        run=run,
        title=f"{one_line(turns[0].name, 100)}{others} turned NaN or infinite",
        lines=[f"{t.name} was {_WORDS[t.kind]} at step {figure(t.step)}." for t in turns],
        link=run.get_absolute_url(),
        since_step=min(turn.step for turn in turns),
    )
