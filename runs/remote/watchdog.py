"""Deadlines for calls that would block for ever on a frozen server."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Watchdog:
    """Cuts the connection when a call is overdue: nothing else releases paramiko's waits."""

    def __init__(self, cut: Callable[[], None]) -> None:
        self.fired = False
        self._cut = cut
        self._due = math.inf
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        self._due = time.monotonic() + seconds
        try:
            yield
        finally:
            self._due = math.inf

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(1):
            if time.monotonic() > self._due:
                self.fired = True
                self._cut()
                return
