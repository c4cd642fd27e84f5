"""Reads a run's live configs at every poll, and stores a change once two reads agree on it."""

import time
from collections.abc import Sequence
from itertools import islice

from django.db import transaction
from django.utils import timezone

from configsync import rulebook, snapshots
from configsync.comparison import hydra
from configsync.comparison.rules import Rules
from configsync.drift.moments import Mark, Moment, last_look, live_moment
from configsync.drift.readings import live_reading
from configsync.formats import MAX_BYTES
from configsync.models import Condition, ConfigFile
from configsync.snapshots import LiveFile
from runs import keys
from runs.models import Run
from runs.remote.files import Contents, FileError, FileMissing, Files, Read, Span
from runs.watchers import Fence

# Comments and ignored keys make no snapshot, and the copy for the file diff follows them lazily.
_CHURN_SECONDS = 30
# A file that changes at every read is stored as lazily, or it would never be judged at all.
_RESTLESS_READS = 4
# Between polls this far apart, the steps on both sides of a change are worth a query.
_SELDOM_SECONDS = 10


class ConfigWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        stored = ConfigFile.objects.filter(run=run).select_related("run__watch")
        stored = stored.defer("sealed_repo", "verdict")
        followed = [each for each in stored if snapshots.is_followed(each, frozen=run.frozen)]
        self._files = [_Followed(config, run, fence) for config in followed]
        self._looked_at = run.host.polled_at
        self._before: Mark | None = None
        self._is_new = True

    def wants(self) -> Sequence[Read]:
        # A watcher is new after every gap. The logs have not taken this poll's rows yet.
        if self._files and (self._is_new or self._run.host.interval_seconds >= _SELDOM_SECONDS):
            self._before = last_look(self._run, self._looked_at)
        return [read for file in self._files for read in file.reads]

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        remaining = iter(results)
        for file in self._files:
            file.see(_live_file(*islice(remaining, len(file.reads))), self._before)
        self._looked_at, self._before, self._is_new = timezone.now(), None, False


class _Followed:
    """One file. Its bytes are parsed only when they differ from those of the read before."""

    def __init__(self, config: ConfigFile, run: Run, fence: Fence) -> None:
        self._config, self._run, self._fence = config, run, fence
        self._rules = rulebook.stated_rules(config.run.watch)
        paths = [config.path]
        if hydra.is_dump(config.path):
            paths.append(hydra.overrides_path(config.path))
        self.reads = [Read(path, (Span(0, MAX_BYTES + 1),)) for path in paths]
        self._stored = _stored_file(config)
        self._stored_at = float("-inf")
        self._meanings: dict[LiveFile, tuple[LiveFile, object]] = {}
        self._pending: tuple[object, Moment] | None = None
        self._disagreements = 0

    def see(self, read: LiveFile, before: Mark | None) -> None:
        if read == self._stored:
            self._pending = None
            return
        stored_meaning = self._understood(self._stored)[1]
        checked, meaning = self._understood(read)
        self._meanings = {each: self._meanings[each] for each in (self._stored, read)}
        if meaning == stored_meaning:
            self._pending = None
            if self._may_store_churn(checked):
                self._store(read, checked, live_moment(self._run))
        elif self._pending is not None and self._pending[0] == meaning:
            self._store(read, checked, self._pending[1])
        else:
            earliest = self._pending[1].earliest if self._pending else before
            self._disagreements = self._disagreements + 1 if self._pending else 0
            self._pending = meaning, live_moment(self._run, earliest)
            if self._disagreements >= _RESTLESS_READS and self._may_store_churn(checked):
                self._store(read, checked, self._pending[1])

    def _may_store_churn(self, checked: LiveFile) -> bool:
        is_due = time.monotonic() - self._stored_at >= _CHURN_SECONDS
        return is_due and checked.condition == Condition.VALID

    def _understood(self, read: LiveFile) -> tuple[LiveFile, object]:
        if read not in self._meanings:
            self._meanings[read] = _understand(read, self._config.path, self._rules)
        return self._meanings[read]

    def _store(self, read: LiveFile, checked: LiveFile, seen: Moment) -> None:
        with transaction.atomic():
            self._fence.hold()
            snapshots.store(self._config, checked, seen)
        self._stored, self._stored_at, self._pending = read, time.monotonic(), None


def _live_file(
    result: Contents | FileError, launch: Contents | FileError | None = None
) -> LiveFile:
    if isinstance(result, FileMissing):
        return LiveFile(Condition.MISSING, error=str(result))
    if isinstance(result, FileError):
        return LiveFile(Condition.UNREADABLE, error=str(result))
    if isinstance(launch, Contents):
        return LiveFile(Condition.VALID, result.parts[0], launch=launch.parts[0])
    if launch is None or isinstance(launch, FileMissing):
        return LiveFile(Condition.VALID, result.parts[0], launch=None if launch is None else b"")
    return LiveFile(Condition.UNREADABLE, error=str(launch))


def _stored_file(config: ConfigFile) -> LiveFile:
    if config.live_condition != Condition.VALID:
        return LiveFile(config.live_condition, error=config.live_error)
    launch = keys.decrypt(config.sealed_launch) if config.sealed_launch else None
    return LiveFile(Condition.VALID, keys.decrypt(config.sealed_live), launch=launch)


def _understand(read: LiveFile, path: str, rules: Rules) -> tuple[LiveFile, object]:
    """What to store of a read, and what two reads must share to agree."""
    if read.condition != Condition.VALID:
        return read, (read.condition, read.error)
    reading = live_reading(read.data, path, rules)
    if reading.side is None:
        return LiveFile(Condition.INVALID, error=reading.error), (Condition.INVALID, reading.error)
    return read, (reading.side.canonical(), read.launch)
