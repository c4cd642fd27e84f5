"""Files that are read and written only while their paths, with links resolved, stay in folders.

SFTP cannot say which file an open handle is. So a path is resolved before it is read, and the
resolved path is checked for links afterwards. The second check notices a link that was made in
between, and one that the server does not resolve, as some servers written in Go do not.
"""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from runs.remote.files import Contents, Entry, FileError, Files, Read, Span

# Real paths. With none, the path is not restricted.
Folders = Sequence[str]


def folder_holding(resolved: str, folders: Folders) -> str | None:
    """The innermost of the folders that holds the resolved path."""
    path = PurePosixPath(posixpath.normpath(resolved))
    return max(filter(path.is_relative_to, folders), key=len, default=None)


def read_within(files: Files, reads: Sequence[tuple[Read, Folders]]) -> list[Contents | FileError]:
    """As `read_many`, with two more round trips for all the restricted reads together."""
    paths = list(dict.fromkeys(read.path for read, folders in reads if folders))
    if not paths:
        return files.read_many([read for read, _ in reads])
    resolved = dict(zip(paths, files.resolve_many(paths), strict=True))
    results: dict[int, Contents | FileError] = {}
    allowed: dict[int, Read] = {}
    steps: dict[int, list[str]] = {}
    for index, (read, folders) in enumerate(reads):
        if not folders:
            allowed[index] = read
        elif isinstance(real := resolved[read.path], FileError):
            results[index] = real
        elif folder := folder_holding(real, folders):
            allowed[index], steps[index] = replace(read, path=real), _steps(folder, real)
        else:
            results[index] = _outside(read.path, folders, "read")
    results |= zip(allowed, files.read_many(list(allowed.values())), strict=True)
    links = files.links_among(sorted({step for own in steps.values() for step in own}))
    for index, own in steps.items():
        if link := next(filter(links.__contains__, own), None):
            results[index] = _unresolved(reads[index][0].path, link, "read")
    return [results[index] for index in range(len(reads))]


def resolve_within(
    files: Files, paths: Sequence[str], folders: Folders
) -> list[str | FileError | None]:
    """As `resolve_many`, with None for a path that is not known to stay within the folders."""
    resolved = files.resolve_many(paths)
    if not folders:
        return list(resolved)
    steps = {
        real: _steps(folder, real)
        for real in resolved
        if isinstance(real, str) and (folder := folder_holding(real, folders))
    }
    links = files.links_among(sorted({step for own in steps.values() for step in own}))
    inside = {real for real, own in steps.items() if links.isdisjoint(own)}
    return [real if isinstance(real, FileError) or real in inside else None for real in resolved]


class RestrictedFiles:
    """Restricts the calls that read a file's bytes or change a file, and passes the others on."""

    def __init__(self, files: Files, folders_for: Callable[[str], Folders]) -> None:
        self._files = files
        self._folders_for = folders_for

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        return read_within(self._files, [(read, self._folders_for(read.path)) for read in reads])

    def read(self, path: str, limit_bytes: int) -> bytes:
        if not self._folders_for(path):
            return self._files.read(path, limit_bytes)
        (result,) = self.read_many([Read(path, (Span(0, limit_bytes),))])
        if isinstance(result, FileError):
            raise result
        return result.parts[0]

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        self._files.create(self._writable(path), data, like=like)

    def replace(self, source: str, target: str) -> None:
        self._files.replace(self._writable(source), self._writable(target))

    def remove(self, path: str) -> None:
        self._files.remove(self._writable(path))

    def _writable(self, path: str) -> str:
        """Only its folder is resolved: no call that changes a file follows a link at the end."""
        if not (folders := self._folders_for(path)):
            return path
        parent, name = posixpath.split(path)
        real = self._files.resolve(parent)
        if (folder := folder_holding(real, folders)) is None:
            raise _outside(path, folders, "write")
        if links := self._files.links_among(_steps(folder, real)):
            raise _unresolved(path, min(links), "write")
        return posixpath.join(real, name)


def _steps(folder: str, path: str) -> list[str]:
    """The path, and each of its parents that lies inside the folder."""
    own = PurePosixPath(path)
    depth = len(own.parts) - len(PurePosixPath(folder).parts)
    return [str(step) for step in [own, *own.parents][:depth]]


def _outside(path: str, folders: Folders, verb: str) -> FileError:
    return FileError(
        f"Tailboard does not {verb} {path}, because a link leads it outside "
        f"{' and '.join(folders)}, the granted folder that it was added under. "
        "Put the file itself in that folder."
    )


def _unresolved(path: str, link: str, verb: str) -> FileError:
    return FileError(
        f"Tailboard does not {verb} {path}, because it cannot tell whether the link {link} stays "
        "inside the granted folder. Watch the file by a path that has no link."
    )
