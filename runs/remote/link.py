"""What SFTP and a shell need of a connection, whichever program makes it."""

from collections.abc import Sequence
from typing import Protocol

from runs.remote.faults import Cause, ConnectError, said
from runs.remote.files import CommandResult
from runs.remote.hostkeys import Pins

# tmux and screen refuse this type of terminal, so a start-up file cannot attach to them.
TERMINAL_TYPE = "dumb"


class Stream(Protocol):
    def recv(self, limit_bytes: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...


class Link(Protocol):
    # The host, for messages.
    name: str

    def connect(self, pins: Pins) -> None:
        """Accept only the pinned keys."""

    def scan(self, preferred_types: Sequence[str]) -> Pins:
        """Instead of connecting: the keys that the host and its jump hosts show now."""

    def open_sftp(self) -> Stream | None:
        """None where the server refuses it."""

    def explain_silence(self) -> None:
        """SFTP did not start: raise `ConnectError` if the connection itself is to blame."""

    def run(self, command: str, timeout_seconds: float) -> CommandResult:
        """Raises `ConnectionError` if the connection ends first."""

    def close(self) -> None:
        """Safe from any thread, and releases every call that is blocked."""


class ShellStream(Stream, Protocol):
    def settimeout(self, seconds: float, /) -> None: ...


class ShellLink(Protocol):
    # The host, for messages.
    name: str

    def open_shell(self, *, terminal: bool) -> ShellStream:
        """The input and output of `sh`, or with `terminal` of the account's interactive shell."""

    def why_no_shell(self, printed: str, *, terminal: bool) -> ConnectError:
        """The shell did not answer, and `printed` is the last that the other side printed."""

    def close(self) -> None:
        """Safe from any thread, and releases every call that is blocked."""


def no_shell_over_ssh(name: str, printed: str, *, terminal: bool) -> ConnectError:
    if terminal:
        problem = f"{name} offers no SFTP, no commands and no shell in a terminal"
        return ConnectError(Cause.TERMINAL_ONLY, problem + said(printed))
    return ConnectError(Cause.NO_SFTP, f"{name} offers no SFTP and no shell{said(printed)}")
