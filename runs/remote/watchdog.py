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
        # One for each call in progress: commands may run beside the other calls.
        self._deadlines: list[float] = []
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        deadline = time.monotonic() + seconds
        self._deadlines.append(deadline)
        try:
            yield
        finally:
            self._deadlines.remove(deadline)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(1):
            if time.monotonic() > min(self._deadlines.copy(), default=math.inf):
                self.fired = True
                self._cut()
                return
