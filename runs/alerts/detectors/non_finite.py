"""Metrics that become NaN or infinite after being finite: one incident for each run."""

from collections.abc import Sequence

from django.db import transaction

from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Kind, Pulse, pulse_of
from runs.models import Run
from runs.series import catalog, rows
from runs.series.catalog import NonFiniteStart
from runs.series.storage import sparklines
from runs.text import figure, one_line

_WORDS = {"nan": "NaN", "inf": "∞", "-inf": "-∞"}


def check_runs(runs: Sequence[Run]) -> None:
    # While a log's history is being read, the latest row read is not the run's latest.
    checked = [
        run
        for run in runs
        if not run.frozen and all(log.progress is None for log in run.logs.all() if not log.closed)
    ]
    starts = catalog.turns(checked) if checked else {}
    for run in checked:
        if _checked_rows(starts.get(run.pk, [])) != pulse_of(run).non_finite:
            _check_run(run)


def _checked_rows(starts: Sequence[NonFiniteStart]) -> dict[str, int | None]:
    """A metric that stays non-finite maps to None, so its further rows need no check."""
    return {_key(start): None if start.is_latest else start.row for start in starts}


def _key(start: NonFiniteStart) -> str:
    return f"{start.log_id} {start.name}"


@transaction.atomic
def _check_run(run: Run) -> None:
    pulse, _ = Pulse.objects.select_for_update(no_key=True).get_or_create(run=run)
    starts = catalog.turns([run]).get(run.pk, [])
    # A metric that was non-finite at the last check has been reported. One that came and went
    # between two checks has not, and counts only if its row arrived while Tailboard was watching.
    recovered = [
        start
        for start in starts
        if not start.is_latest and pulse.non_finite.get(_key(start), -1) not in (None, start.row)
    ]
    lasting = [start for start in starts if start.is_latest]
    found = lasting or [start for start in recovered if _arrived_live(run, start)]
    found.sort(key=lambda start: (sparklines.rank(start.name), start.name))
    problems = [_problem(run, found)] if found else []
    incidents.sync(Kind.NON_FINITE, run, problems, Ending("The latest values are finite again."))
    pulse.non_finite = _checked_rows(starts)
    pulse.save(update_fields=["non_finite"])


def _arrived_live(run: Run, start: NonFiniteStart) -> bool:
    before = rows.Position({**rows.position(run).rows, start.log_id: start.row})
    found = rows.rows_after(run, before, names=[start.name], limit=1)
    return bool(found and found[0].arrived_at)


def _problem(run: Run, latest: Sequence[NonFiniteStart]) -> Problem:
    """The most important metric comes first in `latest`."""
    starts = catalog.first_non_finite(run, latest)
    return Problem(
        title=_title(run, starts[0], lasts=latest[0].is_latest),
        lines=[f"{s.name} was {_WORDS[s.kind]} at step {figure(s.step)}." for s in starts],
        link=run.get_absolute_url(),
        since_step=min(start.step for start in starts),
        is_over=not latest[0].is_latest,
    )


def _title(run: Run, start: NonFiniteStart, *, lasts: bool) -> str:
    """An open incident keeps its title, since a changed title is mailed again.

    Once its title names the wrong metric, the incident is closed to make way for a new one.
    """
    name, value, step = one_line(start.name, 100), _WORDS[start.kind], figure(start.step)
    still_open = incidents.open_of(Kind.NON_FINITE, run)
    if incident := still_open.first():
        if not lasts or incident.title.startswith(f"{name} "):
            return incident.title
        incidents.close_quietly(still_open, f"A new incident about {name} replaces this one.")
    return f"{name} is {value} since step {step}" if lasts else f"{name} was {value} at step {step}"
