"""One `sh` on a host, which stays open and answers one request at a time."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import resources

import paramiko

from runs.remote.faults import Cause, ConnectError, quoted, said
from runs.remote.files import HostError
from runs.remote.link import ShellLink
from runs.remote.shell.replies import DamagedReply, Frame, Request, Result, command, new_mark
from runs.remote.watchdog import Watchdog

START_SECONDS = 20
# The longest that a host may stay silent while it owes a reply.
SILENCE_SECONDS = 10
# How long to wait for a terminal's prompt, and then for its answer, before typing anyway.
PROMPT_SECONDS = 5
_QUIET_SECONDS = 0.1
_PIECE_BYTES = 32 << 10
_MAX_REPLY_BYTES = 256 << 20
_MAX_GREETING_BYTES = 1 << 20
# The only line that an interactive shell sees. The space and `unset` keep it out of the history.
# The `sh` that takes its place writes to a pipe, so it is not interactive and has no history.
_TAKE_OVER = (
    b" unset HISTFILE; exec sh -c"
    b' \'stty raw -echo && echo "<"%s":0:0->" && sh 2>/dev/null | cat\'\n'
)
_ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)")
_FULL_SCREEN = re.compile(rb"\x1b\[\?(?:1049|1047|47)h")
_LOST = (OSError, EOFError, paramiko.SSHException)


class ShellLost(HostError):
    """The shell ended, or its reply was damaged. A new shell may work."""


class Shell:
    """Owns `link`, and closes it on any failure, since later replies could not be trusted."""

    def __init__(self, link: ShellLink, *, terminal: bool) -> None:
        self.name = link.name
        self.is_closed = False
        self.answered_at = 0.0
        self._link = link
        self._watchdog = Watchdog(link.close)
        # What the host printed before the shell first answered.
        self._greeting = b""
        try:
            self._start(terminal)
            (identified,) = self.ask(Request([b"identify"]))
            if identified.status:
                raise self._unfit(said(identified.errors.decode(errors="replace")))
        except BaseException:
            self.close()
            raise
        # It differs on another machine, and after the machine or the container has restarted.
        self.machine = " ".join(identified.pieces[0].decode(errors="replace").split())

    def ask(self, request: Request, extra_seconds: float = 0) -> list[Result]:
        """`extra_seconds` is how long the request may work in silence."""
        frame = Frame(request.mark)
        with self._closing_on_failure():
            self._send(request.line)
            while not frame.add(self._receive(SILENCE_SECONDS + extra_seconds)):
                if len(frame) > _MAX_REPLY_BYTES:
                    raise DamagedReply
            results = request.results(frame)
        self.answered_at = time.monotonic()
        return results

    def leave(self) -> None:
        """Close a shell that is idle. A terminal behind a proxy can outlive its connection."""
        with suppress(*_LOST):
            self._send(b"exit\n")
        self.close()

    def close(self) -> None:
        """Safe from any thread."""
        self.is_closed = True
        self._watchdog.stop()
        self._link.close()

    def _start(self, terminal: bool) -> None:
        mark, deadline = new_mark(), time.monotonic() + START_SECONDS
        greeting = Frame(mark)
        try:
            with self._watchdog.within(START_SECONDS):
                self._stream = self._link.open_shell(terminal=terminal)
            if terminal:
                self._take_over(deadline)
            with suppress(*_LOST):
                # If the other side has ended already, what it printed says why.
                self._send(_functions() + command("greet", mark) + b"\n")
            while not greeting.add(self._receive_greeting(deadline - time.monotonic())):
                pass
            missing = greeting.contents()[0].decode(errors="replace").strip(",")
        except (*_LOST, DamagedReply) as error:
            printed = _ESCAPE.sub(b"", self._greeting).decode(errors="replace").strip()
            raise self._link.why_no_shell(printed[-200:], terminal=terminal) from error
        if missing:
            raise self._unfit(f" (it lacks {quoted(missing.replace(',', ', '))})")

    def _take_over(self, deadline: float) -> None:
        """Replace the terminal's interactive shell. What is typed too early may be thrown away."""
        self._await_prompt()
        while (left_seconds := deadline - time.monotonic()) > 0:
            mark = new_mark()
            frame = Frame(mark)
            self._send(_TAKE_OVER % mark)
            until = time.monotonic() + min(PROMPT_SECONDS, left_seconds)
            with suppress(TimeoutError):
                while not frame.add(self._receive_greeting(until - time.monotonic())):
                    pass
                return
        raise TimeoutError

    def _await_prompt(self) -> None:
        """A prompt is an unfinished line, after which nothing more comes."""
        until = time.monotonic() + PROMPT_SECONDS
        with suppress(TimeoutError):
            while True:
                last_line = _ESCAPE.sub(b"", self._greeting.rpartition(b"\n")[2]).strip()
                left_seconds = until - time.monotonic()
                self._receive_greeting(
                    min(left_seconds, _QUIET_SECONDS) if last_line else left_seconds
                )

    def _receive_greeting(self, seconds: float) -> bytes:
        data = self._receive(seconds)
        self._greeting += data
        if len(self._greeting) > _MAX_GREETING_BYTES:
            raise DamagedReply
        # Typing would reach whatever the user has running there.
        if _FULL_SCREEN.search(self._greeting):
            problem = f"The terminal of {self.name} opens a full-screen program, such as tmux"
            raise ConnectError(Cause.BUSY_TERMINAL, problem)
        return data

    def _send(self, data: bytes) -> None:
        self._stream.settimeout(SILENCE_SECONDS)
        for start in range(0, len(data), _PIECE_BYTES):
            with self._watchdog.within(SILENCE_SECONDS):
                self._stream.sendall(data[start : start + _PIECE_BYTES])

    def _receive(self, seconds: float) -> bytes:
        if seconds <= 0:
            raise TimeoutError
        self._stream.settimeout(seconds)
        if not (data := self._stream.recv(1 << 20)):
            raise EOFError
        return data

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (*_LOST, DamagedReply) as error:
            self.close()
            if isinstance(error, TimeoutError) or self._watchdog.fired:
                raise HostError(f"{self.name} stopped answering (timed out).") from error
            if isinstance(error, DamagedReply):
                raise ShellLost(f"A reply from {self.name} was cut short or damaged.") from error
            raise ShellLost(f"The connection to {self.name} was lost.") from error

    def _unfit(self, detail: str) -> ConnectError:
        return ConnectError(Cause.NO_TOOLS, f"The shell of {self.name} cannot read files{detail}")


@cache
def _functions() -> bytes:
    """Without comments and indentation, since some shells read their input a byte at a time."""
    text = resources.files(__package__).joinpath("functions.sh").read_bytes()
    lines = (line.strip() for line in text.splitlines())
    return b"".join(line + b"\n" for line in lines if line and not line.startswith(b"#"))
