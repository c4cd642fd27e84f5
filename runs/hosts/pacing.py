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
# The rest of the core is for the SSH connections' own threads, and for the hosts' watchers.
_POLL_SHARE = 0.7


def within(connections: threading.Semaphore) -> AbstractContextManager[None]:
    """This thread waits for one of these connections, for however long that takes."""
    return _database().limited_by(connections)


class Schedule:
    """Starts polls one after another, each when the one before should have done its computing.

    Polls that ran together would cost twice as much, in contention for the GIL, and each would store
    its rows long after it had read them. No poll waits for another to end, so a host that hangs
    delays none.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def reserve(self, cpu_seconds: float) -> float:
        """The seconds until a poll that is expected to cost this much may start."""
        with self._lock:
            now = time.monotonic()
            start = max(now, self._free_at)
            self._free_at = start + cpu_seconds / _POLL_SHARE
        return start - now


_schedule = Schedule()


class Turns:
    """One follower's turns to poll."""

    def __init__(self) -> None:
        self._cpu_seconds = deque([0.0], maxlen=3)
        self._delayed_seconds = 0.0
        self._counted_seconds = _database().queued_seconds

    @contextmanager
    def next(self) -> Iterator[None]:
        # The cheapest recent poll is the best guess, since a few do much more than the rest.
        seconds = _schedule.reserve(min(self._cpu_seconds))
        time.sleep(seconds)
        self._delayed_seconds += seconds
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
