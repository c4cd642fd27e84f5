"""Stores what was read from a live file. A change in its values becomes a snapshot."""

from dataclasses import dataclass

from django.db import transaction

from configsync.drift import recording
from configsync.drift.judging import judge_live_side, lock
from configsync.drift.moments import Moment, live_moment, place
from configsync.models import Condition, ConfigFile, Place, Snapshot
from configsync.repos.copies import unseal_tree
from runs import keys
from runs.errors import NotFound
from runs.hosts import following


@dataclass(frozen=True, slots=True)
class LiveFile:
    condition: str
    data: bytes = b""
    error: str = ""
    # A Hydra dump's `overrides.yaml`.
    launch: bytes | None = None


@transaction.atomic
def record_live(config: ConfigFile, data: bytes) -> Snapshot:
    """For valid content that Tailboard has just read or written. Returns the snapshot of it."""
    store(config, LiveFile(Condition.VALID, data), live_moment(config.run))
    following.refresh(config.run.host_id, config.run.pk)
    if (snapshot := recording.latest(config, Place.LIVE)) is None:
        raise NotFound(f"{config.path} is no longer watched.")
    return snapshot


def store(config: ConfigFile, live: LiveFile, seen: Moment) -> None:
    """Inside a transaction."""
    watch = lock(config.run_id)
    configs = list(watch.run.configs.all()) if watch else []
    stored = next((each for each in configs if each.pk == config.pk), None)
    if watch is None or stored is None or not is_followed(stored, frozen=watch.run.frozen):
        return
    is_first = stored.live_condition == Condition.UNREAD
    stored.live_condition, stored.live_error = live.condition, live.error
    if live.condition == Condition.VALID:
        stored.sealed_live = keys.encrypt(live.data)
    if live.launch is not None:
        stored.sealed_launch = keys.encrypt(live.launch)
    stored.save(update_fields=["live_condition", "live_error", "sealed_live", "sealed_launch"])
    if is_first:
        # The repo's first snapshot was taken before any of the log had been read.
        place(watch.run)
    judge_live_side(watch, configs, stored, seen)


def is_followed(config: ConfigFile, *, frozen: bool) -> bool:
    """A finished run keeps its verdict, once it has one."""
    return bool(config.path) and (not frozen or config.live_condition == Condition.UNREAD)


def last_valid_live(config: ConfigFile) -> bytes | None:
    sealed = ConfigFile.objects.values_list("sealed_live", flat=True).get(pk=config.pk)
    return keys.decrypt(sealed) if sealed else None


def content(snapshot: Snapshot) -> bytes:
    """A valid live snapshot's bytes, or the top layer of a repo's."""
    return list(unseal_tree(snapshot.sealed).values())[-1]
