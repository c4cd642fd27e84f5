"""Watchers, which each read one thing on a host: what they must offer, and how they are run.

The follower runs those in `settings.RUN_WATCHERS` for each run, within its polls. Each of those in
`settings.HOST_WATCHERS` has a thread of its own, so that a slow check delays nothing else.
"""

import errno
import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import psycopg
from django import db
from django.conf import settings
from django.utils.module_loading import import_string

from runs.hosts import backoff, pacing
from runs.hosts.connections import release_database
from runs.hosts.leases import Lease, LeaseLost, renewer
from runs.hosts.models import Host
from runs.hosts.sharing import SharedConnection
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, HostError, Read

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5
_LEAST_REST_SECONDS = 1
# A trainer's ending must still be noticed soon on a worker with many hosts.
_LONGEST_FORCED_REST_SECONDS = 8
_LONGEST_UNHURRIED_REST_SECONDS = 120

_DISK_FULL = (
    "The disk that holds Tailboard's data is full, so nothing new of this run can be stored. "
    "Free some space on it, and Tailboard goes on where it stopped."
)
_NOT_STORED = (
    "Tailboard's database refused to store what was read of this run. Tailboard keeps trying; "
    "if this lasts, an admin can find the cause on the System page."
)
_UNEXPECTED = (
    "Tailboard met an unexpected error while it read this run, so part of it may be out of date. "
    "Tailboard keeps trying; if this lasts, an admin can find the cause on the System page."
)


class Fence(Protocol):
    def hold(self) -> None:
        """Inside a transaction: raise unless this follower still has the host's lease."""


class SharedWrite(Protocol):
    """A write that costs less in one statement with those of the host's other runs."""

    @staticmethod
    def store_together(writes: Sequence[Any]) -> None: ...


class Watcher(Protocol):
    """Reads one kind of a run's files, such as its logs, in the follower's thread.

    It lives until the host's `revision` changes, so it can keep state in memory: a poll that
    finds nothing new makes no query. Watchers get their results in the order of the setting,
    logs first.
    """

    def __init__(self, run: Run, fence: Fence) -> None: ...

    def plan_reads(self) -> Sequence[Read]:
        """This poll's reads. The follower sends those of all its watchers together."""

    def handle_results(
        self, results: Sequence[Contents | FileError], files: Files
    ) -> Iterator[SharedWrite] | None:
        """Handle the results, in the order asked for. `files` serves rare further calls.

        It may be a generator, which goes on once the write that it has yielded was tried.
        """


class HostWatcher(Protocol):
    """Reads what belongs to a whole host, such as its processes, in a thread of its own.

    It lives as long as the follower, unless it raises something other than `HostError`. If its
    class sets `can_wait`, a busy worker may put off its checks for longer.
    """

    def __init__(self, fence: Fence) -> None: ...

    def load(self, host: Host) -> None:
        """Called before the first check, and again once the host or one of its runs has changed."""

    def check(self, files: Files) -> float | None:
        """Return the seconds until the next check, or None to wait for the next `load`.

        A check also follows each `load`. A poll may have to wait for any one call on `files` but
        `run`, so keep each small. The calls are not restricted to a run's granted folders.
        """


class RunWatchers:
    """One run's watchers: how often they are polled, and what happens when one fails."""

    def __init__(self, run: Run, fence: Fence, changed_at: float) -> None:
        self.run = run
        # By watcher: why it is not running.
        self.errors: dict[str, str] = {}
        self.changed_at = changed_at
        self._logged: dict[str, type[Exception]] = {}
        self._fence = fence
        self._watchers: dict[str, Watcher] = {}
        self._retry_at: dict[str, float] = {}
        self._planned: dict[str, Sequence[Read]] = {}
        self._seen: dict[Read, int] = {}
        self._polled_at = 0.0

    def is_due(self, now: float) -> bool:
        if not self._polled_at:
            return True
        least_seconds = backoff.least_interval_seconds(
            now - self.changed_at, finished=self.run.frozen
        )
        # Rounded, or a poll that is a moment early would wait for the next.
        return round(now - self._polled_at) >= least_seconds

    def plan_reads(self, now: float) -> list[Read]:
        self._polled_at = now
        self._planned = {}
        watchers_before = set(self._watchers)
        for name in settings.RUN_WATCHERS:
            if now >= self._retry_at.get(name, 0):
                try:
                    self._planned[name] = self._plan_reads_of(name)
                except Exception as error:
                    self._handle_failure(name, error)
        if self._watchers.keys() - watchers_before:
            self._load_granted_folders()
        return [read for reads in self._planned.values() for read in reads]

    def handle_results(
        self, results: Iterator[Contents | FileError], files: Files
    ) -> Iterator[SharedWrite]:
        """Before its first write, it consumes as many results as `plan_reads` asked for."""
        seen = {}
        taken = {name: [next(results) for _ in reads] for name, reads in self._planned.items()}
        for name, own in taken.items():
            for read, result in zip(self._planned[name], own, strict=True):
                seen[read] = hash(result) if isinstance(result, Contents) else 0
            try:
                yield from self._watchers[name].handle_results(own, files) or ()
            except Exception as error:
                self._handle_failure(name, error)
            if name in self._watchers:
                self.errors.pop(name, None)
                self._logged.pop(name, None)
        if any(self._seen.get(read, digest) != digest for read, digest in seen.items()):
            self.changed_at = self._polled_at
        self._seen = seen

    def _load_granted_folders(self) -> None:
        """A new watcher may have loaded a file that was added after the run was loaded."""
        stored = Run.objects.filter(pk=self.run.pk).values_list("granted_folders", flat=True)
        self.run.granted_folders = stored.first() or self.run.granted_folders

    def _plan_reads_of(self, name: str) -> Sequence[Read]:
        if name not in self._watchers:
            self._watchers[name] = import_string(name)(self.run, self._fence)
        return self._watchers[name].plan_reads()

    def _handle_failure(self, name: str, error: Exception) -> None:
        if _affects_whole_host(error):
            raise error
        if self._logged.get(name) is not type(error):
            logger.error(
                "%s failed with %s on the run %s",
                name.rpartition(".")[2],
                type(error).__name__,
                self.run.name,
                exc_info=error,
            )
        self.errors[name], self._logged[name] = _message_for(error), type(error)
        # What it holds in memory may be ahead of the database, so a new watcher replaces it.
        self._watchers.pop(name, None)
        self._retry_at[name] = time.monotonic() + RETRY_SECONDS


def run_together(handlers: Sequence[Iterator[SharedWrite]]) -> None:
    """Run each up to its next write, store those writes together, and repeat until all end."""
    while writes := [write for each in handlers if (write := next(each, None))]:
        writes[0].store_together(writes)


def _message_for(error: Exception) -> str:
    """The error's own text can quote a config, so only the log has it."""
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if is_full or isinstance(error.__cause__, psycopg.errors.DiskFull):
        return _DISK_FULL
    return _NOT_STORED if isinstance(error, db.Error) else _UNEXPECTED


def _affects_whole_host(error: Exception) -> bool:
    if isinstance(error, db.OperationalError | db.InterfaceError):
        # With Postgres still there, it was a deadlock or a limit that one watcher met.
        return not db.connection.is_usable()
    return isinstance(error, HostError | LeaseLost)


class HostChecks:
    """One of a host's own watchers: when it checks, and what happens when it fails."""

    def __init__(self, name: str, lease: Lease, shared: SharedConnection) -> None:
        """`name` is the watcher's dotted path."""
        self._name = name
        self._lease = lease
        self._shared = shared
        self._watcher: HostWatcher | None = None
        self._revision: int | None = None
        self._logged: type[Exception] | None = None
        self._stopped = threading.Event()

    def run(self) -> None:
        with pacing.within(pacing.CHECK_CONNECTIONS), suppress(LeaseLost):
            self._stopped.wait(_LEAST_REST_SECONDS)
            while not self._stopped.is_set():
                revision, cpu_before = self._lease.revision, time.thread_time()
                rest_seconds = self._guarded_check()
                self._rest(rest_seconds, time.thread_time() - cpu_before, revision)

    def stop(self) -> None:
        self._stopped.set()
        with self._lease.revised:
            self._lease.revised.notify_all()

    def _rest(self, asked_seconds: float, cpu_seconds: float, revision: int) -> None:
        """A change to the host or its runs ends the rest early, but not the part that is forced."""
        affordable = backoff.affordable_seconds(cpu_seconds, renewer.hosts)
        can_wait = getattr(self._watcher, "can_wait", False)
        longest = _LONGEST_UNHURRIED_REST_SECONDS if can_wait else _LONGEST_FORCED_REST_SECONDS
        forced_seconds = min(max(affordable, _LEAST_REST_SECONDS), longest)
        self._stopped.wait(forced_seconds)
        with self._lease.revised:
            self._lease.revised.wait_for(
                lambda: self._stopped.is_set() or self._lease.revision != revision,
                min(asked_seconds - forced_seconds, threading.TIMEOUT_MAX),
            )

    def check(self) -> float:
        """Check once, and return the seconds until the next check."""
        revision = self._lease.revision
        if self._watcher is None:
            self._watcher, self._revision = import_string(self._name)(self._lease), None
        if self._revision != revision:
            if (host := Host.objects.filter(lease_token=self._lease.token).first()) is None:
                raise LeaseLost
            self._watcher.load(host)
            self._revision = revision
        rest_seconds = self._watcher.check(self._shared.borrow())
        self._logged = None
        return math.inf if rest_seconds is None else rest_seconds

    def _guarded_check(self) -> float:
        try:
            return self.check()
        except LeaseLost:
            raise
        except HostError:
            # The follower reports it and reconnects. Until then, a try costs no sign-in.
            return _LEAST_REST_SECONDS * 2
        except Exception as error:
            # The follower also reports that Postgres is away.
            is_away = isinstance(error, db.OperationalError | db.InterfaceError)
            if not is_away and self._logged is not type(error):
                logger.exception("%s failed on host %d", self._name, self._lease.host_id)
            # What it holds in memory may be ahead of the database, so a new watcher replaces it.
            self._watcher, self._logged = None, type(error)
            return RETRY_SECONDS
        finally:
            release_database()


@contextmanager
def running(checks: Sequence[HostChecks]) -> Iterator[None]:
    for each in checks:
        threading.Thread(target=each.run, name="watcher", daemon=True).start()
    try:
        yield
    finally:
        for each in checks:
            each.stop()
