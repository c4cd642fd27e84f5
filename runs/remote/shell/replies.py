"""The shell transport's requests and replies, as bytes. `functions.sh` is the other side.

A request is one line of printable ASCII, so no terminal acts on any of it. Its script is one quoted
word, so a line that is cut short runs nothing. A reply is `<MARK>`, its text in base64, and
`<MARK:LENGTH:CHECKSUM->`. The mark is random and new for each request. All that a terminal prints
around the reply is ignored, and so is white space within it.
"""

import base64
import errno
import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from runs.remote import paths
from runs.remote.faults import quoted
from runs.remote.files import FileError

_WHITE_SPACE = b" \t\r\n"
_UNPRINTABLE = re.compile(rb"[^ -~]")
_ESCAPED = re.compile(rb"[^ -~]|['\\]")
_PLAIN_WORD = re.compile(rb"[\w./+=-]+")
_BASE64_COLUMNS = 76
_TRAILER_BYTES = 100
# How the shells, GNU's programs and BusyBox word each error.
_REASONS = {
    "no such file|nonexistent|not a directory": errno.ENOENT,
    "file exists|overwrite existing": errno.EEXIST,
    "permission denied|not permitted": errno.EACCES,
    "no space left|quota exceeded": errno.ENOSPC,
    "read-only file system": errno.EROFS,
}


class DamagedReply(Exception):
    pass


class Status(NamedTuple):
    """A file's status, as `stat` prints it."""

    mode: int
    size: int
    mtime: int
    uid: int
    gid: int
    ctime: int
    device: int
    inode: int
    blocks: int

    @classmethod
    def parse(cls, text: bytes) -> "Status":
        mode, *numbers = text.split()
        return cls(int(mode, 16), *map(int, numbers))


class Result(NamedTuple):
    """What one command of a request printed, in the pieces that it marked."""

    status: int
    pieces: list[bytes]
    errors: bytes

    def checked(self, path: str, verb: str) -> list[bytes]:
        """The pieces, or the matching `FileError` if the command failed."""
        if self.status:
            raise self._refusal(path, verb)
        return self.pieces

    def _refusal(self, path: str, verb: str) -> FileError:
        # The path comes before the reason, and may hold any words.
        reason = self.errors.rpartition(b": ")[2][-200:].decode(errors="replace").lower()
        number = next((n for words, n in _REASONS.items() if re.search(words, reason)), None)
        return paths.refusal(number, path, verb, f"the host answered {quoted(reason)}")


def command(*words: bytes | str | int) -> bytes:
    """A call in which each word stays text."""
    encoded = (word if isinstance(word, bytes) else str(word).encode() for word in words)
    return b" ".join(word if _PLAIN_WORD.fullmatch(word) else _quote(word) for word in encoded)


def argument(path: str) -> bytes:
    """The path as the functions take it. Raises `FileError` if no file can have it."""
    encoded = paths.encode(path)
    return encoded if encoded.startswith(b"/") else b"./" + encoded


def _quote(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"


def new_mark() -> bytes:
    return secrets.token_hex(8).encode()


class Frame:
    """Collects what a shell prints between two marks."""

    def __init__(self, mark: bytes) -> None:
        self._start = b"<%s>" % mark
        self._end = re.compile(rb"<%s:(\d*):([0-9a-f]*)->" % mark)
        self._received = bytearray()
        self._trailer: re.Match[bytes] | None = None

    def add(self, data: bytes) -> bool:
        """Returns whether the end has come."""
        searched = max(0, len(self._received) - _TRAILER_BYTES)
        self._received += data.translate(None, _WHITE_SPACE)
        self._trailer = self._end.search(self._received, searched)
        return self._trailer is not None

    def __len__(self) -> int:
        return len(self._received)

    def contents(self) -> tuple[bytes, bytes, bytes]:
        """The text, and the length and the checksum that the shell gave for it."""
        start = self._received.find(self._start)
        if start < 0 or not self._trailer:
            raise DamagedReply
        text = bytes(self._received[start + len(self._start) : self._trailer.start()])
        return text, self._trailer[1], self._trailer[2]


class Request:
    def __init__(self, commands: Sequence[bytes], *, is_repeatable: bool = True) -> None:
        """One that is not repeatable changes something, so the host checks it before running it."""
        self.mark = new_mark()
        self._count = len(commands)
        self._script = b";".join(b"%s;end" % each for each in commands)
        if _UNPRINTABLE.search(self._script):
            escaped = _ESCAPED.sub(lambda found: b"\\0%03o" % ord(found[0]), self._script)
            self._script = b"eval \"$(printf %%b '%s')\"" % escaped
        checksum = b"" if is_repeatable else _checksum(self._script)
        self.line = command("ask", self.mark, self._script, checksum) + b"\n"

    def results(self, frame: Frame) -> list[Result]:
        """One for each command. Raises `DamagedReply` unless all of the reply came unchanged."""
        text, length, checksum = frame.contents()
        starts = range(0, len(text), _BASE64_COLUMNS)
        as_sent = b"\n".join([text[at : at + _BASE64_COLUMNS] for at in starts])
        if (length, checksum) != (b"%d" % len(as_sent), _checksum(self._script + as_sent)):
            raise DamagedReply
        # If the host runs out of processes or memory, even what it sent is incomplete.
        *found, rest = re.split(self.mark + rb" (\d+)\n", base64.b64decode(text))
        if rest or len(found) != 4 * self._count:
            raise DamagedReply
        texts, statuses = found[::2], found[1::2]
        return [
            Result(int(statuses[at]), texts[at].split(self.mark + b"/"), texts[self._count + at])
            for at in range(self._count)
        ]


def _checksum(data: bytes) -> bytes:
    # It guards against accidents only, and not every BusyBox has `cksum`.
    return hashlib.md5(data, usedforsecurity=False).hexdigest().encode()
