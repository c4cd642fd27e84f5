"""A restart is confirmed by a new process and new rows. Those rows also show whether it resumed."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from configsync.actions import processes
from configsync.actions.models import Action, ActionState
from configsync.actions.transitions import notify_involved, transition
from configsync.arming import service as arming
from runs.hosts import follower
from runs.remote.files import Files
from runs.series.models import Head
from runs.series.rows import Position, position, rows_after
from runs.status.liveness import SILENCE_AT_UNKNOWN_PACE
from runs.text import duration, figure
from runs.trainers import stored_output
from runs.trainers.models import Link, Trainer, seal

# The old trainer's last rows can come before the first of a requeued job.
_JUDGED_ROWS = 5000
# A search finds a process within this time, if it is there.
_SEARCH_TIME = timedelta(seconds=90)
_QUEUE_TIME = timedelta(days=7)
# A fresh start's first row can lie a little later than before, as when logging has been slowed.
_LEAST_SHARE_KEPT = 0.25


@dataclass(frozen=True, slots=True)
class Beginning:
    resumed: bool | None
    sentence: str


def beginning(first: float | None, last: float | None, now: float | None) -> Beginning:
    """Judge the step `now` at which a trainer began, by the run's first and last steps before."""
    if first is None or last is None or now is None or last <= first:
        return Beginning(None, "The run's steps do not show whether it resumed.")
    steps = f"step {figure(now)}, and the old trainer's last row had step {figure(last)}"
    if now - first >= _LEAST_SHARE_KEPT * (last - first):
        return Beginning(True, f"It resumed: its rows begin at {steps}.")
    if now <= first:
        return Beginning(False, f"It seems to have started afresh: its rows begin at {steps}.")
    return Beginning(None, f"It is not clear whether it resumed: its rows begin at {steps}.")


def check(action: Action) -> None:
    """Decide on a restart that has started, if there is enough to go by."""
    assert action.started_at
    trainer = _new_trainers(action).order_by("-ended_at", "-pk").first()
    if trainer and trainer != action.new_trainer:
        action.new_trainer = trainer
        action.save(update_fields=["new_trainer"])
    waited = timezone.now() - (trainer.started_at if trainer else action.started_at)
    if trainer and trainer.slurm_job != action.slurm_job:
        transition(action, ActionState.UNCONFIRMED, f"{trainer.label} trains the run instead.")
    elif trainer and _has_written(action, trainer):
        _confirm(action, trainer)
    elif trainer and trainer.is_over:
        note = f"The new trainer is gone, and wrote no row. {trainer.title}. {trainer.cause}"
        transition(action, ActionState.FAILED, note)
    elif not action.run.host.is_current:
        return
    elif not (trainer or action.started_pid or action.slurm_job) and waited > _SEARCH_TIME:
        note = (
            "The start was interrupted, and no new trainer has been found. It is not tried again, "
            "since it may have run. Check the run's output."
        )
        transition(action, ActionState.UNCONFIRMED, note)
    elif waited > (_QUEUE_TIME if action.slurm_job and not trainer else SILENCE_AT_UNKNOWN_PACE):
        missing = "The new trainer has written no row" if trainer else "No new trainer was found"
        note = f"{missing} in {duration(waited.total_seconds())}."
        transition(action, ActionState.UNCONFIRMED, note)


def watch_process(action: Action, files: Files) -> None:
    """A process that fails at once is gone before any search finds it, so it is recorded here.

    The follower then reads its last output and reports its crash, as for any other trainer.
    """
    launch, run, pid = action.launch, action.run, action.started_pid
    assert launch and pid and action.started_at
    is_there = processes.living(files, [(pid, action.started_ticks or 0)])
    # A script may have left the trainer running in the background.
    if not is_there and processes.find_trainer(
        files, launch, [launch.output], since=action.started_at
    ):
        return
    with transaction.atomic():
        unlinked = Action.objects.select_for_update().filter(pk=action.pk, new_trainer=None)
        if not unlinked.exists():
            return
        action.new_trainer = _new_trainers(action).first()
        if not (action.new_trainer or is_there):
            action.new_trainer = Trainer.objects.create(
                run=run,
                link=Link.CHOSEN,
                pid=pid,
                start_ticks=action.started_ticks,
                started_at=action.started_at,
                seen_at=action.started_at,
                position=action.position,
                output_line=stored_output.newest_id(run),
                sealed_arguments=seal(launch.arguments),
                sealed_script_arguments=seal(launch.arguments),
                sealed_variables=seal(["=".join(pair) for pair in launch.variables.items()]),
                folder=launch.folder,
                output_path=launch.output,
                error_path=launch.error_output,
            )
            follower.refresh_host(run.host_id)
        action.save(update_fields=["new_trainer"])


def _new_trainers(action: Action) -> QuerySet[Trainer]:
    later = action.run.trainers.filter(pk__gt=action.trainer_id or 0)
    return later.exclude(link=Link.UNSEEN)


def _has_written(action: Action, trainer: Trainer) -> bool:
    # The old trainer's rows may still arrive: a requeued job writes on for a while.
    is_mixed = action.slurm_job or not action.position
    since = Position.from_json(trainer.position if is_mixed else action.position)
    if is_mixed and not action.run.logs.filter(modified_at__gt=trainer.started_at):
        return False
    return any(rows > since.rows.get(log, 0) for log, rows in position(action.run).rows.items())


@transaction.atomic
def _confirm(action: Action, trainer: Trainer) -> None:
    run, before = action.run, Position.from_json(action.position)
    # A log with no step key counts its rows, and so would always seem to resume.
    heads = Head.objects.filter(log__run=run, rows__gt=0).exclude(log__step_key="")
    stepped = set(heads.values_list("log", flat=True))
    earlier = heads.filter(log__in=[log for log, rows in before.rows.items() if rows])
    rows = rows_after(run, before, limit=_JUDGED_ROWS)
    began = beginning(
        earlier.aggregate(first=Min("first_x"))["first"],
        before.step,
        min((row.step for row in rows if row.log_id in stepped), default=None),
    )
    note = f"{trainer.label} is the new trainer, and has written rows. {began.sentence}"
    if not transition(action, ActionState.CONFIRMED, note, resumed=began.resumed):
        return
    if action.arming and not began.resumed:
        arming.end(action.arming, f"{action.title} was not seen to resume.")
    if began.resumed is False:
        advice = "If that is not what you wanted, stop it before it overwrites the checkpoints."
        notify_involved(action, "seems to have started afresh", [note, advice])
    elif action.arming:
        notify_involved(action, "is confirmed", [note])
