"""Django's Postgres backend, with a limit on the connections that one kind of thread holds.

The pool serves all threads in turn, and fails those that wait for long. Hundreds of busy threads
would so keep a connection from the one that renews the leases, and the worker would lose its hosts.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    """Django makes one for each thread."""

    # How long this thread has waited for its limit, in all.
    queued_seconds = 0.0
    _limit: threading.Semaphore | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._held = ExitStack()

    @contextmanager
    def limited_by(self, limit: threading.Semaphore) -> Iterator[None]:
        """Meanwhile, this thread holds `limit` for as long as it has a connection."""
        self._limit = limit
        try:
            yield
        finally:
            self._limit = None
            self._held.close()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        with ExitStack() as held:
            started = time.monotonic()
            if self._limit:
                held.enter_context(self._limit)
            queued_seconds = time.monotonic() - started
            connection = super().get_new_connection(conn_params)
            self._held = held.pop_all()
        self.queued_seconds += queued_seconds
        return connection

    def _close(self) -> None:
        with self._held:
            super()._close()  # type: ignore[misc]
