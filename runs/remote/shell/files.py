"""The files of a host, through a POSIX shell: for hosts with no SFTP, and for containers."""

import base64
import dataclasses
import math
import posixpath
import stat
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from runs.remote import acls, commands, paths
from runs.remote.files import (
    CommandResult,
    Contents,
    DiskSpace,
    Entry,
    FileError,
    NoAtomicRename,
    Read,
    Span,
    SymbolicLink,
)
from runs.remote.link import ShellLink
from runs.remote.shell.pool import ShellPool
from runs.remote.shell.reading import Reader
from runs.remote.shell.replies import Result, Status, argument, command
from runs.remote.shell.session import Shell
from runs.text import sanitize

# Even if each is as long as a path can be, they fit on one command line.
_PATHS_PER_REQUEST = 400
_FIRST_LISTING_BYTES = 256 << 10
# With its `./` and the zero byte after it.
_MAX_NAME_BYTES = 258
_IN_TWO_FOLDERS = 3


class _Described(NamedTuple):
    status: Status
    # None unless it is a link that can be read.
    target: bytes | None


class ShellFiles:
    def __init__(self, connect: Callable[[], ShellLink], *, terminal: bool = False) -> None:
        """`connect` makes a new link, for each shell. With `terminal`, the shells get one."""
        self.has_terminal = terminal
        self._shells = ShellPool(lambda: Shell(connect(), terminal=terminal))
        self._reader = Reader(self._shells)

    @property
    def machine(self) -> str:
        """Differs on another machine, and after the machine or the container has restarted."""
        return self._shells.machine

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        return self._reader.read_many(reads)

    def read(self, path: str, limit_bytes: int) -> bytes:
        # A push relies on this call, so it has a reader that remembers nothing.
        (result,) = Reader(self._shells).read_many([Read(path, (Span(0, limit_bytes),))])
        if isinstance(result, FileError):
            raise result
        return result.parts[0]

    def stat(self, path: str) -> Entry:
        (printed,) = self._ask("describe", argument(path)).checked(path, "read")
        entry = _entry(posixpath.basename(path.rstrip("/")), Status.parse(printed), is_link=False)
        return dataclasses.replace(entry, path=path)

    def entries(self, folder: str) -> list[Entry]:
        found = (entry for batch in self.entry_batches(folder) for entry in batch)
        return sorted(found, key=lambda entry: entry.name)

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        # A shell cannot leave a listing open, so a long one is asked for again with more room.
        room_bytes, given = _FIRST_LISTING_BYTES, set[bytes]()
        while True:
            (listing,) = self._ask("names", argument(folder), room_bytes).checked(folder, "list")
            new = [path for path in _paths_in(folder, listing) if path not in given]
            given.update(new)
            for start in range(0, len(new), _PATHS_PER_REQUEST):
                yield list(self._entries(new[start : start + _PATHS_PER_REQUEST]).values())
            if len(listing) < room_bytes:
                return
            room_bytes *= 8

    def entries_many(self, folders: Sequence[str], limit: int) -> list[list[Entry]]:
        listings = self._list_together(folders, limit)
        found = self._entries([path for listing in listings for path in listing])
        return [[found[path] for path in listing if path in found] for listing in listings]

    def resolve(self, path: str) -> str:
        (result,) = self.resolve_many([path])
        if isinstance(result, FileError):
            raise result
        return result

    def resolve_many(self, paths: Sequence[str]) -> list[str | FileError]:
        return [
            found if isinstance(found, FileError) else found.decode(errors="replace")
            for found in self._ask_each("resolve", paths)
        ]

    def links_among(self, paths: Sequence[str]) -> set[str]:
        answers = self._ask_each("is_link", paths)
        return {path for path, answer in zip(paths, answers, strict=True) if answer == b"yes"}

    def links_in(self, folders: Sequence[str], limit: int) -> list[list[SymbolicLink]]:
        listings = self._list_together(folders, limit)
        described = self._describe([path for listing in listings for path in listing])
        links = {
            path: SymbolicLink(_name(path), target.decode(errors="replace"), stat.S_IMODE(own.mode))
            for path, (own, target) in described.items()
            if target is not None
        }
        return [[links[path] for path in listing if path in links] for listing in listings]

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        owner = (like.uid, like.gid) if like else ()
        call = command("create", argument(path), base64.b64encode(data), *owner)
        (printed,) = self._shells.change(call).checked(path, "write")
        created = Status.parse(printed)
        try:
            if created.size != len(data):
                raise paths.failed(path, "write", "the host did not save all of it")
            if like:
                self._make_like(path, created, like)
        except FileError:
            with suppress(FileError):
                self.remove(path)
            raise

    def replace(self, source: str, target: str) -> None:
        result = self._shells.change(command("replace", argument(source), argument(target)))
        if result.status == _IN_TWO_FOLDERS:
            raise NoAtomicRename(f"Cannot replace {target} safely: {source} is in another folder.")
        result.checked(target, "replace")

    def remove(self, path: str) -> None:
        self._shells.change(command("rm", argument(path))).checked(path, "remove")

    def disk(self, path: str) -> DiskSpace | None:
        result = self._ask("stat", "-f", "-c", "%S %b %a", argument(path))
        if result.status:
            return None
        block_bytes, blocks, free_blocks = map(int, result.pieces[0].split())
        return DiskSpace(blocks * block_bytes, free_blocks * block_bytes)

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        return _run(self._shells, command, timeout_seconds)

    def close(self) -> None:
        self._shells.close()

    def _ask(self, *words: bytes | str | int) -> Result:
        return self._shells.read([command(*words)])[0]

    def _ask_each(
        self, function: str, wanted: Sequence[str], *more: int
    ) -> list[bytes | FileError]:
        """What the function prints for each path, in one round trip. An invalid one is not sent."""
        found: dict[str, bytes | FileError] = {}
        calls = {}
        for path in wanted:
            try:
                calls[path] = command(function, argument(path), *more)
            except FileError as error:
                found[path] = error
        results = self._shells.read(list(calls.values())) if calls else []
        for path, result in zip(calls, results, strict=True):
            try:
                (found[path],) = result.checked(path, "read")
            except FileError as error:
                found[path] = error
        return [found[path] for path in wanted]

    def _list_together(self, folders: Sequence[str], limit: int) -> list[list[bytes]]:
        listings = self._ask_each("names", folders, limit * _MAX_NAME_BYTES)
        return [
            [] if isinstance(listing, FileError) else _paths_in(folder, listing)[:limit]
            for folder, listing in zip(folders, listings, strict=True)
        ]

    def _entries(self, wanted: Sequence[bytes]) -> dict[bytes, Entry]:
        own = self._describe(wanted)
        links = {path for path, each in own.items() if stat.S_ISLNK(each.status.mode)}
        return {
            path: _entry(_name(path), each.status, is_link=path in links)
            for path, each in (own | self._describe(list(links), "-L")).items()
        }

    def _describe(self, wanted: Sequence[bytes], *options: str) -> dict[bytes, _Described]:
        """Those of the paths that exist."""
        calls = [
            command("describe_each", *options, *wanted[start : start + _PATHS_PER_REQUEST])
            for start in range(0, len(wanted), _PATHS_PER_REQUEST)
        ]
        found = {}
        for result in self._shells.read(calls) if calls else []:
            pieces = result.pieces
            for status, path, named in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
                found[path] = _Described(Status.parse(status), _target(path, named))
        return found

    def _make_like(self, path: str, created: Status, like: Entry) -> None:
        # The ACL goes first: without it, the mode could open the file to its whole group.
        if like.path:
            acls.copy_by_command(partial(_run, self._shells), like.path, path)
        mode = stat.S_IMODE(like.mode)
        call = command("set_mode", argument(path), created.inode, f"{mode:o}")
        (printed,) = self._shells.change(call).checked(path, "write")
        if stat.S_IMODE(Status.parse(printed).mode) != mode:
            raise paths.wrong_mode(path, mode)


def _run(shells: ShellPool, script: str, timeout_seconds: float) -> CommandResult:
    if "\0" in script:
        return CommandResult(commands.REFUSED, "A command cannot hold a zero byte.")
    # Not every `sleep` takes a fraction.
    seconds = math.ceil(timeout_seconds)
    call = command("run", seconds, script, commands.MAX_OUTPUT_BYTES)
    printed, *marked = shells.change(call, extra_seconds=seconds).pieces
    output, outcome = sanitize(printed.decode(errors="replace")), b"".join(marked)
    if b"late" in outcome:
        return commands.timed_out(output, timeout_seconds)
    # There is no status where the host could not start the command.
    return CommandResult(int(outcome) if outcome.isdigit() else commands.REFUSED, output)


def _paths_in(folder: str, listing: bytes) -> list[bytes]:
    """From names that each start with `./` and end in a zero byte. A last one may be cut short."""
    start = argument(folder)
    return list(dict.fromkeys(start + name[1:] for name in listing.split(b"\0")[:-1]))


def _name(path: bytes) -> str:
    return posixpath.basename(path).decode(errors="replace")


def _target(path: bytes, named: bytes) -> bytes | None:
    """From `PATH -> TARGET`, in which BusyBox puts both in quotes, and escapes nothing."""
    for quote in (b"", b"'"):
        if named.startswith(start := quote + path + quote + b" -> " + quote):
            return named.removeprefix(start).removesuffix(quote)
    return None


def _entry(name: str, status: Status, *, is_link: bool) -> Entry:
    return Entry(
        name=name,
        is_dir=stat.S_ISDIR(status.mode),
        is_link=is_link,
        size=status.size,
        mtime=float(status.mtime),
        mode=stat.S_IMODE(status.mode),
        uid=status.uid,
        gid=status.gid,
    )
