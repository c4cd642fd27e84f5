"""Starts a service as a copy of this process, so that all share the memory of the loaded code."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# On macOS, a forked process can crash in the system's own libraries, which Postgres's client and
# the lookup of proxies both call.
IS_SUPPORTED = sys.platform != "darwin"


def is_safe() -> bool:
    """A lock that another thread holds at the fork would stay locked in the copy."""
    return IS_SUPPORTED and threading.active_count() == 1


@contextmanager
def loading_code() -> Iterator[None]:
    """The garbage collector skips what is loaded, which saves time and keeps its memory shared."""
    # Migrations leave much garbage, which would otherwise be kept for good.
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Fork:
    """It offers what the supervisor uses of `subprocess.Popen`."""

    def __init__(self, name: str, run: Callable[[], None], kept: Collection[int]) -> None:
        """Of this process's open files, the copy keeps standard error and those in `kept`."""
        context = multiprocessing.get_context("fork")
        self._process = context.Process(target=_detach_and_run, args=(name, run, kept), name=name)
        # Until the copy has dropped this process's handlers, a signal would run one of them there.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _handled_signals())
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        self.pid = self._process.pid or 0

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> int | None:
        self._process.join()
        return self._process.exitcode


def _handled_signals() -> list[int]:
    return [number for number in signal.valid_signals() if callable(signal.getsignal(number))]


def _detach_and_run(name: str, run: Callable[[], None], kept: Collection[int]) -> None:
    # Ctrl-C reaches only the parent, which stops its children in order.
    os.setsid()
    os.chdir("/")
    handled = _handled_signals()
    for number in handled:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
    # The parent's locks and its pipe to the reaper must close when the parent ends. Each is
    # replaced, since Python objects still hold its number and would later close another file.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(path.name) for path in Path("/dev/fd").iterdir()} - {2, null, *kept}:
        os.dup2(null, descriptor)
    # All the copies have one command line, so only this name tells them apart in `top`.
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)
    run()
