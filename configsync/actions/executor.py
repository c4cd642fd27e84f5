"""Carries out an approved stop or restart on the host.

Each step is recorded before it is taken, and only the worker that records it takes it. So a step
happens at most once, and a worker that takes over only looks at what became of it.
"""

import time
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from configsync.actions import approvals, confirmation, jobs, processes, queries
from configsync.actions.models import ACTING, CANCELLABLE, UNDER_WAY, Action, ActionState, Signalled
from configsync.actions.transitions import audit, notify_involved, queue, transition
from configsync.pushes import atomic_write
from configsync.pushes.models import BUSY, Reload
from configsync.pushes.preconditions import APPROVAL_LIFE
from configsync.pushes.proposals import host_digest
from configsync.pushes.states import described
from configsync.pushes.writer import LEASE, wait_for_rows
from runs.discovery import procfs
from runs.discovery.procfs import Process
from runs.errors import TailboardError, log_and_continue
from runs.hosts import follower, slurm
from runs.hosts.connections import connect_to_change
from runs.hosts.restrictions import restricted
from runs.remote.files import Files, HostError
from runs.series.rows import position
from runs.status import activity, trainer_endings
from runs.text import duration, sanitize
from runs.trainers import queries as trainers
from runs.trainers.models import StopPurpose, Trainer

# A worker keeps its connection for this long while it waits, and then makes way for other tasks.
_LINGER_SECONDS = 4
_POLL_SECONDS = 0.2
_SLURM_PAUSE = timedelta(seconds=10)
_SLOW_AFTER = timedelta(seconds=30)
_AFTER_KILL = timedelta(seconds=30)
_UNTOUCHED = "The trainer was left as it was."
_OVERDUE = {
    ActionState.APPROVED.value: (
        ActionState.EXPIRED,
        f"It could not begin within 15 minutes of its approval. {_UNTOUCHED}",
    ),
    ActionState.STOPPING.value: (
        ActionState.FAILED,
        "The trainer was told to stop, but Tailboard could not finish within 15 minutes.",
    ),
    ActionState.STARTING.value: (
        ActionState.UNCONFIRMED,
        "The start was interrupted, and it is not known whether the command ran.",
    ),
}


class _Stale(TailboardError):
    pass


def check_all() -> None:
    """End what is out of date or overdue, confirm restarts, and queue what has work to do."""
    under_way: QuerySet[Any] = queries.detailed().filter(state__in=UNDER_WAY)
    for action in under_way.annotate(is_free=BUSY.is_free):
        with log_and_continue(f"Could not check {action.subject}"):
            if action.state == ActionState.REQUESTED:
                approvals.end_if_outdated(action)
            elif action.state == ActionState.STARTED:
                confirmation.check(action)
            elif action.is_free:
                _end_if_overdue(action)
            # A host out of reach would only hold a worker until its connection timed out.
            if action.is_free and _needs_host(action) and not action.run.host.is_out_of_reach:
                queue(action.pk)


def _needs_host(action: Action) -> bool:
    """Once the new trainer is linked, the follower watches it."""
    if action.state == ActionState.STARTED:
        return action.started_pid is not None and action.new_trainer_id is None
    return action.state in (ActionState.APPROVED, *ACTING)


def advance(action_id: int) -> None:
    """Take the action as far as it can go now."""
    row = Action.objects.filter(pk=action_id)
    if not BUSY.claim(row, LEASE):
        return
    action = queries.get_action(action_id)
    try:
        if _needs_host(action) and _is_cleared(action):
            with BUSY.extending(row, LEASE), connect_to_change(action.run.host) as files:
                _take_steps(action, files)
    except HostError as error:
        _wait_for(action, f"Waiting for the host: {error}")
    BUSY.extend(row, _pause(action))


def _pause(action: Action) -> timedelta:
    if action.slurm_job and action.state == ActionState.STOPPING:
        return _SLURM_PAUSE
    is_slow = action.started_at and timezone.now() - action.started_at > _SLOW_AFTER
    return _SLOW_AFTER / 2 if is_slow else timedelta()


def _is_cleared(action: Action) -> bool:
    """Make the checks that need no host. An action that can never pass them is ended."""
    is_approved, push = action.state == ActionState.APPROVED, action.push
    if action.arming and action.arming.withdrawn and action.state in CANCELLABLE:
        transition(action, ActionState.CANCELLED, "It was disarmed.")
    elif is_approved and (why := approvals.stale_reason(action)):
        transition(action, ActionState.STALE, f"{why} {_UNTOUCHED}")
    elif action.trainer is None or action.host_digest != host_digest(action.run):
        note = "The host's address or key, or the run's link to its trainer, changed meanwhile."
        transition(action, ActionState.FAILED, f"{note} Tailboard did nothing further.")
    elif (
        is_approved and push and (push.is_under_way or push.reload in (Reload.DUE, Reload.RUNNING))
    ):
        _wait_for(action, f"Waiting for push {push.pk} to be written.")
    elif is_approved and push and not push.has_landed:
        note = f"Push {push.pk} {described(push.state)}. {push.note} {_UNTOUCHED}"
        transition(action, ActionState.STALE, note)
    else:
        return not _end_if_overdue(action)
    return False


def _end_if_overdue(action: Action) -> bool:
    """An approval lapses, apart from the time that the trainer is given to exit."""
    if action.approved_at is None or action.state == ActionState.STARTED:
        return False
    waited = timedelta(seconds=action.wait_seconds if action.signalled else 0)
    if timezone.now() <= (action.signalled_at or action.approved_at) + waited + APPROVAL_LIFE:
        return False
    state, note = _OVERDUE[action.state]
    transition(action, state, f"{note} {action.note}")
    return True


def _take_steps(action: Action, files: Files) -> None:
    until = time.monotonic() + _LINGER_SECONDS
    while _needs_host(action):
        before = action.state
        try:
            _STEPS[before](action, files)
        except HostError:
            raise
        except TailboardError as error:
            _give_up(action, error)
        if action.state == before:
            if action.slurm_job or time.monotonic() >= until:
                return
            time.sleep(_POLL_SECONDS)
        # Someone may have cancelled or disarmed it.
        action.refresh_from_db(from_queryset=queries.detailed())
        if _needs_host(action) and not _is_cleared(action):
            return


def _give_up(action: Action, error: TailboardError) -> None:
    if isinstance(error, slurm.SlurmSilent):
        _wait_for(action, f"Waiting for Slurm: {error}")
    elif action.state == ActionState.APPROVED:
        state = ActionState.STALE if isinstance(error, _Stale) else ActionState.FAILED
        transition(action, state, f"{error} {_UNTOUCHED}")
    else:
        transition(action, ActionState.FAILED, str(error))


def _wait_for(action: Action, note: str) -> None:
    Action.objects.filter(pk=action.pk, state=action.state).update(note=sanitize(note))


def _begin(action: Action, files: Files) -> None:
    trainer = _trainer(action)
    if action.slurm_job:
        _command_slurm(action, files)
        return
    if action.launch:
        processes.check_startable(files, action.launch)
    if found := processes.of_trainer(files, trainer):
        note = f"Sending SIGTERM to {trainer.label.lower()}."
        first = processes.topmost(found)
        noted = [[each.pid, each.start_ticks, each in first] for each in found]
        if _claim_stop(action, note, processes=noted):
            processes.send(files, "TERM", first)
            _record_signal(action, Signalled.TRAINER)
            _wait_for(action, f"{trainer.label} has been sent SIGTERM.")
    elif action.is_restart:
        _start(action, files)
    else:
        raise _Stale(f"{trainer.label} is already gone.")


def _command_slurm(action: Action, files: Files) -> None:
    trainer = _trainer(action)
    job = jobs.of_trainer(files, trainer)
    if not jobs.is_same_life(job, trainer) or (job.state in slurm.ENDED and not action.is_restart):
        raise _Stale(f"{trainer.label} is now {slurm.describe_state(job.state)}.")
    verb, command = ("requeue", slurm.requeue) if action.is_restart else ("cancel", slurm.cancel)
    fields = _start_of(action, is_read=True) if action.is_restart else {}
    if _claim_stop(action, f"Asking Slurm to {verb} job {job.id}.", **fields):
        command(files, job)
        _record_signal(action, Signalled.TRAINER)


@transaction.atomic
def _claim_stop(action: Action, note: str, **fields: Any) -> bool:
    now = {"signalled": Signalled.MAYBE, "signalled_at": timezone.now()}
    if not _claim(action, ActionState.STOPPING, note, **now, **fields):
        return False
    purpose, asked = StopPurpose(action.kind), f"{action.requester} asked for {action.subject}"
    credit = f" It was {action.arming.credit}." if action.arming else ""
    cause = asked + (f": {action.reason}" if action.reason else ".") + credit
    trainer_endings.expect_stop(trainers.of_same_process(_trainer(action)), purpose, cause)
    return True


def _claim(action: Action, state: ActionState, note: str, **fields: Any) -> bool:
    """The database lets one action at a time act on a trainer."""
    try:
        with transaction.atomic():
            if not transition(action, state, note, **fields):
                return False
            # Checked after the claim, since the action that held it may have replaced the trainer.
            if why := approvals.stale_reason(action):
                raise _Stale(why)
    except IntegrityError:
        raise _Stale("Another stop or restart of this trainer came first.") from None
    except _Stale:
        action.refresh_from_db(from_queryset=queries.detailed())
        raise
    return True


def _record_signal(action: Action, step: Signalled, detail: str = "") -> bool:
    earlier = Action.objects.filter(pk=action.pk, state=ActionState.STOPPING, signalled__lt=step)
    with transaction.atomic():
        if not earlier.update(signalled=step, signalled_at=timezone.now()):
            return False
        if detail:
            audit(action, "signalled", detail)
    return True


def _await_exit(action: Action, files: Files) -> None:
    assert action.signalled_at
    is_killed = action.signalled == Signalled.KILLED
    wait = _AFTER_KILL if is_killed else timedelta(seconds=action.wait_seconds)
    is_late = timezone.now() > action.signalled_at + wait
    if action.slurm_job:
        _await_slurm(action, files, is_late=is_late)
        return
    left = processes.living(files, [(pid, ticks) for pid, ticks, _ in action.processes])
    told = {pid for pid, _, is_topmost in action.processes if is_topmost}
    if not left:
        _after_exit(action, files)
    elif action.signalled < Signalled.LEFTOVERS and told.isdisjoint(each.pid for each in left):
        detail = f"Sending SIGTERM to {_named(left)}, which the trainer left behind."
        if _record_signal(action, Signalled.LEFTOVERS, detail):
            processes.send(files, "TERM", left)
    elif is_late:
        _after_waiting(action, files, left)


def _after_waiting(action: Action, files: Files, left: list[Process]) -> None:
    still = f"After {duration(action.wait_seconds)}, the trainer still runs as {_named(left)}."
    no_start = " No new trainer was started." if action.is_restart else ""
    if action.signalled == Signalled.MAYBE:
        raise TailboardError(
            f"{still} SIGTERM may not have reached it, because the connection or Tailboard's "
            f"worker was interrupted. It is not sent twice.{no_start}"
        )
    if not action.kill:
        raise TailboardError(
            f"{still} It may be saving a checkpoint, or may ignore SIGTERM.{no_start} Ask again "
            "with a longer wait, or with SIGKILL."
        )
    if action.signalled == Signalled.KILLED:
        raise TailboardError(
            f"{still} SIGKILL was lost, or the process is stuck in a driver or a disk.{no_start}"
        )
    if _record_signal(action, Signalled.KILLED, f"{still} Sending SIGKILL."):
        processes.send(files, "KILL", left)


def _await_slurm(action: Action, files: Files, *, is_late: bool) -> None:
    trainer = _trainer(action)
    try:
        job = slurm.summary_of(action.slurm_job, slurm.jobs(files, [action.slurm_job]))
    except slurm.SlurmError as error:
        _wait_for(action, f"Waiting for Slurm: {error}")
        return
    assert job
    now = f"{trainer.label} is {slurm.describe_state(job.state)}."
    is_requeued = job.state != slurm.GONE and not jobs.is_same_life(job, trainer)
    if not action.is_restart and job.state in slurm.ENDED:
        _mark_stopped(action, now)
    elif action.is_restart and (is_requeued or action.signalled == Signalled.TRAINER):
        _mark_started(action, "Slurm has put the job back in its queue.")
    elif is_late and action.signalled == Signalled.MAYBE and job.state != "COMPLETING":
        raise TailboardError(
            f"{now} The command may not have reached Slurm, because it was interrupted. It is "
            "not sent twice."
        )


def _after_exit(action: Action, files: Files) -> None:
    if action.is_restart:
        _start(action, files)
    else:
        how = "SIGKILL" if action.signalled == Signalled.KILLED else "SIGTERM"
        _mark_stopped(action, f"{_trainer(action).label} exited after {how}.")


@transaction.atomic
def _mark_stopped(action: Action, note: str) -> None:
    if transition(action, ActionState.STOPPED, note):
        follower.refresh_host(action.run.host_id)
        if action.arming:
            notify_involved(action, "has stopped the trainer", [note])


def _start(action: Action, files: Files) -> None:
    run, launch, old = action.run, action.launch, _trainer(action)
    assert launch
    # Its last output must be read before the new trainer's is appended to it.
    if old.ended_at is None and run.host.is_current:
        _wait_for(action, "The trainer is gone. Tailboard is reading its last output.")
        return
    logs = [path for log in run.logs.filter(closed=False) for path in log.paths]
    if other := processes.find_trainer(files, launch, logs, since=old.seen_at or old.started_at):
        raise _Stale(
            f"Process {other.pid} already runs this command or writes the run's log, so no second "
            "trainer was started. A watchdog script may have started it."
        )
    fields = _start_of(action, is_read=wait_for_rows(run, files))
    # The output of an operator's run must not lead out of their grant.
    allowed = restricted(files, run, like=launch.output)
    ticket = atomic_write.temporary_beside(files.resolve(launch.output))
    allowed.create(ticket, b"")
    try:
        if not _claim(action, ActionState.STARTING, "", ticket=ticket, **fields):
            return
        pid = processes.start(files, launch, ticket, is_local=run.host.is_local)
    finally:
        if action.ticket != ticket:
            atomic_write.discard(files, ticket)
    if pid:
        found = procfs.read_states(files, [pid], 0).get(pid)
        _mark_process_started(action, pid, found.start_ticks if found else 0)
    elif atomic_write.discard(files, ticket):
        raise TailboardError("The host did not run the command, so no trainer was started.")


def _recover_start(action: Action, files: Files) -> None:
    """The answer to the start was lost. Deleting its ticket shows whether it ever ran."""
    assert action.launch and action.started_at
    if atomic_write.discard(files, action.ticket):
        note = "The start was interrupted before the command ran, and is tried again."
        state = ActionState.STOPPING if action.signalled else ActionState.APPROVED
        transition(action, state, note, event="interrupted", ticket="")
    elif found := processes.find_trainer(files, action.launch, [], since=action.started_at):
        _mark_process_started(action, found.pid, found.start_ticks)
    else:
        _mark_started(action, "The start was interrupted. Tailboard is looking for the trainer.")


def _start_of(action: Action, *, is_read: bool) -> dict[str, Any]:
    """Unread rows of the old trainer would pass for the new one's, and look like a resume."""
    at = position(action.run).to_json() if is_read else {}
    return {"started_at": timezone.now(), "position": at}


def _mark_process_started(action: Action, pid: int, ticks: int) -> None:
    note = f"Started process {pid}. Waiting for its first row."
    _mark_started(action, note, started_pid=pid, started_ticks=ticks)


@transaction.atomic
def _mark_started(action: Action, note: str, **fields: Any) -> None:
    if transition(action, ActionState.STARTED, note, **fields):
        activity.reopen_if_finished(action.run)
        # A stop just before this must no longer finish the run.
        stopped = Trainer.objects.filter(pk=_trainer(action).pk, stop_purpose=StopPurpose.STOP)
        stopped.update(stop_purpose=StopPurpose.RESTART)
        follower.refresh_host(action.run.host_id)


def _trainer(action: Action) -> Trainer:
    assert action.trainer
    return action.trainer


def _named(found: list[Process]) -> str:
    return f"process {found[0].pid}" + (f" and {len(found) - 1} more" if found[1:] else "")


_STEPS = {
    ActionState.APPROVED.value: _begin,
    ActionState.STOPPING.value: _await_exit,
    ActionState.STARTING.value: _recover_start,
    ActionState.STARTED.value: confirmation.watch_process,
}
