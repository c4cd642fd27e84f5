"""Reads a run's live configs at every poll, and stores a change once two reads agree on it.

Small files are parsed during the poll. Large ones are queued in `snapshots.pending`, since parsing
in any thread of the polling process would hold up the polls of every host.
"""

import time
from collections.abc import Sequence
from itertools import islice

from django.db import transaction
from django.utils import timezone

from configsync import pipeline, run_rules
from configsync.comparison import hydra
from configsync.comparison.rules import Rules
from configsync.formats import MAX_BYTES
from configsync.models import Condition, ConfigFile
from configsync.snapshots import pending, store
from configsync.snapshots.store import LiveFile
from configsync.snapshots.timing import ChangeWindow, LogPoint, live_window, previous_poll_point
from runs import crypto
from runs.hosts.watchers import Fence
from runs.models import Run
from runs.remote.files import Contents, FileError, FileMissing, Files, Read, Span

# A change to comments or ignored keys makes no snapshot, and is stored at most this often.
_CHURN_SECONDS = 30
# A file that changes at this many reads in a row is stored anyway, or it would never be compared.
_UNSTABLE_READS = 4
# Between polls this far apart, the steps on both sides of a change are worth a query.
_SLOW_POLL_SECONDS = 10


class ConfigWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        # Queued reads are loaded first, so that one stored between the two queries is not missed.
        waiting = pending.latest_reads(run)
        stored = ConfigFile.objects.filter(run=run).select_related("run__watch")
        stored = stored.defer("sealed_repo", "verdict")
        polled = [each for each in stored if store.is_polled(each, frozen=run.frozen)]
        self._files = [_PolledConfig(each, run, fence, waiting.get(each.pk)) for each in polled]
        self._polled_at = run.host.polled_at
        self._before: LogPoint | None = None
        self._slow_at = 0.0

    def plan_reads(self) -> Sequence[Read]:
        # A new watcher is made after every gap. This poll's rows have not been stored yet.
        if self._files and time.monotonic() >= self._slow_at:
            self._before = previous_poll_point(self._run, self._polled_at)
        return [read for file in self._files for read in file.reads]

    def handle_results(self, results: Sequence[Contents | FileError], files: Files) -> None:
        remaining = iter(results)
        for file in self._files:
            file.handle_read(_live_file(*islice(remaining, len(file.reads))), self._before)
        self._polled_at, self._before = timezone.now(), None
        is_slow_host = self._run.host.interval_seconds >= _SLOW_POLL_SECONDS
        self._slow_at = 0 if is_slow_host else time.monotonic() + _SLOW_POLL_SECONDS


class _PolledConfig:
    """One file. Its bytes are parsed only when they differ from those of the read before."""

    def __init__(
        self, config: ConfigFile, run: Run, fence: Fence, waiting: LiveFile | None
    ) -> None:
        self._config, self._run, self._fence = config, run, fence
        self._rules = run_rules.stated_rules(config.run.watch)
        paths = [config.path]
        if hydra.is_dump(config.path):
            paths.append(hydra.overrides_path(config.path))
        self.reads = [Read(path, (Span(0, MAX_BYTES + 1),)) for path in paths]
        self._stored = waiting or _stored_file(config)
        self._stored_at = float("-inf")
        self._meanings: dict[LiveFile, tuple[LiveFile, object]] = {}
        self._pending: tuple[object, ChangeWindow] | None = None
        self._disagreements = 0
        self._previous = self._stored

    def handle_read(self, read: LiveFile, before: LogPoint | None) -> None:
        if read == self._stored:
            self._pending = None
        elif max(len(read.data), len(self._stored.data)) > pending.LARGE_BYTES:
            self._handle_large(read, before)
        else:
            self._handle_small(read, before)
        self._previous = read

    def _handle_small(self, read: LiveFile, before: LogPoint | None) -> None:
        stored_meaning = self._parsed(self._stored)[1]
        checked, meaning = self._parsed(read)
        self._meanings = {each: self._meanings[each] for each in (self._stored, read)}
        if meaning == stored_meaning:
            self._pending = None
            if self._may_store_churn(checked):
                self._store(read, checked, live_window(self._run))
        elif self._pending is not None and self._pending[0] == meaning:
            self._store(read, checked, self._pending[1])
        else:
            seen = self._await_agreement(meaning, before)
            if self._disagreements >= _UNSTABLE_READS and self._may_store_churn(checked):
                self._store(read, checked, seen)

    def _handle_large(self, read: LiveFile, before: LogPoint | None) -> None:
        """Two reads agree only if their bytes do, and at most one read in 30 s is queued."""
        is_due = time.monotonic() - self._stored_at >= _CHURN_SECONDS
        if self._pending is not None and self._pending[0] == read:
            if is_due:
                self._enqueue(read, self._pending[1], confirmed=True)
            return
        seen = self._await_agreement(read, before)
        if self._disagreements >= _UNSTABLE_READS and is_due:
            # The shorter one may have been read halfway through a save.
            longer = max(read, self._previous, key=lambda each: len(each.data))
            self._enqueue(longer, seen, confirmed=False)

    def _await_agreement(self, expected: object, before: LogPoint | None) -> ChangeWindow:
        earliest = self._pending[1].earliest if self._pending else before
        self._disagreements = self._disagreements + 1 if self._pending else 0
        self._pending = expected, live_window(self._run, earliest)
        return self._pending[1]

    def _enqueue(self, read: LiveFile, seen: ChangeWindow, *, confirmed: bool) -> None:
        with transaction.atomic():
            self._fence.hold()
            pending.add(self._config, read, seen, confirmed=confirmed)
        # The first read of a file is not an edit, so it does not make the next edit wait.
        if self._stored.condition != Condition.UNREAD or not confirmed:
            self._stored_at = time.monotonic()
        self._stored, self._pending = pending.as_stored(read, confirmed=confirmed), None

    def _may_store_churn(self, checked: LiveFile) -> bool:
        is_due = time.monotonic() - self._stored_at >= _CHURN_SECONDS
        return is_due and checked.condition == Condition.VALID

    def _parsed(self, read: LiveFile) -> tuple[LiveFile, object]:
        if read not in self._meanings:
            self._meanings[read] = _parse(read, self._config, self._rules)
        return self._meanings[read]

    def _store(self, read: LiveFile, checked: LiveFile, seen: ChangeWindow) -> None:
        with transaction.atomic():
            self._fence.hold()
            if pending.is_slow_to_compare(self._run):
                pending.add(self._config, read, seen, confirmed=True)
            else:
                pipeline.live_config_read(self._config, checked, seen)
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
    launch = crypto.decrypt(config.sealed_launch) if config.sealed_launch else None
    return LiveFile(Condition.VALID, crypto.decrypt(config.sealed_live), launch=launch)


def _parse(read: LiveFile, config: ConfigFile, rules: Rules) -> tuple[LiveFile, object]:
    """What to store of a read, and what two reads must share to agree."""
    checked, side = store.validated(read, config, rules)
    return checked, (side.canonical(), read.launch) if side else (checked.condition, checked.error)
