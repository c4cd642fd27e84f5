"""Keeping `Run.activity` true. Each change names the state that it starts from."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import F, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from runs.accounts import grants
from runs.accounts.models import User
from runs.alerts import incidents
from runs.alerts.liveness import Pace, Signs, Verdict, judge
from runs.alerts.models import Event, Kind, Notice, Pulse
from runs.audit.events import record
from runs.errors import Conflict
from runs.hosts import following
from runs.models import Activity, Run
from runs.series.summary import Summary, summaries
from runs.text import duration, figure

_SWEPT_FIELDS = ["rows", "alive_at", "pauses", "longest_pause_seconds"]


@transaction.atomic
def finish(run: Run, actor: User) -> None:
    _lock_for(actor, run)
    if run.activity != Activity.FINISHED:
        _move(run, Verdict(Activity.FINISHED, f"{actor.name} marked it finished."))
        record("run.finished", actor=actor, run=run.name)


@transaction.atomic
def reopen(run: Run, actor: User) -> None:
    _lock_for(actor, run)
    if run.activity != Activity.FINISHED:
        raise Conflict(f"{run.name} is not finished.")
    Pulse.objects.update_or_create(run=run, defaults={"reopened_at": timezone.now()})
    has_rows = run.logs.filter(rows__gt=0).exists()
    _move(run, Verdict(Activity.ACTIVE if has_rows else Activity.WAITING))
    record("run.reopened", actor=actor, run=run.name)


def runs_to_judge() -> list[Run]:
    """With their hosts, logs and pulses. A finished run comes only if its rows have changed."""
    runs = Run.objects.filter(archived=False).alias(rows=Sum("logs__rows", default=0))
    return list(
        runs.filter(~Q(activity=Activity.FINISHED) | ~Q(rows=Coalesce(F("pulse__rows"), 0)))
        .select_related("host", "pulse")
        .prefetch_related("logs")
    )


def pulse_of(run: Run) -> Pulse:
    if not hasattr(run, "pulse"):
        run.pulse = Pulse(run=run)
    return run.pulse


def sweep(runs: Sequence[Run]) -> None:
    now = timezone.now()
    found = summaries(runs)
    changed = []
    for run in runs:
        pulse = pulse_of(run)
        revived = run.activity == Activity.FINISHED and _has_new_rows(run, pulse)
        if _note_life(run, pulse):
            changed.append(pulse)
        if revived:
            _move(run, Verdict(Activity.ACTIVE))
        elif run.activity != Activity.FINISHED:
            _judge(run, _signs(run, pulse, found[run.pk]), now)
    # Last, so that a sweep that dies halfway sees the same news again.
    Pulse.objects.bulk_create(
        changed, update_conflicts=True, update_fields=_SWEPT_FIELDS, unique_fields=["run"]
    )


def _rows(run: Run) -> int:
    return sum(log.rows for log in run.logs.all())


def _files(run: Run) -> str:
    return " ".join(f"{log.size_bytes}@{log.modified_at}" for log in run.logs.all())


def _has_new_rows(run: Run, pulse: Pulse) -> bool:
    return _rows(run) > pulse.rows and _files(run) != pulse.finished_files


def _note_life(run: Run, pulse: Pulse) -> bool:
    """Bring the pulse up to date in memory, and say whether it changed."""
    times = [pulse.alive_at, pulse.heartbeat_at, *(log.last_row_at for log in run.logs.all())]
    alive_at = max(filter(None, times), default=None)
    if (alive_at, _rows(run)) == (pulse.alive_at, pulse.rows):
        return False
    watched_since = _watched_since(run)
    if alive_at and pulse.alive_at and watched_since and watched_since <= pulse.alive_at < alive_at:
        pace = Pace(pulse.pauses, pulse.longest_pause_seconds).after(alive_at - pulse.alive_at)
        pulse.pauses, pulse.longest_pause_seconds = pace.pauses, pace.longest_pause_seconds
    pulse.alive_at, pulse.rows = alive_at, _rows(run)
    return True


def _watched_since(run: Run) -> datetime | None:
    behind = any(log.progress is not None for log in run.logs.all() if not log.closed)
    if behind or not run.host.is_current or run.host.watcher_error(run.pk):
        return None
    return run.host.watched_since


def _signs(run: Run, pulse: Pulse, summary: Summary) -> Signs:
    modified = [log.modified_at for log in run.logs.all() if log.modified_at]
    return Signs(
        activity=run.activity,
        attached_at=run.created_at,
        alive_at=pulse.alive_at,
        pace=Pace(pulse.pauses, pulse.longest_pause_seconds),
        watched_since=_watched_since(run),
        logs_modified_at=max(modified, default=None),
        has_heartbeat=pulse.heartbeat_at is not None,
        step=summary.step,
        step_budget=run.step_budget or summary.step_budget,
        slurm_state=pulse.slurm_state if run.slurm_job else None,
        slurm_changed_at=pulse.slurm_changed_at,
        reopened_at=pulse.reopened_at,
    )


def _judge(run: Run, signs: Signs, now: datetime) -> None:
    verdict = judge(signs, now)
    if verdict is None or verdict == Verdict(run.activity, run.activity_reason):
        return
    if verdict.activity == Activity.FINISHED and signs.pace.pauses and _has_news_on_its_way(run):
        return
    with transaction.atomic():
        if _move(run, verdict) and verdict.activity == Activity.STALLED:
            incidents.report(
                Kind.STALLED,
                run=run,
                title="The run has stalled",
                lines=_stall_lines(run, signs, verdict),
                link=run.get_absolute_url(),
                since=signs.alive_at,
            )


def _has_news_on_its_way(run: Run) -> bool:
    # Finishing would swallow the alert about a NaN in the last rows.
    return Notice.objects.filter(incident__run=run, event=Event.OPENED, held=False).exists()


def _stall_lines(run: Run, signs: Signs, verdict: Verdict) -> list[str]:
    lines = [f"{verdict.reason} Its host, {run.host.name}, still answers."]
    if signs.step is not None:
        lines.append(f"Its last step was {figure(signs.step)}.")
    if signs.pace.pauses >= 2:
        longest = duration(signs.pace.longest_pause_seconds)
        lines.append(f"Its longest recent pause before this was about {longest}.")
    if signs.slurm_state:
        lines.append(f"Its Slurm job, {run.slurm_job}, is {signs.slurm_state.lower()}.")
    return [*lines, "If it ended on purpose, mark it finished on its page."]


def _lock_for(actor: User, run: Run) -> None:
    grants.require_manager(actor, run)
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))


@transaction.atomic
def _move(run: Run, verdict: Verdict) -> bool:
    was = run.activity
    finishing = verdict.activity == Activity.FINISHED
    fields = {
        "activity": verdict.activity,
        "activity_reason": verdict.reason,
        "finished_at": timezone.now() if finishing else None,
    }
    if not Run.objects.filter(pk=run.pk, activity=was).update(**fields):
        return False
    for name, value in fields.items():
        setattr(run, name, value)
    if finishing:
        marks = {"finished_files": _files(run), "rows": _rows(run)}
        Pulse.objects.update_or_create(run=run, defaults=marks)
        incidents.close_quietly(run.incidents.all(), "The run finished.")
    elif was == Activity.STALLED:
        incidents.clear(Kind.STALLED, run=run, note=verdict.reason or "It is writing again.")
    if finishing or was == Activity.FINISHED:
        following.refresh(run.host_id, run.pk)
    return True
