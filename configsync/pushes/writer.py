"""Writes an approved push, and recovers a write that was interrupted.

Each step is recorded before it is taken, so that any worker can finish for one that died.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from configsync import formats
from configsync.comparison.sides import Side, live_side
from configsync.drift import deliberate_overrides
from configsync.evidence.wording import at_step
from configsync.models import ConfigFile, Snapshot, lock_watch
from configsync.pushes import atomic_write, policies, preconditions
from configsync.pushes.atomic_write import TargetChanged
from configsync.pushes.models import BUSY, Push, PushKind, Reload, Trial, TrialState
from configsync.pushes.preconditions import APPROVAL_LIFE, Stale
from configsync.pushes.states import PushState
from configsync.pushes.transitions import ask_for_approval, audit, transition
from configsync.snapshots import sides
from runs import crypto
from runs.errors import NotFound, TailboardError
from runs.hosts.connections import connect_to_change
from runs.hosts.restrictions import restricted
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, HostError, Read, Span
from runs.text import sanitize

LEASE = timedelta(seconds=20)
# A trainer that keeps rewriting an ignored key leaves only short gaps to write in.
_ATTEMPTS = 8
_PAUSE_SECONDS = 0.1
_NEXT_POLL_SECONDS = 2
_UNTOUCHED = "Nothing was written."

# Stores the bytes that a push has written as the live config, and returns their snapshot.
StoreConfig = Callable[[ConfigFile, bytes], Snapshot]


class _ClaimLost(TailboardError):
    pass


def write(push: Push, store_config: StoreConfig) -> None:
    try:
        preconditions.check_terms(push)
    except Stale as why:
        transition(push, PushState.STALE, note=f"{why} {_UNTOUCHED}", only_from=PushState.APPROVED)
        return
    claimed = False
    try:
        with _connect(push) as files:
            if claimed := _claim(push, files):
                _write_claimed(push, files, store_config)
    except (HostError, FileError) as error:
        if claimed:
            _give_up_claim(push, error)
        else:
            waiting = Push.objects.filter(pk=push.pk, state=PushState.APPROVED)
            waiting.update(note=sanitize(f"Waiting for the host: {error}"))


def recover(push: Push, store_config: StoreConfig) -> None:
    """Take over from a writer whose lease has ended. If it is only slow, its rename will fail."""
    writing = Push.objects.filter(pk=push.pk, state=PushState.WRITING)
    if not BUSY.claim(writing, LEASE, recovering=True):
        return
    push.refresh_from_db(fields=["outcome", "target", "temporary"])
    try:
        with _connect(push) as files:
            _record_outcome(push, files, "The write was interrupted.", store_config)
    except (HostError, FileError) as error:
        _give_up_claim(push, error)


@contextmanager
def _connect(push: Push) -> Iterator[Files]:
    """A file that an operator added is read and written only within their grant."""
    with connect_to_change(push.host) as files:
        yield restricted(files, push.run, like=push.path)


def _claim(push: Push, files: Files) -> bool:
    """False if the approval no longer counts, or another push is writing the file."""
    target = _resolved(files, push.path)
    if (push.is_unclaimed or push.approved_by_id == push.requested_by_id) and (
        run := policies.second_person_run(push.run, target, partial(_resolved, files))
    ):
        _return_for_approval(push, run)
        return False
    if push.approved_at is None or push.approved_at + APPROVAL_LIFE < timezone.now():
        return False
    temporary = atomic_write.temporary_beside(target)
    with suppress(IntegrityError):
        return transition(
            push, PushState.WRITING, target=target, temporary=temporary, busy_until=Now() + LEASE
        )
    return False


def _resolved(files: Files, path: str) -> str:
    try:
        return files.resolve(path)
    except FileError:
        # Reading it will fail in the same way, and name the cause.
        return path


@transaction.atomic
def _return_for_approval(push: Push, run: Run) -> None:
    """Only the host can tell that two paths are one file, so this can follow an approval."""
    note = f"The run {run.name} watches this file, and requires a second person's approval."
    unapproved = {"approved_by": None, "approved_at": None}
    if transition(push, PushState.REQUESTED, note=note, second_person_run=run, **unapproved):
        ask_for_approval(push)


def _write_claimed(push: Push, files: Files, store_config: StoreConfig) -> None:
    try:
        _replace_with_retries(push, files)
    except _ClaimLost:
        atomic_write.discard(files, push.temporary)
    except HostError:
        raise
    except TailboardError as error:
        # This writer will not rename, so the outcome is known even if the folder is shut.
        with suppress(FileError):
            atomic_write.discard(files, push.temporary)
        state = PushState.STALE if isinstance(error, Stale | NotFound) else PushState.FAILED
        transition(push, state, note=f"{error} {_UNTOUCHED}")
    else:
        _record_outcome(
            push, files, "Another program changed the file straight after the push.", store_config
        )


def _replace_with_retries(push: Push, files: Files) -> None:
    for attempt in range(1, _ATTEMPTS):
        with suppress(TargetChanged):
            return _replace(push, files, attempt)
        atomic_write.discard(files, push.temporary)
        time.sleep(_PAUSE_SECONDS)
    return _replace(push, files, _ATTEMPTS)


def _replace(push: Push, files: Files, attempt: int) -> None:
    push.refresh_from_db(fields=["config"])
    config = preconditions.check_terms(push)
    old = atomic_write.read_if_present(files, push.target, formats.MAX_BYTES + 1)
    now = sides.fresh(config, files)
    if now.live is None and push.based_on_id and attempt < _ATTEMPTS:
        raise TargetChanged("Another program may be halfway through saving the file.")
    if now.live is not None and now.live_data != old:
        raise TargetChanged(f"Another program keeps changing {push.path}.")
    if now.repo is None and push.kind in (PushKind.REPO, PushKind.FILE):
        raise TailboardError(now.repo_reading.error)
    plan = preconditions.check_values(push, now).plan
    push.replaced_overrides = deliberate_overrides.in_force(config, push.keys, now.live)
    _renew_claim(push, outcome=_values_digest(push, plan.result))
    if push.kind == PushKind.OVERRIDE:
        author = push.requested_by or push.approved_by
        deliberate_overrides.declare(config, push.keys, plan.data, actor=author, reason=push.reason)
    elif push.rolls_back:
        if Trial.objects.filter(push=push.rolls_back, state=TrialState.FAILED).exists():
            deliberate_overrides.declare_reverted(config, push.keys, plan.data, now)
        deliberate_overrides.reinstate(
            config, push.rolls_back.replaced_overrides, plan.result, now.repo
        )

    def fence() -> None:
        if attempt == 1:
            wait_for_rows(push.run, files)
        _renew_claim(push)

    atomic_write.replace(files, push.target, push.temporary, old=old, new=plan.data, fence=fence)


def _renew_claim(push: Push, *, outcome: str = "") -> None:
    push.outcome = outcome or push.outcome
    mine = Push.objects.filter(pk=push.pk, state=PushState.WRITING, recovering=False)
    progress = {"outcome": push.outcome, "replaced_overrides": push.replaced_overrides}
    if not BUSY.extend(mine, LEASE, **progress):
        raise _ClaimLost


def _give_up_claim(push: Push, error: TailboardError) -> None:
    note = sanitize(f"Whether the file was written is unknown until the host answers: {error}")
    cut_off = Push.objects.filter(pk=push.pk, state=PushState.WRITING)
    with transaction.atomic():
        if cut_off.filter(note="").update(note=note):
            audit(push, "interrupted", note)
        BUSY.release(cut_off, note=note, recovering=True)


def _record_outcome(push: Push, files: Files, cause: str, store_config: StoreConfig) -> None:
    """Once the temporary file is deleted, the target's content shows whether the push wrote it."""
    never_renamed = atomic_write.discard(files, push.temporary) or not push.outcome
    if never_renamed:
        transition(push, PushState.FAILED, note=f"{cause} {_UNTOUCHED}")
        return
    data = atomic_write.read_if_present(files, push.target, formats.MAX_BYTES + 1)
    if data is not None and _has_new_values(push, data):
        _mark_written(push, data, store_config)
    else:
        transition(
            push, PushState.FAILED, note=f"{cause} The file does not have the pushed values."
        )


def _has_new_values(push: Push, data: bytes) -> bool:
    try:
        document = formats.parse(data, push.path, allow_comments=True)
        side = live_side(document, sides.rules_of(push.run))
    except TailboardError:
        return False
    return _values_digest(push, side) == push.outcome


def _values_digest(push: Push, side: Side) -> str:
    meanings = [setting.value.meaning if (setting := side.get(key)) else None for key in push.keys]
    return crypto.digest(json.dumps(meanings).encode())


@transaction.atomic
def _mark_written(push: Push, data: bytes, store_config: StoreConfig) -> None:
    # Removing a config takes this lock before it touches the config's pushes.
    lock_watch(push.run_id)
    # A slow writer and its recovery may both get here, and only the first records the write.
    if not Push.objects.select_for_update().filter(pk=push.pk, state=PushState.WRITING).exists():
        return
    # The file was replaced even if the run has stopped watching it since.
    config = ConfigFile.objects.filter(pk=push.config_id or 0, path=push.path).first()
    snapshot = store_config(config, data) if config else None
    transition(
        push,
        PushState.WRITTEN,
        note=f"Replaced {push.target}{at_step(snapshot.step if snapshot else None)}.",
        written_at=timezone.now(),
        snapshot=snapshot,
        reload=Reload.DUE if push.reload_step else Reload.NONE,
        busy_until=Now(),
    )


def wait_for_rows(run: Run, files: Files) -> bool:
    """Wait briefly for the worker to read what the logs hold now, and say whether it has.

    A fast trainer's unread rows would otherwise count as trained after the push, and use up
    its grace period.
    """
    logs = list(run.logs.filter(closed=False))
    results = files.read_many([Read(log.path, (Span(0, 0),)) for log in logs])
    behind = Q(pk__in=[])
    for log, result in zip(logs, results, strict=True):
        if isinstance(result, Contents):
            behind |= Q(pk=log.pk, size_bytes__lt=result.size)
    wait_until_empty(run.logs.filter(behind), _NEXT_POLL_SECONDS)
    unread = run.logs.filter(behind).exists()
    return not unread and all(log.progress is None for log in run.logs.filter(closed=False))


def wait_until_empty(rows: QuerySet[Any], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while rows.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
