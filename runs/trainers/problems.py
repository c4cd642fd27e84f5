"""Two trainers on one run, and a trainer on another config file."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.trainers import queries
from runs.trainers.models import Trainer
from runs.trainers.queries import MaskedTrainer
from runs.trainers.tracking import hints_of

_TWO, _OTHER_CONFIG = "two trainers", "another config"
# A restart may leave the old trainer running beside the new one for a moment.
_OVERLAP = timedelta(seconds=10)


def check_runs(runs: Sequence[Run]) -> None:
    living = _living_by_run(runs)
    still_open = Incident.objects.filter(kind=Kind.PROCESS, resolved_at=None)
    with_incident = set(still_open.values_list("run", flat=True))
    for run in runs:
        own = living[run.pk]
        if run.pk in with_incident or _has_problem(own):
            # With no trainer left, the message about its ending says more than a recovery would.
            ending = Ending() if own else Ending("The trainer is gone.", fixed=False)
            incidents.sync(Kind.PROCESS, run, _problems(run, own), ending)


def sentences_by_run(runs: Sequence[Run]) -> dict[int, list[str]]:
    """One for each problem, for `tailboard status`."""
    living = _living_by_run([run for run in runs if not run.frozen])
    return {
        run.pk: [f"{each.title}. {' '.join(each.lines)}" for each in _problems(run, living[run.pk])]
        for run in runs
    }


def _living_by_run(runs: Sequence[Run]) -> defaultdict[int, list[Trainer]]:
    living = defaultdict(list)
    for trainer in Trainer.objects.living().filter(run__in=runs):
        living[trainer.run_id].append(trainer)
    return living


def _has_problem(living: Sequence[Trainer]) -> bool:
    return len(living) > 1 or any(trainer.other_configs for trainer in living)


def _problems(run: Run, living: Sequence[Trainer]) -> list[Problem]:
    if not _has_problem(living):
        return []
    shown, link = queries.masked(run, living), reverse("run_drift", args=[run.name])
    if len(living) > 1:
        wait = living[-1].started_at + _OVERLAP - timezone.now()
        delay_seconds = min(max(wait, timedelta()), _OVERLAP).total_seconds()
        title, lines = "Two trainers are running at once", [*map(_line, shown)]
        return [Problem(title, lines, link, _TWO, delay_seconds=delay_seconds)]
    lines = [
        _line(shown[0]),
        f"It was given {', '.join(shown[0].other_configs)}.",
        *(f"Tailboard watches {path}." for path in hints_of([run])[run.pk].configs),
    ]
    return [Problem("The trainer was started on another config file", lines, link, _OTHER_CONFIG)]


def _line(shown: MaskedTrainer) -> str:
    trainer, command = shown.trainer, f", as `{shown.command}`" if shown.command else ""
    return (
        f"{trainer.label} was started at {trainer.started_at:%Y-%m-%d %H:%M:%S} UTC "
        f"in {trainer.folder or 'an unknown folder'}{command}."
    )
