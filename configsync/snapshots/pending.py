"""Queues reads of large live configs, so that a periodic task parses them instead of a poll."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef
from django.db.models.functions import Length, Now

from configsync import run_rules
from configsync.models import LOST_DATABASE, Condition, ConfigFile, PendingRead, lock_watch
from configsync.repos.copies import RepoCopy
from configsync.snapshots.load import read_live, read_repo
from configsync.snapshots.store import LiveFile, validated
from configsync.snapshots.timing import ChangeWindow, LogPoint
from runs import crypto
from runs.errors import log_and_continue
from runs.locks import Deadline
from runs.models import Run
from runs.series.rows import Position

# This much text takes about a tenth of a second to parse and compare.
LARGE_BYTES = 32 << 10
# A read whose worker died is taken up again after this long.
_LEASE = timedelta(seconds=60)
_BUSY = Deadline("busy_until")


def is_slow_to_compare(run: Run) -> bool:
    """Whether comparing the run's configs may parse a lot, or must wait for a queued read."""
    waiting = PendingRead.objects.filter(config__run=run)
    return waiting.exists() or _has_large_configs(run)


def _has_large_configs(run: Run) -> bool:
    """This counts all that is kept of the repo: earlier commits, and Hydra's groups."""
    configs = ConfigFile.objects.filter(run=run)
    sizes = list(configs.values_list(Length("sealed_live"), Length("sealed_repo")))
    live_bytes = sum(live for live, _ in sizes)
    # The repo's copy is compressed, so one that is large as it is stored need not be opened.
    if live_bytes + sum(repo for _, repo in sizes) > 4 * LARGE_BYTES:
        return True
    texts: set[bytes] = set()
    for sealed in configs.values_list("sealed_repo", flat=True):
        copy = RepoCopy.unseal(sealed)
        trees = [copy.files, copy.edited or {}, *(tree for _, tree in copy.past)]
        texts.update(data for tree in trees for data in tree.values())
    return max(live_bytes, sum(map(len, texts))) > LARGE_BYTES


def add(config: ConfigFile, read: LiveFile, seen: ChangeWindow, *, confirmed: bool) -> None:
    """Queue a read, inside a transaction. `confirmed` means that a second read agreed."""
    # A config that was removed meanwhile would fail the foreign key.
    if not ConfigFile.objects.filter(pk=config.pk).exists():
        return
    PendingRead.objects.create(
        config=config,
        condition=read.condition,
        error=read.error,
        sealed=crypto.encrypt(read.data),
        sealed_launch=b"" if read.launch is None else crypto.encrypt(read.launch),
        confirmed=confirmed,
        seen_at=seen.latest.at,
        position=seen.latest.position.to_json(),
        earliest_at=seen.earliest.at if seen.earliest else None,
        earliest_position=seen.earliest.position.to_json() if seen.earliest else None,
        placed=seen.placed,
    )


def latest_reads(run: Run) -> dict[int, LiveFile]:
    """By config id, the content that the config will have once its queued reads are stored."""
    waiting = PendingRead.objects.filter(config__run=run).order_by("config_id", "-id")
    return {
        each.config_id: as_stored(_read(each), confirmed=each.confirmed)
        for each in waiting.distinct("config_id")
    }


def as_stored(read: LiveFile, *, confirmed: bool) -> LiveFile:
    """A read that was not confirmed may be dropped, so it must not equal any later read."""
    return read if confirmed else LiveFile(Condition.UNREAD, read.data)


def store_all(store: Callable[[ConfigFile, LiveFile, ChangeWindow], None]) -> None:
    """Parse and store the waiting reads, each config's in order."""
    free = PendingRead.objects.filter(_BUSY.is_free)
    # A read that could not be stored does not hold up a later one, which then drops it.
    older = PendingRead.objects.filter(config=OuterRef("config"), id__lt=OuterRef("id"))
    ready = free.exclude(Exists(older.exclude(busy_until__lte=Now())))
    in_turn = ready.order_by(F("busy_until").asc(nulls_first=True), "id")
    while read_id := in_turn.values_list("id", flat=True).first():
        if _BUSY.claim(PendingRead.objects.filter(pk=read_id), _LEASE):
            _store(read_id, store)


def _store(read_id: int, store: Callable[[ConfigFile, LiveFile, ChangeWindow], None]) -> None:
    this = PendingRead.objects.filter(pk=read_id)
    if (waiting := this.select_related("config__run__watch").first()) is None:
        return
    config, watch = waiting.config, waiting.config.run.watch
    with log_and_continue(f"Could not store a config of run {config.run_id}", unless=LOST_DATABASE):
        rules = run_rules.stated_rules(watch)
        live, side = validated(_read(waiting), config, rules)
        # The comparison needs these too. Parsing them now fills the cache before the run is locked.
        read_live(config, rules)
        read_repo(watch, config, rules)
        with transaction.atomic():
            lock_watch(config.run_id)
            # A push may have stored a newer file meanwhile, and dropped this read.
            if this.delete()[0] and (waiting.confirmed or side):
                store(config, live, _window(waiting))


def _read(waiting: PendingRead) -> LiveFile:
    launch = crypto.decrypt(waiting.sealed_launch) if waiting.sealed_launch else None
    return LiveFile(waiting.condition, crypto.decrypt(waiting.sealed), waiting.error, launch)


def _window(waiting: PendingRead) -> ChangeWindow:
    def point(at: datetime, position: Any) -> LogPoint:
        return LogPoint(at, Position.from_json(position))

    earliest = (
        point(waiting.earliest_at, waiting.earliest_position) if waiting.earliest_at else None
    )
    return ChangeWindow(point(waiting.seen_at, waiting.position), earliest, waiting.placed)
