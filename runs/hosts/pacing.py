"""Shares a worker's core and its database connections among the hosts that it follows."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import cast

from django import db

from runs.database.base import DatabaseWrapper

# With one more for renewing the leases, these must fit the pool of a `follow` worker.
POLL_CONNECTIONS = threading.Semaphore(6)
CHECK_CONNECTIONS = threading.Semaphore(3)
# A poll that takes longer than this may be waiting for its host or for a lock.
_PATIENCE_SECONDS = 0.05


def within(connections: threading.Semaphore) -> AbstractContextManager[None]:
    """This thread waits for one of these connections, for however long that takes."""
    return _database().limited_by(connections)


class Schedule:
    """Starts polls one after another, each when those before have done their computing.

    Polls that ran together would cost twice as much, in contention for the GIL, and each would
    store its rows long after it had read them. No poll waits for another's host.
    """

    def __init__(self) -> None:
        self._line = threading.Lock()
        self._free_at = 0.0
        self._done = threading.Condition()
        # For each poll that is handling what it has read: until when the next poll waits for it.
        self._handling: list[float] = []

    def wait(self, cpu_seconds: float) -> None:
        """Return when a poll that is expected to cost this much may start."""
        with self._line:
            # Distant hosts answer late, and all polls would otherwise start before one is handled.
            time.sleep(max(self._free_at - time.monotonic(), 0))
            with self._done:
                while (seconds := max(self._handling, default=0) - time.monotonic()) > 0:
                    self._done.wait(seconds)
            self._free_at = time.monotonic() + cpu_seconds

    @contextmanager
    def handling(self) -> Iterator[None]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        self._handling.append(deadline)
        try:
            yield
        finally:
            with self._done:
                self._handling.remove(deadline)
                self._done.notify()


schedule = Schedule()


class Turns:
    """One follower's turns to poll."""

    def __init__(self) -> None:
        self._cpu_seconds = deque([0.0], maxlen=3)
        self._delayed_seconds = 0.0
        self._counted_seconds = _database().queued_seconds

    @contextmanager
    def next(self) -> Iterator[None]:
        due_at = time.monotonic()
        # The cheapest recent poll is the best guess, since a few do much more than the rest.
        schedule.wait(min(self._cpu_seconds))
        self._delayed_seconds += time.monotonic() - due_at
        before = time.thread_time()
        yield
        self._cpu_seconds.append(time.thread_time() - before)

    def take_waited_seconds(self) -> float:
        """How long this thread has waited for the worker's other hosts, since the last call."""
        before = self._counted_seconds
        self._counted_seconds = self._delayed_seconds + _database().queued_seconds
        return self._counted_seconds - before


def _database() -> DatabaseWrapper:
    return cast(DatabaseWrapper, db.connection)
