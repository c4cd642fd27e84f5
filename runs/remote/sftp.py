"""An SFTP session that sends many requests in one write.

paramiko's `SFTPClient` waits for each reply, but for the reads of one open file. A poll of a
host's files would take four round trips a file; in batches it takes three for all of them.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import paramiko
from paramiko import sftp

from runs.remote import commands, paths
from runs.remote.faults import Cause, ConnectError, quoted, said
from runs.remote.files import CommandResult, HostError
from runs.remote.link import Link, Stream
from runs.remote.watchdog import Watchdog

START_SECONDS = 20
# The longest that a host may stay silent while it owes a reply.
SILENCE_SECONDS = 10
# Every server accepts this much in one read or write.
PIECE_BYTES = 32 << 10
_MAX_PACKET_BYTES = 1 << 20
_MAX_GREETING_BYTES = 1 << 20
_MAX_IN_FLIGHT = 512
# Length, type and request number.
_HEADER = struct.Struct(">IBI")
# Size, owner, group, mode and times, which is what OpenSSH sends.
_USUAL_FLAGS = b"\0\0\0\x0f"
_USUAL_ATTRIBUTES = struct.Struct(">4xQIIIII")
_VERSION_HEADER = re.compile(rb"\0\0..\x02\0\0\0\x03", re.DOTALL)

Request = tuple[int, bytes]


def string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def extended(name: str, body: bytes = b"") -> Request:
    return sftp.CMD_EXTENDED, string(name.encode()) + body


class Attributes(NamedTuple):
    """Each is 0 where the server leaves it out."""

    st_size: int
    st_uid: int
    st_gid: int
    st_mode: int
    st_atime: int
    st_mtime: int


class Reply(NamedTuple):
    kind: int
    body: bytes

    @property
    def status(self) -> int:
        return int.from_bytes(self.body[:4]) if self.kind == sftp.CMD_STATUS else sftp.SFTP_OK

    def checked(self, path: str, verb: str) -> "Reply":
        """Return this reply, or raise the matching `FileError` if it is a refusal."""
        match self.status:
            case sftp.SFTP_OK:
                return self
            case sftp.SFTP_NO_SUCH_FILE:
                raise paths.missing(path)
            case sftp.SFTP_PERMISSION_DENIED:
                raise paths.denied(path, verb)
        reason = paramiko.Message(self.body[4:]).get_binary().decode(errors="replace")
        raise paths.failed(path, verb, f"the host answered {quoted(reason)}")

    def attributes(self) -> Attributes:
        return attributes_at(self.body, 0)[0]


def read_attributes(message: paramiko.Message) -> paramiko.SFTPAttributes:
    return paramiko.SFTPAttributes._from_msg(message)  # type: ignore[attr-defined]


def attributes_at(data: bytes, at: int) -> tuple[Attributes, int]:
    """The attributes that start at `at`, and where they end."""
    # paramiko takes ten times as long, which counts in a listing of `/proc`.
    if data[at : at + 4] == _USUAL_FLAGS and at + _USUAL_ATTRIBUTES.size <= len(data):
        return Attributes(*_USUAL_ATTRIBUTES.unpack_from(data, at)), at + _USUAL_ATTRIBUTES.size
    message = paramiko.Message(data)
    message.packet.seek(at)
    found = read_attributes(message)
    values = (getattr(found, name) or 0 for name in Attributes._fields)
    return Attributes(*values), message.packet.tell()


class Session:
    """Owns `link`, and closes it on any failure, since later replies could not be trusted."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._watchdog = Watchdog(link.close)
        self._buffer = bytearray()
        self._next_number = 0
        self._closed = False
        # What the account's shell printed before SFTP started.
        self.greeting = ""
        self.extensions: set[str] = set()
        self.read_bytes = PIECE_BYTES
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def call(self, kind: int, body: bytes) -> Reply:
        return self.batch([(kind, body)])[0]

    def batch(self, requests: Sequence[Request]) -> list[Reply]:
        replies = []
        for start in range(0, len(requests), _MAX_IN_FLIGHT):
            replies += self._exchange(requests[start : start + _MAX_IN_FLIGHT])
        return replies

    def send(self, requests: Sequence[Request]) -> list[int]:
        """Send without waiting. Replies that nobody waits for are dropped as they come."""
        numbers = [(self._next_number + index) % 2**32 for index in range(len(requests))]
        self._next_number += len(requests)
        packets = b"".join(
            _HEADER.pack(len(body) + 5, kind, number) + body
            for number, (kind, body) in zip(numbers, requests, strict=True)
        )
        for start in range(0, len(packets), PIECE_BYTES):
            with self._within(SILENCE_SECONDS):
                self._stream.sendall(packets[start : start + PIECE_BYTES])
        return numbers

    def run(self, command: str, timeout_seconds: float) -> CommandResult:
        with self._within(timeout_seconds + SILENCE_SECONDS):
            result = self._link.run(commands.for_login_shell(command), timeout_seconds)
        return commands.without_greeting(result)

    def close(self) -> None:
        self._closed = True
        self._watchdog.stop()
        self._link.close()

    def _exchange(self, requests: Sequence[Request]) -> list[Reply]:
        # A shell that printed once may print again, inside a reply. One more reply after the
        # last shows whether the stream is still in step, before any data is believed.
        guard = [(sftp.CMD_REALPATH, string(b"."))] if self.greeting else []
        numbers = self.send([*requests, *guard])
        waiting = set(numbers)
        replies = {}
        while waiting:
            number, reply = self._receive()
            waiting.discard(number)
            replies[number] = reply
        return [replies[number] for number in numbers[: len(requests)]]

    def _receive(self) -> tuple[int, Reply]:
        self._fill(_HEADER.size)
        length, kind, number = _HEADER.unpack_from(self._buffer)
        if not 5 <= length <= _MAX_PACKET_BYTES:
            self.close()
            problem = f"The shell on {self._link.name} prints text into the file transfer"
            raise ConnectError(Cause.NOISY_SHELL, problem)
        self._fill(4 + length)
        body = bytes(memoryview(self._buffer)[_HEADER.size : 4 + length])
        del self._buffer[: 4 + length]
        return number, Reply(kind, body)

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            with self._within(SILENCE_SECONDS):
                if not (data := self._stream.recv(_MAX_PACKET_BYTES)):
                    raise EOFError
            self._buffer += data

    @contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        try:
            if self._closed:
                raise EOFError
            with self._watchdog.within(seconds):
                yield
        except (OSError, EOFError, paramiko.SSHException) as error:
            self.close()
            if self._watchdog.fired:
                raise HostError(f"{self._link.name} stopped answering (timed out).") from error
            raise HostError(f"The connection to {self._link.name} was lost.") from error

    def _start(self) -> None:
        with self._within(START_SECONDS):
            stream = self._link.open_sftp()
            started = stream is not None and self._skip_greeting(stream)
        if stream is None or not started:
            raise self._why_no_sftp()
        self._stream = stream
        message = paramiko.Message(self._receive()[1].body)
        while message.get_remainder():
            self.extensions.add(message.get_binary().decode(errors="replace"))
            message.get_binary()
        if "limits@openssh.com" in self.extensions:
            reply = self.call(*extended("limits@openssh.com"))
            if reply.kind == sftp.CMD_EXTENDED_REPLY:
                allowed = int.from_bytes(reply.body[8:16])
                self.read_bytes = min(allowed or PIECE_BYTES, _MAX_PACKET_BYTES // 2)

    def _skip_greeting(self, stream: Stream) -> bool:
        """Ask for the server's version, and set aside any text that comes before it."""
        try:
            stream.sendall(_HEADER.pack(5, sftp.CMD_INIT, 3))
            while not (found := _VERSION_HEADER.search(self._buffer)):
                data = stream.recv(PIECE_BYTES)
                if not data or len(self._buffer) > _MAX_GREETING_BYTES:
                    return False
                self._buffer += data
        except (OSError, EOFError):
            return False
        self.greeting = self._buffer[: found.start()].decode(errors="replace")
        del self._buffer[: found.start()]
        return True

    def _why_no_sftp(self) -> HostError:
        name, printed = self._link.name, self._buffer.decode(errors="replace")
        if self._watchdog.fired:
            cause = Cause.NOISY_SHELL if printed else Cause.NO_ANSWER
            problem = f"{name} did not start SFTP in {START_SECONDS} s{said(printed)}"
            return ConnectError(cause, problem)
        self._link.explain_silence()
        try:
            probe = self.run("true", SILENCE_SECONDS)
        except HostError:
            probe = CommandResult(1, "")
        if probe.status == 0:
            return ConnectError(Cause.NO_SFTP, f"{name} offers no SFTP{said(printed)}")
        return ConnectError(
            Cause.TERMINAL_ONLY,
            f"{name} refuses both SFTP and commands without a terminal, as RunPod's proxy does"
            + said(printed or probe.output),
        )
