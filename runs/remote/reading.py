"""Reading many files over SFTP, in rounds that all of them share.

A poll that finds little takes three round trips: one checks that the paths are regular files, one
opens them, and one reads them. Each poll opens them afresh, since an open file would hide a rename,
and NFS checks its cache only on opening.
"""

import struct
from collections.abc import Generator, Sequence
from itertools import islice

from paramiko import sftp

from runs.remote import paths
from runs.remote.files import Contents, FileError, Read, Span
from runs.remote.sftp import Reply, Request, Session, string

# Well under the usual limit of 1,024 open files a process.
_MAX_OPEN_FILES = 200
_FOR_READING = struct.pack(">II", sftp.SFTP_FLAG_READ, 0)

# Yields one round's requests, and is sent their replies.
_Steps = Generator[list[Request], list[Reply], Contents]


class _OpenFailed(FileError):
    """SFTP has no code for "too many open files", so any failure to open may mean that."""


class _Part:
    """The bytes of one span, as they come."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.pieces: list[bytes] = []
        # Unknown for a span from the end, until the size is.
        self.start = self.position = span.offset
        self.done = span.length <= 0

    def place(self, size: int) -> None:
        if self.start < 0:
            self.start = self.position = max(0, size + self.start)

    def wanted(self, size: int, piece_bytes: int) -> list[tuple[int, int]]:
        """Offsets and lengths up to the file's size, and at least one: /proc gives no sizes."""
        if self.done or self.start < 0:
            return []
        end = self.start + self.span.length
        offsets = range(self.position, max(min(end, size), self.position + 1), piece_bytes)
        return [(offset, min(piece_bytes, end - offset)) for offset in offsets]

    def add(self, offset: int, length: int, data: bytes, size: int) -> None:
        # A server may answer short. The pieces after that one leave a hole, and are asked again.
        if self.done or offset != self.position:
            return
        self.pieces.append(data[:length])
        self.position += len(self.pieces[-1])
        at_file_end = not data or (len(data) < length and 0 < size <= self.position)
        self.done = at_file_end or self.position >= self.start + self.span.length


class Reader:
    def __init__(self, session: Session) -> None:
        self._session = session

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        results: dict[int, Contents | FileError] = {}
        waiting, limit = list(range(len(reads))), _MAX_OPEN_FILES
        while waiting:
            group, waiting = waiting[:limit], waiting[limit:]
            handles: list[bytes] = []
            found = self._read_together([reads[index] for index in group], handles)
            results.update(zip(group, found, strict=True))
            failed = [index for index in group if isinstance(results[index], _OpenFailed)]
            if failed and handles:
                # The server may allow no more open files than it has just given.
                waiting, limit = failed + waiting, len(handles)
        return [results[index] for index in range(len(reads))]

    def _read_together(
        self, reads: Sequence[Read], handles: list[bytes]
    ) -> list[Contents | FileError]:
        steps = [self._steps(read, handles) for read in reads]
        results: dict[int, Contents | FileError] = {}
        replies: dict[int, list[Reply]] = {index: [] for index in range(len(reads))}
        while replies:
            asked = {}
            for index, answers in replies.items():
                try:
                    asked[index] = steps[index].send(answers) if answers else next(steps[index])
                except StopIteration as finished:
                    results[index] = finished.value
                except FileError as error:
                    results[index] = error
            stream = iter(self._session.batch([each for some in asked.values() for each in some]))
            replies = {index: list(islice(stream, len(some))) for index, some in asked.items()}
        self._session.send([(sftp.CMD_CLOSE, handle) for handle in handles])
        return [results[index] for index in range(len(reads))]

    def _steps(self, read: Read, handles: list[bytes]) -> _Steps:
        path = string(paths.encode(read.path))
        if read.is_from_kernel:
            return (yield from self._kernel_steps(read, path, handles))
        # Opening a pipe would block the server, and with it every other file on the host.
        (reply,) = yield [(sftp.CMD_STAT, path)]
        attributes = reply.checked(read.path, "read").attributes()
        paths.require_regular(read.path, attributes.st_mode)
        (reply,) = yield [(sftp.CMD_OPEN, path + _FOR_READING)]
        handles.append(handle := _handle(reply, read))

        parts = [_Part(span) for span in read.spans]
        size = attributes.st_size
        while True:
            wanted = [
                (part, offset, length)
                for part in parts
                for offset, length in part.wanted(size, self._session.read_bytes)
            ]
            requests = [(sftp.CMD_READ, handle + struct.pack(">QI", *at)) for _, *at in wanted]
            # The size is asked last, so that it covers what was read.
            *pieces, reply = yield [*requests, (sftp.CMD_FSTAT, handle)]
            attributes = reply.checked(read.path, "read").attributes()
            paths.require_regular(read.path, attributes.st_mode)
            size = attributes.st_size
            for (part, offset, length), piece in zip(wanted, pieces, strict=True):
                at_end = piece.status == sftp.SFTP_EOF
                data = b"" if at_end else piece.checked(read.path, "read").body[4:]
                part.add(offset, length, data, size)
            for part in parts:
                part.place(size)
            if all(part.done for part in parts):
                joined = tuple(b"".join(part.pieces) for part in parts)
                return Contents(size, float(attributes.st_mtime), joined)

    def _kernel_steps(self, read: Read, path: bytes, handles: list[bytes]) -> _Steps:
        """Three requests in place of seven, which counts for thousands of processes."""
        (reply,) = yield [(sftp.CMD_OPEN, path + _FOR_READING)]
        handles.append(handle := _handle(reply, read))
        (span,), data = read.spans, b""
        while length := min(span.length - len(data), self._session.read_bytes):
            wanted = struct.pack(">QI", span.offset + len(data), length)
            (reply,) = yield [(sftp.CMD_READ, handle + wanted)]
            at_end = reply.status == sftp.SFTP_EOF
            piece = b"" if at_end else reply.checked(read.path, "read").body[4:][:length]
            data += piece
            if len(piece) < length:
                break
        return Contents(0, 0, (data,))


def _handle(opened: Reply, read: Read) -> bytes:
    try:
        return opened.checked(read.path, "read").body
    except FileError as error:
        if opened.status == sftp.SFTP_FAILURE:
            raise _OpenFailed(str(error)) from None
        raise
