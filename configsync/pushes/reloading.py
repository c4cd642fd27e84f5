"""Runs the reload step, which makes the trainer read its config again, at most once a push."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from configsync.evidence.models import ProcessWatch
from configsync.pushes import policies
from configsync.pushes.models import BUSY, Policy, Push, Reload
from configsync.pushes.transitions import audit, notify_users
from configsync.snapshots.secret_values import masker
from runs.discovery import procfs
from runs.errors import TailboardError
from runs.hosts.connections import connect_to_change
from runs.remote.files import CommandResult, Files, HostError
from runs.text import sanitize

_TIMEOUT_SECONDS = 60
_LEASE = timedelta(seconds=_TIMEOUT_SECONDS + 30)
_START_WITHIN = timedelta(minutes=15)
_KEPT_CHARACTERS = 16000
_LARGEST_PID = 2**22


def reload(push: Push) -> None:
    policy = policies.policy_of(push.run)
    if policies.reload_digest(policy) != push.terms["reload"]:
        _finish(
            push,
            Reload.DUE,
            "It was not run: the reload step was changed after the push was requested.",
        )
        return
    if push.written_at and push.written_at + _START_WITHIN < timezone.now():
        _finish(push, Reload.DUE, "It was not run: the host could not be reached in time.")
        return
    started = False
    try:
        with connect_to_change(push.host) as files:
            due = Push.objects.filter(pk=push.pk, reload=Reload.DUE)
            if not BUSY.extend(due, _LEASE, reload=Reload.RUNNING):
                return
            started = True
            result = _run(files, policy)
    except HostError as error:
        if started:
            _finish(push, Reload.RUNNING, f"It may or may not have run: {error}")
    except TailboardError as error:
        _finish(push, Reload.RUNNING if started else Reload.DUE, f"It was not run: {error}")
    else:
        problem = f"It exited with status {result.status}." if result.status else ""
        _finish(push, Reload.RUNNING, problem, result.output)


def abandon(push: Push) -> None:
    """A command need not be safe to run twice, so one whose worker died is not tried again."""
    _finish(
        push, Reload.RUNNING, "It may or may not have run: Tailboard's worker stopped meanwhile."
    )


def _run(files: Files, policy: Policy) -> CommandResult:
    if not policy.pid_file:
        return files.run(policies.command_of(policy), timeout_seconds=_TIMEOUT_SECONDS)
    pid = _pid(files, policy)
    result = files.run(f"kill -s {policy.signal} {pid}", timeout_seconds=_TIMEOUT_SECONDS)
    return result if result.status else CommandResult(0, f"Sent SIG{policy.signal} to {pid}.")


def pid_in(text: bytes) -> int | None:
    # To `kill`, 0 and negative numbers mean whole groups of processes, and 1 is init.
    return int(text) if text.strip().isdigit() and 1 < int(text) <= _LARGEST_PID else None


def _pid(files: Files, policy: Policy) -> int:
    if (pid := pid_in(files.read(policy.pid_file, 64))) is None:
        raise TailboardError(f"{policy.pid_file} does not hold a single process ID.")
    watch = ProcessWatch.objects.filter(run=policy.run).first()
    if watch and pid not in {process.pid for process in procfs.scan(files, watch.pattern)}:
        raise TailboardError(
            f"Process {pid}, from {policy.pid_file}, is not the trainer: it does not match the "
            "run's process pattern."
        )
    return pid


@transaction.atomic
def _finish(push: Push, source: Reload, problem: str, output: str = "") -> None:
    outcome = Reload.FAILED if problem else Reload.DONE
    kept = masker(push.run)(sanitize(output))[-_KEPT_CHARACTERS:]
    if not Push.objects.filter(pk=push.pk, reload=source).update(
        reload=outcome, reload_output=kept
    ):
        return
    detail = sanitize(f"{push.reload_step}. {problem}".strip())
    audit(push, "reload_failed" if problem else "reloaded", detail)
    if problem:
        people = {push.requested_by, push.approved_by}
        event = "was written, but its reload step failed"
        notify_users([user for user in people if user], push, event, [detail])
