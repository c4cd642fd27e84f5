"""Child processes that never outlive their parent."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dashboard.local import forking, reaper
from runs.errors import TailboardError

# With -P, a `runs.py` or `dashboard.py` in the user's folder cannot shadow ours.
PYTHON = [sys.executable, "-P"]
# A shell that waits takes a tenth of the memory that Python would.
_ONCE_INPUT_ENDS = ["/bin/sh", "-c", 'read -r line; exec "$@"', "reaper"]
_START_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    command: Sequence[str | Path]
    # Without a log, it shares this process's standard error, and its standard output is dropped.
    log: Path | None = None
    stop_signal: int = signal.SIGTERM
    is_ready: Callable[[], bool] = lambda: True
    # Runs before every start.
    prepare: Callable[[], None] = lambda: None
    popen_options: dict[str, Any] = field(default_factory=dict)
    # Whether an instance starts it again after it ends.
    is_restarted: bool = True
    # Does what the command does, in a copy of this process. It is preferred where that is safe.
    in_fork: Callable[[], None] | None = None


class Child:
    """One program, which can be started again after it ends."""

    def __init__(self, program: Program, records: Path) -> None:
        self.program = program
        self._records = records
        self.start()

    def start(self) -> None:
        program = self.program
        program.prepare()
        self.process: subprocess.Popen[bytes] | forking.Fork
        if program.in_fork and forking.is_safe():
            kept = program.popen_options.get("pass_fds", ())
            self.process = forking.Fork(program.name, program.in_fork, kept)
        else:
            self.process = self._spawn()
        self.started_at = time.monotonic()
        self._ended = False
        reaper.record(self._records, self.process.pid, program.stop_signal)

    def _spawn(self) -> subprocess.Popen[bytes]:
        with contextlib.ExitStack() as files:
            path = self.program.log
            log = files.enter_context(path.open("ab")) if path else None
            return subprocess.Popen(
                self.program.command,
                stdin=subprocess.DEVNULL,
                stdout=log or subprocess.DEVNULL,
                stderr=log,
                # Ctrl-C reaches only the parent, which stops its children in order.
                start_new_session=True,
                **{"cwd": "/", **self.program.popen_options},
            )

    def is_running(self) -> bool:
        if not self._ended and self.process.poll() is not None:
            self._ended = True
            # A killed worker leaves its pool behind.
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
            reaper.forget(self._records, self.process.pid)
        return not self._ended

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self.program.is_ready():
            if not self.is_running() or time.monotonic() > deadline:
                raise TailboardError(f"{self.program.name} did not start: {self.last_log_line()}")
            time.sleep(0.05)

    def last_log_line(self) -> str:
        log = self.program.log
        if log is None:
            return "see its output above."
        lines = log.read_bytes()[-4000:].decode(errors="replace").strip().splitlines()
        fatal = [line for line in lines if "FATAL" in line or "PANIC" in line]
        return f"{(fatal or lines or ['it printed nothing'])[-1]} (see {log})."

    def stop(self) -> None:
        stop_together([self])


def stop_together(children: Sequence[Child]) -> None:
    running = [child for child in children if child.is_running()]
    reaper.end({child.process.pid: child.program.stop_signal for child in running})
    for child in running:
        child.process.wait()
        child.is_running()


class Children:
    """Starts programs, and stops them when it is closed.

    If this process is killed first, the reaper process stops them. The reaper then removes the
    `throwaway` folders.
    """

    def __init__(self, records: Path, throwaway: Sequence[Path] = ()) -> None:
        records.mkdir(0o700, parents=True, exist_ok=True)
        self._records = Path(tempfile.mkdtemp(dir=records))
        self.started: list[Child] = []
        self._reaper = subprocess.Popen(
            [*_ONCE_INPUT_ENDS, *PYTHON, reaper.__file__, self._records, *throwaway],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def start(self, program: Program) -> Child:
        self.started.append(Child(program, self._records))
        return self.started[-1]

    def close(self) -> None:
        stop_together(self.started)
        self._reaper.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
