"""Keeps `Run.activity` up to date, and opens or resolves the incident of a stalled run.

Each change is a compare-and-swap, so that two workers cannot both make it.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Event, Kind, Notice, Pulse, pulse_of
from runs.audit.events import record
from runs.errors import Conflict
from runs.hosts import follower, grants, slurm
from runs.logs.detect import WANDB
from runs.models import Activity, Run
from runs.series.summary import Summary, summaries
from runs.status import liveness, trainer_endings
from runs.status.liveness import ActivityState, LivenessInputs, Pace, decide_activity
from runs.text import duration, figure
from runs.trainers import queries
from runs.trainers.models import Search, State, Trainer
from runs.vitals import queries as vitals

_PULSE_FIELDS = ["rows", "alive_at", "pauses", "longest_pause_seconds"]
# A host with hundreds of new runs can take more than a minute to search for all their trainers.
_FIRST_SEARCH_WAIT = timedelta(minutes=5)


@transaction.atomic
def finish(run: Run, actor: User) -> None:
    _lock_for(actor, run)
    if run.activity != Activity.FINISHED:
        _transition(run, ActivityState(Activity.FINISHED, f"{actor.name} marked it finished."))
        record("run.finished", actor=actor, run=run.name)


@transaction.atomic
def reopen(run: Run, actor: User) -> None:
    _lock_for(actor, run)
    if run.activity != Activity.FINISHED:
        raise Conflict(f"{run.name} is not finished.")
    _reopen(run, actor)


@transaction.atomic
def reopen_if_finished(run: Run) -> None:
    """Nobody looks for the new trainer of a finished run, and it can have no incident."""
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))
    if run.activity == Activity.FINISHED:
        _reopen(run, None)


def _reopen(run: Run, actor: User | None) -> None:
    Pulse.objects.update_or_create(run=run, defaults={"reopened_at": timezone.now()})
    has_rows = run.logs.filter(rows__gt=0).exists()
    _transition(run, ActivityState(Activity.ACTIVE if has_rows else Activity.WAITING))
    record("run.reopened", actor=actor, run=run.name)


def runs_to_check(*, after_id: int, limit: int) -> list[Run]:
    """Runs with their hosts, logs and pulses. A finished run is included if its rows changed."""
    runs = Run.objects.filter(archived=False, pk__gt=after_id)
    return list(
        runs.alias(rows=Sum("logs__rows", default=0))
        .filter(~Q(activity=Activity.FINISHED) | ~Q(rows=Coalesce(F("pulse__rows"), 0)))
        .select_related("pulse")
        .prefetch_related("host", "logs")
        .order_by("pk")[:limit]
    )


def update_runs(runs: Sequence[Run]) -> None:
    now = timezone.now()
    found, trainers = summaries(runs), queries.latest_by_run(runs)
    trainer_endings.check_recoveries(runs, trainers)
    changed = []
    for run in runs:
        pulse = pulse_of(run)
        has_resumed = run.activity == Activity.FINISHED and _has_new_rows(run, pulse)
        if _update_pulse(run, pulse):
            changed.append(pulse)
        if has_resumed:
            _transition(run, ActivityState(Activity.ACTIVE))
        elif run.activity != Activity.FINISHED:
            trainer = trainers.get(run.pk)
            if trainer is None or trainer.superseded_at:
                trainer = _unseen_trainer(run, pulse, found[run.pk], now)
            _update_activity(
                run, _liveness_inputs(run, pulse, found[run.pk], trainer), trainer, now
            )
    # This is saved last, so that after a crash the next check sees the same new rows again.
    Pulse.objects.bulk_create(
        changed, update_conflicts=True, update_fields=_PULSE_FIELDS, unique_fields=["run"]
    )


def _rows(run: Run) -> int:
    return sum(log.rows for log in run.logs.all())


def _file_stamps(run: Run) -> str:
    return " ".join(f"{log.size_bytes}@{log.modified_at}" for log in run.logs.all())


def _has_new_rows(run: Run, pulse: Pulse) -> bool:
    return _rows(run) > pulse.rows and _file_stamps(run) != pulse.finished_files


def _update_pulse(run: Run, pulse: Pulse) -> bool:
    """Bring the pulse up to date in memory, and say whether it changed."""
    times = [pulse.alive_at, pulse.heartbeat_at, *(log.last_row_at for log in run.logs.all())]
    alive_at = max(filter(None, times), default=None)
    if (alive_at, _rows(run)) == (pulse.alive_at, pulse.rows):
        return False
    watched_since = _watched_since(run)
    if alive_at and pulse.alive_at and watched_since and watched_since <= pulse.alive_at < alive_at:
        pace = _pace(run, pulse).after(alive_at - pulse.alive_at)
        pulse.pauses, pulse.longest_pause_seconds = pace.pauses, pace.longest_pause_seconds
    pulse.alive_at, pulse.rows = alive_at, _rows(run)
    return True


def _pace(run: Run, pulse: Pulse) -> Pace:
    formats = {log.format for log in run.logs.all() if not log.closed}
    is_buffered = formats == {WANDB} and pulse.heartbeat_at is None
    return Pace(pulse.pauses, pulse.longest_pause_seconds, is_buffered)


def _watched_since(run: Run) -> datetime | None:
    behind = any(log.progress is not None for log in run.logs.all() if not log.closed)
    if behind or not run.host.is_current or run.host.watcher_error(run.pk):
        return None
    return run.host.watched_since


def _unseen_trainer(run: Run, pulse: Pulse, summary: Summary, now: datetime) -> Trainer | None:
    """A trainer that was never seen running, if the run's own files show that it is over."""
    inputs = _liveness_inputs(run, pulse, summary, None)
    silence = liveness.silence_of(inputs, now)
    is_new = now - run.created_at < inputs.pace.quiet
    if silence < inputs.pace.quiet or is_new or inputs.slurm_state not in (None, "", *slurm.ENDED):
        return None
    if pulse.reopened_at and pulse.reopened_at > (pulse.alive_at or run.created_at):
        return None
    at_budget = liveness.has_used_its_budget(inputs, silence)
    trainer = trainer_endings.conclude_unseen(run, summary, has_reached_budget=at_budget)
    if trainer is None and silence >= inputs.pace.patience and run.activity != Activity.STALLED:
        return trainer_endings.conclude_short_run(run, summary)
    return trainer


def _liveness_inputs(
    run: Run, pulse: Pulse, summary: Summary, trainer: Trainer | None
) -> LivenessInputs:
    modified = [log.modified_at for log in run.logs.all() if log.modified_at]
    return LivenessInputs(
        activity=run.activity,
        attached_at=run.created_at,
        alive_at=pulse.alive_at,
        pace=_pace(run, pulse),
        watched_since=_watched_since(run),
        logs_modified_at=max(modified, default=None),
        has_heartbeat=pulse.heartbeat_at is not None,
        step=summary.step,
        step_budget=summary.step_budget,
        slurm_state=pulse.slurm_state if run.slurm_job else None,
        slurm_changed_at=pulse.slurm_changed_at,
        reopened_at=pulse.reopened_at,
        has_lines_but_no_rows=any(log.has_lines_but_no_rows for log in run.logs.all()),
        trainer_state=State(trainer.state) if trainer else None,
        trainer_started_at=trainer.started_at if trainer and not trainer.is_over else None,
        trainer_ending=_ending_sentence(trainer, pulse) if trainer else "",
        stop_purpose=trainer.stop_purpose if trainer else "",
        trainer_ended_at=trainer.ended_at if trainer else None,
        last_row_time=summary.last_row_time,
    )


def _ending_sentence(trainer: Trainer, pulse: Pulse) -> str:
    """It is stored and shown as it is, so it quotes none of the trainer's output."""
    if not (trainer.is_over and trainer.ended_at):
        return ""
    if trainer.state in (State.CRASHED, State.ENDED):
        return f"{trainer.title}."
    if pulse.reopened_at and pulse.reopened_at > trainer.ended_at:
        return ""
    return "Its trainer has completed." if trainer.state == State.COMPLETED else trainer.cause


def _update_activity(
    run: Run, inputs: LivenessInputs, trainer: Trainer | None, now: datetime
) -> None:
    state = decide_activity(inputs, now)
    if state is None or state == ActivityState(run.activity, run.activity_reason):
        return
    if state.activity == Activity.FINISHED and inputs.pace.pauses and _has_unsent_alert(run):
        return
    if state.activity == Activity.FINISHED and trainer is None and _awaits_search(run, inputs, now):
        return
    with transaction.atomic():
        if not _transition(run, state):
            return
        if inputs.trainer_ending:
            incidents.sync(Kind.STALLED, run, [], Ending(inputs.trainer_ending, fixed=False))
        elif state.activity == Activity.STALLED:
            lines, link = _stall_lines(run, inputs, trainer, state), run.get_absolute_url()
            stall = Problem("The run has stalled", lines, link, since=inputs.alive_at)
            incidents.sync(Kind.STALLED, run, [stall])


def _awaits_search(run: Run, inputs: LivenessInputs, now: datetime) -> bool:
    """Once a run is finished, nobody looks for its trainer, or for how that ended."""
    if now - run.created_at >= _FIRST_SEARCH_WAIT or liveness.has_old_files(inputs):
        return False
    return not Search.objects.filter(run=run).exists()


def _has_unsent_alert(run: Run) -> bool:
    # Finishing now would drop the unsent alert about a NaN in the last rows.
    return Notice.objects.filter(incident__run=run, event=Event.OPENED, held=False).exists()


def _stall_lines(
    run: Run, inputs: LivenessInputs, trainer: Trainer | None, state: ActivityState
) -> list[str]:
    lines = [f"{state.reason} Its host, {run.host.name}, still answers."]
    if errors := [log.error for log in run.logs.all() if log.error and not log.closed]:
        return [*errors[:3], "Tailboard has read no new row, so it cannot tell if the run trains."]
    if inputs.step is not None:
        lines.append(f"Its last step was {figure(inputs.step)}.")
    if inputs.pace.pauses >= 2:
        longest = duration(inputs.pace.longest_pause_seconds)
        lines.append(f"Before this, its longest recent pause between rows was about {longest}.")
    if inputs.slurm_state:
        state_of_job = slurm.describe_state(inputs.slurm_state)
        lines.append(f"Its Slurm job, {run.slurm_job}, is {state_of_job}.")
    if trainer is None or trainer.ended_at:
        unknown = queries.why_unknown(run, trainer)
        return [*lines, unknown, "If it ended on purpose, mark it finished on its page."]
    if trainer.is_stopped:
        lines.append(f"{trainer.label} has been suspended, as by Ctrl-Z or SIGSTOP.")
    elif trainer.pid or not inputs.slurm_state:
        lines.append(f"{trainer.label} is still running, so it may be hung.")
    return [*lines, *filter(None, [vitals.current_use(run)])]


def _lock_for(actor: User, run: Run) -> None:
    grants.require_manager(actor, run)
    run.refresh_from_db(from_queryset=Run.objects.select_for_update(no_key=True))


@transaction.atomic
def _transition(run: Run, state: ActivityState) -> bool:
    was = run.activity
    finishing = state.activity == Activity.FINISHED
    fields = {
        "activity": state.activity,
        "activity_reason": state.reason,
        "finished_at": timezone.now() if finishing else None,
    }
    if not Run.objects.filter(pk=run.pk, activity=was).update(**fields):
        return False
    for name, value in fields.items():
        setattr(run, name, value)
    if finishing:
        marks = {"finished_files": _file_stamps(run), "rows": _rows(run)}
        Pulse.objects.update_or_create(run=run, defaults=marks)
        incidents.close_quietly(run.incidents.all(), "The run finished.")
    elif was == Activity.STALLED != state.activity:
        is_fixed = state.activity == Activity.ACTIVE
        ending = Ending(state.reason or "It is writing again.", fixed=is_fixed)
        incidents.sync(Kind.STALLED, run, [], ending)
    if finishing or was == Activity.FINISHED:
        follower.refresh(run.host_id, run.pk)
    return True
