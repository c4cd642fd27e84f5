"""A run's process pattern and restarts, and what its configs say about its trainer."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import transaction
from django.utils import timezone

from configsync import run_rules
from configsync.comparison.hydra import dumps
from configsync.evidence.models import ProcessWatch, Start
from configsync.models import ConfigFile, Watch
from runs.accounts.models import User
from runs.audit.events import record
from runs.discovery import procfs
from runs.errors import Forbidden, TailboardError
from runs.hosts.follower import refresh
from runs.models import Run
from runs.series.rows import position
from runs.trainers import queries
from runs.trainers.tracking import Hints


def hints(runs: Sequence[Run]) -> dict[int, Hints]:
    patterns = dict(ProcessWatch.objects.filter(run__in=runs).values_list("run", "pattern"))
    unfrozen = [run for run in runs if not run.frozen]
    # With this rule, the live file is one that the trainer wrote, full of its defaults.
    watches = Watch.objects.filter(run__in=unfrozen)
    of_dumps = {w.run_id for w in watches if run_rules.stated_rules(w).live_only == "ignore"}
    configs = defaultdict(list)
    for config in ConfigFile.objects.filter(run__in=unfrozen, is_dump=False).only("run", "path"):
        if config.path and not (config.run_id in of_dumps or dumps.is_dump(config.path)):
            configs[config.run_id].append(config.path)
    return {run.pk: Hints(patterns.get(run.pk, ""), configs[run.pk]) for run in runs}


@transaction.atomic
def set_pattern(run: Run, pattern: str, *, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can set a run's process pattern.")
    pattern = pattern.strip()
    if not pattern.isprintable():
        raise TailboardError("The process pattern must be one line of plain text.")
    if pattern and procfs.matches(procfs.compile_pattern(pattern), ""):
        raise TailboardError(
            "The process pattern matches every process. Put the trainer's script name in it."
        )
    if pattern == pattern_of(run):
        return
    refresh(run.host_id, run.pk)
    ProcessWatch.objects.filter(run=run).delete()
    if pattern:
        ProcessWatch.objects.create(run=run, pattern=pattern)
    run.trainers.living().delete()
    record("run.process_pattern", actor=actor, run=run.name, detail=pattern or "Removed.")


def copy(source: Run, into: Run, actor: User | None) -> None:
    """Copy the pattern to a run that is split off from `source`."""
    if pattern := pattern_of(source):
        ProcessWatch.objects.create(run=into, pattern=pattern)


def pattern_of(run: Run) -> str:
    return ProcessWatch.objects.filter(run=run).values_list("pattern", flat=True).first() or ""


@transaction.atomic
def record_restart(run: Run, *, actor: User) -> Start:
    """Record a restart that Tailboard cannot see for itself."""
    if not actor.is_operator:
        raise Forbidden("You need the operator role to record a restart. Ask an admin for it.")
    record("run.restart_recorded", actor=actor, run=run.name)
    at = position(run).to_json()
    return Start.objects.create(run=run, at=timezone.now(), position=at, recorded_by=actor.name)


def latest_start(run: Run) -> Start | None:
    """The later of the trainer's own start and the last one that was recorded."""
    starts = list(run.starts.order_by("-at")[:1])
    if (trainer := queries.latest(run)) and trainer.seen_at:
        starts.append(Start(run=run, at=trainer.started_at, position=trainer.position))
    return max(starts, key=lambda start: start.at, default=None)
