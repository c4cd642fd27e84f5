"""What SFTP needs of an SSH connection, whether paramiko's or the system's."""

from collections.abc import Sequence
from typing import Protocol

from runs.remote.files import CommandResult
from runs.remote.hostkeys import Pins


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
