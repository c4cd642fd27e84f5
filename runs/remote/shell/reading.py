"""Reading many files through a shell, in one round trip and with few processes.

Each span costs the host a process. So one `stat` checks all the files that have stopped changing,
and only the others are read. Unlike the time of modification, no program can set back the time of
a file's last status change, which is part of that check.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from runs.remote import paths
from runs.remote.files import Contents, FileError, Read, Span
from runs.remote.shell.pool import ShellPool
from runs.remote.shell.replies import Result, Status, argument, command

# File times may count in steps this long, so a change within one step may leave them as they were.
SETTLED_SECONDS = 2
# Even an unchanged file is read this often, in case its file system's times cannot be relied on.
REREAD_SECONDS = 30
_MAX_KEPT_BYTES = 256 << 10
_READS_PER_REQUEST = 200
_MAX_BLOCK_BYTES = 1 << 20
# Enough for the mark between two files.
_MIN_HEAD_BYTES = 64


@dataclass(frozen=True, slots=True)
class _Kept:
    contents: Contents
    # As the host printed it.
    status: bytes
    # When a reply first had this status, and when the latest read was asked for.
    first_seen_at: float
    read_at: float

    @property
    def is_settled(self) -> bool:
        """Whether any change since the latest read would show in the status."""
        return self.read_at - self.first_seen_at >= SETTLED_SECONDS


class Reader:
    def __init__(self, shells: ShellPool) -> None:
        self._shells = shells
        self._kept: dict[Read, _Kept] = {}

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        oldest = time.monotonic() - REREAD_SECONDS
        self._kept = {read: kept for read, kept in self._kept.items() if kept.read_at > oldest}
        results: dict[Read, Contents | FileError] = {}
        valid: dict[Read, bytes] = {}
        for read in reads:
            try:
                valid[read] = argument(read.path)
            except FileError as error:
                results[read] = error
        kernel = {read: valid.pop(read) for read in list(valid) if _is_kernel_head(read)}
        for read_together, files in ((self._read_together, valid), (self._read_heads, kernel)):
            wanted = list(files.items())
            for start in range(0, len(wanted), _READS_PER_REQUEST):
                results |= read_together(dict(wanted[start : start + _READS_PER_REQUEST]))
        return [results[read] for read in reads]

    def _read_together(self, files: dict[Read, bytes]) -> dict[Read, Contents | FileError]:
        settled = {
            read: kept.status
            for read in files
            if (kept := self._kept.get(read)) and kept.is_settled
        }
        look = command("look", *(files[read] for read in settled)) if settled else b"true"
        gets = [_command(read, path, settled.get(read, b"-")) for read, path in files.items()]
        asked_at = time.monotonic()
        _, *answers = self._shells.read([look, *gets])
        results: dict[Read, Contents | FileError] = {}
        for read, answer in zip(files, answers, strict=True):
            try:
                results[read] = self._contents(read, answer, asked_at)
            except FileError as error:
                results[read] = error
        return results

    def _read_heads(self, files: dict[Read, bytes]) -> dict[Read, Contents | FileError]:
        """One process reads them all, which counts for the files of hundreds of processes."""
        length = max(_MIN_HEAD_BYTES, *(read.spans[0].length for read in files))
        separated = (word for path in files.values() for word in ("/proc/self/environ", path))
        opens = [command("opens", path) for path in files.values()]
        heads, *answers = self._shells.read([command("heads", length, *separated), *opens])
        results: dict[Read, Contents | FileError] = {}
        if len(heads.pieces) != len(files) + 1:
            return {read: paths.failed(read.path, "read", "`head` failed") for read in files}
        for read, piece, answer in zip(files, heads.pieces[1:], answers, strict=True):
            try:
                if not (data := piece.removeprefix(b"=\0")):
                    answer.checked(read.path, "read")
                results[read] = Contents(0, 0, (data[: read.spans[0].length],))
            except FileError as error:
                results[read] = error
        return results

    def _contents(self, read: Read, answer: Result, asked_at: float) -> Contents:
        *pieces, printed = answer.checked(read.path, "read")
        if not printed:
            return self._kept[read].contents
        status, printed = Status.parse(printed), printed.strip()
        paths.require_regular(read.path, status.mode)
        unread = iter(pieces)
        parts = tuple(
            next(unread)[: span.length] if span.length > 0 else b"" for span in read.spans
        )
        contents = Contents(status.size, float(status.mtime), parts)
        before = self._kept.pop(read, None)
        if _may_keep(status, parts):
            since = (
                before.first_seen_at if before and before.status == printed else time.monotonic()
            )
            self._kept[read] = _Kept(contents, printed, since, asked_at)
        return contents


def _is_kernel_head(read: Read) -> bool:
    return read.is_from_kernel and read.spans[0].offset == 0


def _command(read: Read, path: bytes, known_status: bytes) -> bytes:
    spans = [number for span in read.spans if span.length > 0 for number in _blocks(span)]
    return command("get", path, known_status, *spans)


def _blocks(span: Span) -> tuple[int, int, int]:
    """The offset, and the size and number of blocks for `dd`. They may add a few bytes."""
    count = math.ceil(span.length / _MAX_BLOCK_BYTES)
    return span.offset, math.ceil(span.length / count), count


def _may_keep(status: Status, parts: Sequence[bytes]) -> bool:
    """Some bytes change under the same status: in /proc, which has no blocks, and zeros on NFS."""
    is_small = sum(map(len, parts)) <= _MAX_KEPT_BYTES
    return is_small and status.blocks > 0 and not any(b"\0" in part for part in parts)
