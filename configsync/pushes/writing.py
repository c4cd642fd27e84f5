"""Write an approved push, and find out what became of a write that was cut off.

Each step is recorded before it is taken, so that any worker can finish for one that died.
"""

import json
import time
from contextlib import suppress
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from configsync import formats, overrides, sides, snapshots
from configsync.comparison.sides import Side, live_side
from configsync.evidence.wording import at_step
from configsync.models import ConfigFile
from configsync.pushes import atomic, catching_up, staleness
from configsync.pushes.atomic import TargetChanged
from configsync.pushes.expiry import APPROVAL_LIFE
from configsync.pushes.models import Kind, Push, Reload
from configsync.pushes.staleness import Stale
from configsync.pushes.states import State
from configsync.pushes.transitions import audit, move
from runs import keys
from runs.errors import TailboardError
from runs.hosts.connections import connect
from runs.remote.files import FileError, Files, HostError
from runs.text import storable

LEASE = timedelta(seconds=20)
# A trainer that keeps rewriting an ignored key leaves only short gaps to write in.
_ATTEMPTS = 8
_PAUSE_SECONDS = 0.1
_UNTOUCHED = "Nothing was written."


class _ClaimLost(TailboardError):
    pass


def write(push: Push) -> None:
    try:
        staleness.check_terms(push)
    except Stale as why:
        move(push, State.STALE, note=f"{why} {_UNTOUCHED}", only_from=State.APPROVED)
        return
    claimed = False
    try:
        with connect(push.host) as files:
            if claimed := _claim(push, files):
                _write_claimed(push, files)
    except (HostError, FileError) as error:
        if claimed:
            _give_up_claim(push, error)
        else:
            waiting = Push.objects.filter(pk=push.pk, state=State.APPROVED)
            waiting.update(note=storable(f"Waiting for the host: {error}"))


def recover(push: Push) -> None:
    """Take over from a writer that has gone quiet. If it is only slow, its rename will fail."""
    now = timezone.now()
    abandoned = Push.objects.filter(pk=push.pk, state=State.WRITING, busy_until__lte=now)
    if not abandoned.update(recovering=True, busy_until=now + LEASE):
        return
    push.refresh_from_db(fields=["outcome", "target", "temporary"])
    try:
        with connect(push.host) as files:
            _conclude(push, files, "The write was interrupted.")
    except (HostError, FileError) as error:
        _give_up_claim(push, error)


def _claim(push: Push, files: Files) -> bool:
    """False if the approval has lapsed or was withdrawn, or another push is writing the file."""
    try:
        target = files.resolve(push.path)
    except FileError:
        # Reading it will fail in the same way, and name the cause.
        target = push.path
    now = timezone.now()
    if push.approved_at is None or push.approved_at + APPROVAL_LIFE < now:
        return False
    temporary = atomic.temporary_beside(target)
    with suppress(IntegrityError):
        return move(push, State.WRITING, target=target, temporary=temporary, busy_until=now + LEASE)
    return False


def _write_claimed(push: Push, files: Files) -> None:
    try:
        _replace_patiently(push, files)
    except _ClaimLost:
        atomic.discard(files, push.temporary)
    except HostError:
        raise
    except TailboardError as error:
        # This writer will not rename, so the outcome is known even if the folder is shut.
        with suppress(FileError):
            atomic.discard(files, push.temporary)
        state = State.STALE if isinstance(error, Stale) else State.FAILED
        move(push, state, note=f"{error} {_UNTOUCHED}")
    else:
        _conclude(push, files, "Another writer changed the file straight after.")


def _replace_patiently(push: Push, files: Files) -> None:
    for attempt in range(1, _ATTEMPTS):
        with suppress(TargetChanged):
            return _replace(push, files, attempt)
        atomic.discard(files, push.temporary)
        time.sleep(_PAUSE_SECONDS)
    return _replace(push, files, _ATTEMPTS)


def _replace(push: Push, files: Files, attempt: int) -> None:
    config = staleness.check_terms(push)
    old = atomic.read_if_present(files, push.target, formats.MAX_BYTES + 1)
    now = sides.fresh(config, files)
    if now.live is None and push.based_on_id and attempt < _ATTEMPTS:
        raise TargetChanged("The file may be halfway through another writer's save.")
    if now.live is not None and now.live_data != old:
        raise TargetChanged(f"{push.path} keeps changing.")
    if now.repo is None and push.kind in (Kind.REPO, Kind.FILE):
        raise TailboardError(now.repo_reading.error)
    plan = staleness.check_values(push, now).plan
    _hold(push, outcome=_outcome(push, plan.result))
    if push.kind == Kind.OVERRIDE:
        overrides.declare(config, push.keys, plan.data, actor=push.requested_by, reason=push.reason)

    def fence() -> None:
        if attempt == 1:
            catching_up.wait_for_rows(push.run, files)
        _hold(push)

    atomic.replace(files, push.target, push.temporary, old=old, new=plan.data, fence=fence)


def _hold(push: Push, *, outcome: str = "") -> None:
    push.outcome = outcome or push.outcome
    mine = Push.objects.filter(pk=push.pk, state=State.WRITING, recovering=False)
    if not mine.update(outcome=push.outcome, busy_until=timezone.now() + LEASE):
        raise _ClaimLost


def _give_up_claim(push: Push, error: TailboardError) -> None:
    note = storable(f"The outcome is unknown until the host answers: {error}")
    cut_off = Push.objects.filter(pk=push.pk, state=State.WRITING)
    with transaction.atomic():
        if cut_off.filter(note="").update(note=note):
            audit(push, "interrupted", note)
        cut_off.update(note=note, recovering=True, busy_until=timezone.now())


def _conclude(push: Push, files: Files, cause: str) -> None:
    """Once the temporary file is gone, the target's content is the whole truth."""
    never_renamed = atomic.discard(files, push.temporary) or not push.outcome
    if never_renamed or push.config is None:
        move(push, State.FAILED, note=f"{cause} {_UNTOUCHED}")
        return
    data = atomic.read_if_present(files, push.target, formats.MAX_BYTES + 1)
    if data is not None and _has_new_values(push, push.config, data):
        _land(push, push.config, data)
    else:
        move(push, State.FAILED, note=f"{cause} The file does not have the pushed values.")


def _has_new_values(push: Push, config: ConfigFile, data: bytes) -> bool:
    try:
        side = live_side(formats.parse(data, push.path), sides.rules_of(config.run))
    except TailboardError:
        return False
    return _outcome(push, side) == push.outcome


def _outcome(push: Push, side: Side) -> str:
    meanings = [setting.value.meaning if (setting := side.get(key)) else None for key in push.keys]
    return keys.digest(json.dumps(meanings).encode())


@transaction.atomic
def _land(push: Push, config: ConfigFile, data: bytes) -> None:
    # A slow writer and its recovery may both get here, and only the first has news.
    if not Push.objects.select_for_update().filter(pk=push.pk, state=State.WRITING).exists():
        return
    snapshot = snapshots.record_live(config, data)
    move(
        push,
        State.WRITTEN,
        note=f"Replaced {push.target}{at_step(snapshot.step)}.",
        written_at=timezone.now(),
        snapshot=snapshot,
        reload=Reload.DUE if push.reload_step else Reload.NONE,
        busy_until=timezone.now(),
    )
