"""Ends the children of a process that was killed before it could end them itself.

Each child has a record on disk. The reaper, a small process of its own, runs once its pipe from
the parent has closed, and ends whatever is still recorded. Where the reaper was killed too,
the next start reads the same records.
"""

import contextlib
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil

GRACE_SECONDS = 10


def identity(process: psutil.Process) -> str:
    """Distinguishes a process from a later one with the same id, even if the clock was changed."""
    return f"{process.create_time() - psutil.boot_time():.2f}"


def record(records: Path, pid: int, stop_signal: int) -> None:
    # The file's name holds the whole record, because a full disk still accepts an empty file.
    with contextlib.suppress(OSError, psutil.Error):
        (records / f"{pid}_{identity(psutil.Process(pid))}_{stop_signal:d}").touch()


def forget(records: Path, pid: int) -> None:
    for path in records.glob(f"{pid}_*"):
        path.unlink(missing_ok=True)


def end(stop_signals: dict[int, int], grace_seconds: float = GRACE_SECONDS) -> None:
    """Signal each process, wait, then kill what is left of it and of its descendants."""
    leaders, descendants = [], []
    for pid, stop_signal in stop_signals.items():
        with contextlib.suppress(psutil.Error):
            leader = psutil.Process(pid)
            descendants += leader.children(recursive=True)
            leader.send_signal(stop_signal)
            leader.send_signal(signal.SIGCONT)
            leaders.append(leader)
    _wait(leaders, grace_seconds)
    for process in leaders + descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
    _wait(leaders + descendants, GRACE_SECONDS)


def end_recorded(records: Path) -> None:
    stop_signals = {}
    for path in records.glob("*_*_*"):
        pid, started, stop_signal = path.name.split("_")
        with contextlib.suppress(psutil.Error):
            if identity(psutil.Process(int(pid))) == started:
                stop_signals[int(pid)] = int(stop_signal)
    end(stop_signals, grace_seconds=3)
    shutil.rmtree(records, ignore_errors=True)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _wait(processes: list[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)


if __name__ == "__main__":
    end_recorded(Path(sys.argv[1]))
    for throwaway in sys.argv[2:]:
        shutil.rmtree(throwaway, ignore_errors=True)
