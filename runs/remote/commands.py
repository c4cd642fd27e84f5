"""Running a command within a time and an output limit, wherever it runs."""

import os
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from runs.remote.files import CommandResult
from runs.text import sanitize

# The status that timeout(1) gives.
TIMED_OUT = 124
# The status that a shell gives for a command that it may not run.
REFUSED = 126
# How long a command may take to exit once its output has ended.
EXIT_GRACE_SECONDS = 5
MAX_OUTPUT_BYTES = 1 << 20
_START = "tailboard-output-starts"


def collect(receive: Callable[[float], bytes], timeout_seconds: float) -> tuple[str, bool]:
    """The output, and whether it ended in time. `receive` waits, or raises `TimeoutError`."""
    end = time.monotonic() + timeout_seconds
    output = bytearray()
    ended = False
    with suppress(TimeoutError):
        while not ended and (left_seconds := end - time.monotonic()) > 0:
            data = receive(left_seconds)
            output += data[: MAX_OUTPUT_BYTES - len(output)]
            ended = not data
    return sanitize(output.decode(errors="replace")), ended


def timed_out(output: str, timeout_seconds: float) -> CommandResult:
    return CommandResult(
        TIMED_OUT, f"{output}\nThe command timed out after {timeout_seconds:g} s.".lstrip()
    )


def environment() -> dict[str, str]:
    """For a program on this machine: Tailboard's own, without its settings and their secrets."""
    return {name: value for name, value in os.environ.items() if "TAILBOARD_" not in name}


def run_program(
    arguments: Sequence[str], timeout_seconds: float, *, folder: Path | None = None
) -> CommandResult:
    """Run a program on this machine, with no terminal, and none of Tailboard's secrets."""
    with (
        subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment(),
            start_new_session=True,
        ) as process,
        selectors.DefaultSelector() as selector,
    ):
        assert process.stdout is not None
        pipe = selector.register(process.stdout, selectors.EVENT_READ).fd

        def receive(wait_seconds: float) -> bytes:
            if not selector.select(wait_seconds):
                raise TimeoutError
            return os.read(pipe, 1 << 16)

        output, ended = collect(receive, timeout_seconds)
        try:
            # It may have exited and left a background child holding the pipe.
            return CommandResult(process.wait(EXIT_GRACE_SECONDS if ended else 0), output)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return timed_out(output, timeout_seconds)


def for_login_shell(command: str) -> str:
    """Run under `sh`, whatever the account's shell, and mark where the output starts."""
    return f"sh -c {shlex.quote(f'echo {_START}; exec 2>&1; {command}')}"


def has_started(result: CommandResult) -> bool:
    return f"{_START}\n" in result.output


def without_greeting(result: CommandResult) -> CommandResult:
    """Drop what the shell's start-up files printed before a `for_login_shell` command."""
    if not has_started(result):
        # The server ran something else, such as a forced command: that is no success.
        return CommandResult(result.status or 1, result.output)
    return CommandResult(result.status, result.output.partition(f"{_START}\n")[2])
