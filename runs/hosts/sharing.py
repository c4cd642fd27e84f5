"""Lends a follower's SSH connection to its host's watchers, in the pauses between its polls.

A watcher takes the connection for one small call at a time. So a poll waits for one call at most,
however long the watcher's check takes, and no watcher has to sign in. A command has an SSH session
of its own, and no poll waits for it.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, cast

from runs.caching import cached_property
from runs.hosts.connections import release_database
from runs.remote.files import CommandResult, Entry, Files


class SharedConnection:
    def __init__(self, current: Callable[[], Files]) -> None:
        """`current` returns the follower's connection, or raises `HostError` while it has none."""
        self.current = current
        self._in_use = threading.Lock()
        # Locks are not fair, so a poll holds this while it waits, to keep the next call out.
        self._queue = threading.Lock()

    @contextmanager
    def for_poll(self) -> Iterator[None]:
        with self._queue, self._in_use:
            yield

    @contextmanager
    def for_job(self) -> Iterator[None]:
        release_database()
        with self._queue:
            self._in_use.acquire()
        try:
            yield
        finally:
            self._in_use.release()

    def borrow(self) -> Files:
        """Do not close it. Its calls raise `HostError` unless the follower stays connected."""
        return cast(Files, _BorrowedFiles(self))


class _BorrowedFiles:
    def __init__(self, shared: SharedConnection) -> None:
        self._shared = shared

    @cached_property
    def _files(self) -> Files:
        """All calls use the first call's connection, since the next may reach another machine."""
        with self._shared.for_job():
            return self._shared.current()

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            files = self._files
            with self._shared.for_job():
                return getattr(files, name)(*arguments, **options)

        return call

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        release_database()
        return self._files.run(command, timeout_seconds=timeout_seconds)

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        batches = self._files.entry_batches(folder)
        try:
            while True:
                with self._shared.for_job():
                    batch = next(batches, None)
                if batch is None:
                    return
                yield batch
        finally:
            with self._shared.for_job():
                batches.close()
