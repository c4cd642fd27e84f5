"""Who is using a data folder. The system drops a lock when its holder ends, however it ends."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def hold(path: Path, wait_seconds: float = 0) -> Iterator[bool]:
    """Yield whether the lock was taken."""
    deadline = time.monotonic() + wait_seconds
    with path.open("a") as file:
        while not (taken := _take(file.fileno(), fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.05)
        yield taken


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
