"""The files of the machine that Tailboard runs on."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from runs.remote import commands, paths
from runs.remote.files import CommandResult, Contents, DiskSpace, Entry, FileError, Read, Span

_PIECE_BYTES = 1 << 16


class LocalFiles:
    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        results: list[Contents | FileError] = []
        for read in reads:
            try:
                results.append(_read(read))
            except FileError as error:
                results.append(error)
        return results

    def read(self, path: str, limit_bytes: int) -> bytes:
        return _read(Read(path, (Span(0, limit_bytes),))).parts[0]

    def stat(self, path: str) -> Entry:
        with _at(path, "read") as place:
            return _entry(place.name, place.stat(), is_link=False)

    def entries(self, folder: str) -> list[Entry]:
        found = []
        with _at(folder, "list") as place, os.scandir(place) as listing:
            for item in listing:
                # It may be deleted between the listing and this look.
                with suppress(FileNotFoundError):
                    status = item.stat(follow_symlinks=False)
                    with suppress(OSError):
                        status = item.stat()
                    found.append(_entry(item.name, status, is_link=item.is_symlink()))
        return sorted(found, key=lambda entry: entry.name)

    def resolve(self, path: str) -> str:
        with _at(path, "read") as place:
            try:
                return _text(os.path.realpath(place, strict=True))
            except (FileNotFoundError, NotADirectoryError):
                return _text(os.path.realpath(place))

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        with _at(path, "write") as place:
            descriptor = os.open(
                place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666
            )
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    if like:
                        _make_like(descriptor, like)
                    os.fsync(descriptor)
            except OSError:
                place.unlink()
                raise

    def replace(self, source: str, target: str) -> None:
        with _at(target, "replace") as place:
            _locate(source).replace(place)

    def remove(self, path: str) -> None:
        with _at(path, "remove") as place:
            place.unlink()

    def disk(self, path: str) -> DiskSpace | None:
        try:
            usage = shutil.disk_usage(_locate(path))
        except OSError:
            return None
        return DiskSpace(usage.total, usage.free)

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        home = Path.home()
        folder = home if home.is_dir() else None
        return commands.run_program(["/bin/sh", "-c", command], timeout_seconds, folder=folder)

    def close(self) -> None:
        pass


def _locate(path: str) -> Path:
    place = Path(os.fsdecode(paths.encode(path)))
    return place if place.is_absolute() else Path.home() / place


@contextmanager
def _at(path: str, verb: str) -> Iterator[Path]:
    try:
        yield _locate(path)
    except OSError as error:
        raise _refusal(error, path, verb) from error


def _refusal(error: OSError, path: str, verb: str) -> FileError:
    match error.errno:
        case errno.ENOENT | errno.ENOTDIR:
            return paths.missing(path)
        case errno.EEXIST:
            return paths.exists(path)
        case errno.EACCES | errno.EPERM:
            return paths.denied(path, verb)
        case errno.ENOSPC | errno.EDQUOT:
            return paths.full(path)
        case errno.EROFS:
            return paths.read_only(path)
    return paths.failed(path, verb, (error.strerror or str(error)).lower())


def _read(read: Read) -> Contents:
    with _at(read.path, "read") as place:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            paths.require_regular(read.path, status.st_mode)
            parts = tuple(_read_span(descriptor, span, status.st_size) for span in read.spans)
            status = os.fstat(descriptor)
        finally:
            os.close(descriptor)
    return Contents(status.st_size, status.st_mtime, parts)


def _read_span(descriptor: int, span: Span, size: int) -> bytes:
    offset = span.offset if span.offset >= 0 else max(0, size + span.offset)
    end = offset + span.length
    pieces = []
    # The size is only a hint: files grow, and those in /proc claim to be empty.
    while offset < end:
        piece = os.pread(descriptor, min(end - offset, max(size - offset, _PIECE_BYTES)), offset)
        if not piece:
            break
        pieces.append(piece)
        offset += len(piece)
    return b"".join(pieces)


def _make_like(descriptor: int, like: Entry) -> None:
    # Apart, since an account that may not give the file away may still set its group.
    for uid, gid in ((-1, like.gid), (like.uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, uid, gid)
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != stat.S_IMODE(like.mode):
        os.fchmod(descriptor, stat.S_IMODE(like.mode))


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _entry(name: str, status: os.stat_result, *, is_link: bool) -> Entry:
    return Entry(
        name=_text(name),
        is_dir=stat.S_ISDIR(status.st_mode),
        is_link=is_link,
        size=status.st_size,
        mtime=status.st_mtime,
        mode=stat.S_IMODE(status.st_mode),
        uid=status.st_uid,
        gid=status.st_gid,
    )
