"""The files of the machine that Tailboard runs on."""

import os
import shutil
import stat
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from runs.remote import acls, commands, paths
from runs.remote.files import (
    CommandResult,
    Contents,
    DiskSpace,
    Entry,
    FileError,
    Read,
    Span,
    SymbolicLink,
)

_PIECE_BYTES = 1 << 16


class LocalFiles:
    def __init__(self, *, data_folder: Path | None = None) -> None:
        """Nothing in `data_folder` is read or written, since it holds the instance's secrets."""
        self._data_folder = os.path.realpath(data_folder) if data_folder else ""

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        results: list[Contents | FileError] = []
        for read in reads:
            try:
                self._refuse_data_folder(read.path)
                results.append(_read(read))
            except FileError as error:
                results.append(error)
        return results

    def read(self, path: str, limit_bytes: int) -> bytes:
        self._refuse_data_folder(path)
        return _read(Read(path, (Span(0, limit_bytes),))).parts[0]

    def stat(self, path: str) -> Entry:
        self._refuse_data_folder(path)
        with _at(path, "read") as place:
            return replace(_entry(place.name, place.stat(), is_link=False), path=path)

    def entries(self, folder: str) -> list[Entry]:
        found = chain.from_iterable(self.entry_batches(folder))
        return sorted(found, key=lambda entry: entry.name)

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        self._refuse_data_folder(folder)
        with _at(folder, "list") as place, os.scandir(place) as listing:
            for item in listing:
                # It may be deleted between the listing and this call.
                with suppress(FileNotFoundError):
                    status = item.stat(follow_symlinks=False)
                    if is_link := item.is_symlink():
                        with suppress(OSError):
                            status = item.stat()
                    yield [_entry(item.name, status, is_link=is_link)]

    def entries_many(self, folders: Sequence[str], limit: int) -> list[list[Entry]]:
        found: list[list[Entry]] = []
        for folder in folders:
            found.append([])
            with suppress(FileError), closing(self.entry_batches(folder)) as batches:
                found[-1] += islice(chain.from_iterable(batches), limit)
        return found

    def resolve(self, path: str) -> str:
        with _at(path, "read") as place:
            try:
                return _text(os.path.realpath(place, strict=True))
            except (FileNotFoundError, NotADirectoryError):
                return _text(os.path.realpath(place))

    def resolve_many(self, paths: Sequence[str]) -> list[str | FileError]:
        results: list[str | FileError] = []
        for path in paths:
            try:
                results.append(self.resolve(path))
            except FileError as error:
                results.append(error)
        return results

    def links_among(self, paths: Sequence[str]) -> set[str]:
        links = set()
        for path in paths:
            with suppress(OSError):
                if _locate(path).is_symlink():
                    links.add(path)
        return links

    def links_in(self, folders: Sequence[str], limit: int) -> list[list[SymbolicLink]]:
        found: list[list[SymbolicLink]] = []
        for folder in folders:
            found.append([])
            with suppress(OSError, FileError), os.scandir(_locate(folder)) as listing:
                for item in islice(filter(os.DirEntry.is_symlink, listing), limit):
                    with suppress(OSError):
                        mode = stat.S_IMODE(item.stat(follow_symlinks=False).st_mode)
                        target = _text(os.readlink(item))  # noqa: PTH115
                        found[-1].append(SymbolicLink(_text(item.name), target, mode))
        return found

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        self._refuse_data_folder(path)
        with _at(path, "write") as place:
            descriptor = os.open(
                place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666
            )
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    if like:
                        _make_like(descriptor, place, like)
                    os.fsync(descriptor)
            except (OSError, FileError):
                place.unlink()
                raise

    def replace(self, source: str, target: str) -> None:
        self._refuse_data_folder(source)
        self._refuse_data_folder(target)
        with _at(target, "replace") as place:
            _locate(source).replace(place)

    def remove(self, path: str) -> None:
        self._refuse_data_folder(path)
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

    def _refuse_data_folder(self, path: str) -> None:
        if not self._data_folder:
            return
        with _at(path, "read") as place:
            real, length = os.path.realpath(place), len(self._data_folder)
            # Some file systems ignore letter case, so only the disk can say that two are one.
            alike = f"{real}/".lower().startswith(f"{self._data_folder}/".lower())
            inside = alike and Path(real[:length]).samefile(self._data_folder)
        if inside:
            raise FileError(
                f"{path} is in Tailboard's own data folder, which is never read or written as a "
                "run's file. Keep the run's files in another folder."
            )


def _locate(path: str) -> Path:
    place = Path(os.fsdecode(paths.encode(path)))
    return place if place.is_absolute() else Path.home() / place


@contextmanager
def _at(path: str, verb: str) -> Iterator[Path]:
    try:
        yield _locate(path)
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise paths.refusal(error.errno, path, verb, reason) from error


def _read(read: Read) -> Contents:
    with _at(read.path, "read") as place:
        # Opening and closing a pipe would wake a program that waits to write, and break its pipe.
        paths.require_regular(read.path, place.stat().st_mode)
        # The path may have become a pipe or a terminal since that check.
        descriptor = os.open(place, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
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


def _make_like(descriptor: int, place: Path, like: Entry) -> None:
    # Two calls, since an account that may not give the file away may still set its group.
    for uid, gid in ((-1, like.gid), (like.uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, uid, gid)
    # The ACL goes first: without it, the mode could open the file to its whole group.
    if like.path:
        acls.copy_locally(str(_locate(like.path)), str(place))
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
