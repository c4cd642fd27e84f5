"""Files on a host, behind one small interface. Every call has a deadline."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from runs.errors import TailboardError


class HostError(TailboardError):
    """The host cannot be reached, or the connection ended. A write's outcome is unknown."""


class FileError(TailboardError):
    """The host answered, and refused this one file. The message names the path."""


class FileMissing(FileError):
    pass


class SpecialFile(FileError):
    """The path is a pipe, a socket or a device."""


class FileExists(FileError):
    pass


class NoAtomicRename(FileError):
    pass


@dataclass(frozen=True, slots=True)
class Span:
    """Up to `length` bytes from `offset`. A negative offset counts from the end."""

    offset: int
    length: int


@dataclass(frozen=True, slots=True)
class Read:
    path: str
    spans: tuple[Span, ...]
    # One span of a file such as `/proc/1/stat`, which is no pipe, and in which a short read
    # means the end. A transport may then skip its checks, and give no size or time.
    is_from_kernel: bool = False


@dataclass(frozen=True, slots=True)
class Contents:
    """A `Read`'s spans, all from one opening of the file. A part is short only at its end."""

    size: int
    mtime: float
    parts: tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    is_dir: bool
    is_link: bool
    size: int
    mtime: float
    mode: int
    uid: int
    gid: int
    # Set by `stat`, so that `create` can find the file's access control list.
    path: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class SymbolicLink:
    name: str
    # As the link holds it, which in `/proc` need not be a path.
    target: str
    # The link's own. In `/proc/PID/fd`, it says whether the file is open for writing.
    mode: int


@dataclass(frozen=True, slots=True)
class DiskSpace:
    total_bytes: int
    free_bytes: int


@dataclass(frozen=True, slots=True)
class CommandResult:
    status: int
    output: str


class Files(Protocol):
    """One connection, for one thread. `~/` and relative paths start at the home folder."""

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        """Read in a few round trips for all, at a cost that follows the bytes returned."""

    def read(self, path: str, limit_bytes: int) -> bytes:
        """The file's first `limit_bytes`."""

    def stat(self, path: str) -> Entry:
        """Follows links."""

    def entries(self, folder: str) -> list[Entry]:
        """Sorted by name. A link has `is_link`, and otherwise describes its target."""

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        """The same entries, unsorted and a few at a time. Close it to leave the rest unread."""

    def entries_many(self, folders: Sequence[str], limit: int) -> list[list[Entry]]:
        """Up to `limit` entries of each, unsorted, in a few round trips. Unreadable gives none."""

    def resolve(self, path: str) -> str:
        """The absolute path with every link followed. Its last part need not exist."""

    def resolve_many(self, paths: Sequence[str]) -> list[str | FileError]:
        """Resolve in one round trip for all. A path that does not exist may give `FileMissing`."""

    def links_among(self, paths: Sequence[str]) -> set[str]:
        """Those of the paths that are symbolic links, in one round trip for all."""

    def links_in(self, folders: Sequence[str], limit: int) -> list[list[SymbolicLink]]:
        """Up to `limit` links of each folder, none followed. An unreadable folder has none."""

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        """Write a new file and flush it, with the mode and, where allowed, owner of `like`.

        It also gets the access control list of the file at `like.path`, where the host shows it.
        """

    def replace(self, source: str, target: str) -> None:
        """Rename over `target` atomically, or raise `NoAtomicRename`."""

    def remove(self, path: str) -> None: ...

    def disk(self, path: str) -> DiskSpace | None: ...

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        """Run a shell command with no terminal. Callers quote with `shlex`."""

    def close(self) -> None: ...
