"""One run's watchers: how often they are polled, and what happens when one fails."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from django import db
from django.conf import settings
from django.utils.module_loading import import_string

from runs.hosts import pace
from runs.hosts.leases import LeaseLost
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, HostError, Read
from runs.watchers import Fence, Watcher

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5

_Result = TypeVar("_Result")


class Crew:
    def __init__(self, run: Run, fence: Fence, changed_at: float) -> None:
        self.run = run
        # By watcher: why it is out of action.
        self.errors: dict[str, str] = {}
        self.changed_at = changed_at
        self._fence = fence
        self._watchers: dict[str, Watcher] = {}
        self._retry_at: dict[str, float] = {}
        self._asked: dict[str, Sequence[Read]] = {}
        self._seen: dict[Read, int] = {}
        self._polled_at = 0.0

    def is_due(self, now: float) -> bool:
        if not self._polled_at:
            return True
        least_seconds = pace.least_interval_seconds(now - self.changed_at, finished=self.run.frozen)
        # Rounded, or a poll that is a moment early would wait for the next.
        return round(now - self._polled_at) >= least_seconds

    def wants(self, now: float) -> list[Read]:
        self._polled_at = now
        self._asked = {}
        for name in settings.RUN_WATCHERS:
            if now >= self._retry_at.get(name, 0):
                reads = self._guarded(name, self._wants, name)
                if reads is not None:
                    self._asked[name] = reads
        return [read for reads in self._asked.values() for read in reads]

    def take(self, results: Iterator[Contents | FileError], files: Files) -> None:
        """Takes as many results as `wants` asked for."""
        seen = {}
        for name, reads in self._asked.items():
            own = [next(results) for _ in reads]
            for read, result in zip(reads, own, strict=True):
                seen[read] = hash(result) if isinstance(result, Contents) else 0
            self._guarded(name, self._watchers[name].take, own, files)
            if name in self._watchers:
                self.errors.pop(name, None)
        if any(self._seen.get(read, digest) != digest for read, digest in seen.items()):
            self.changed_at = self._polled_at
        self._seen = seen

    def _wants(self, name: str) -> Sequence[Read]:
        if name not in self._watchers:
            self._watchers[name] = import_string(name)(self.run, self._fence)
        return self._watchers[name].wants()

    def _guarded(self, name: str, call: Callable[..., _Result], *args: object) -> _Result | None:
        try:
            return call(*args)
        except Exception as error:
            if _concerns_the_host(error):
                raise
            # The error's own text can quote a config, so only the log has it.
            summary = f"{name.rpartition('.')[2]} failed with {type(error).__name__}"
            if self.errors.get(name) != summary:
                logger.exception("%s on the run %s", summary, self.run.name)
            self.errors[name] = summary
            # What it holds in memory may be ahead of the database, so a new one takes over.
            self._watchers.pop(name, None)
            self._retry_at[name] = time.monotonic() + RETRY_SECONDS
            return None


def _concerns_the_host(error: Exception) -> bool:
    if isinstance(error, db.OperationalError | db.InterfaceError):
        # With Postgres still there, it was a deadlock or a limit that one watcher met.
        return not db.connection.is_usable()
    return isinstance(error, HostError | LeaseLost)
