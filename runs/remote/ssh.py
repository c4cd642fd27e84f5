"""The files of a host, over SFTP."""

import dataclasses
import posixpath
import stat
import struct
from collections.abc import Generator, Sequence
from itertools import islice

import paramiko
from paramiko import sftp

from runs.remote import acls, paths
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
from runs.remote.link import Link
from runs.remote.reading import Reader
from runs.remote.sftp import (
    PIECE_BYTES,
    Attributes,
    Reply,
    Session,
    attributes_at,
    extended,
    string,
)

_MAX_LINKS = 40
_MAX_OPEN_FOLDERS = 100
# OpenSSH lists 100 names a request. Each round trip sends twice as many requests as the last.
_FIRST_READDIRS, _MAX_READDIRS = 2, 32
_NEW_FILE = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL
_OWNER = paramiko.SFTPAttributes.FLAG_UIDGID
_MODE = paramiko.SFTPAttributes.FLAG_PERMISSIONS
# Block size, blocks, free blocks for users, inodes, free inodes for users, flags.
_FILE_SYSTEM = struct.Struct(">8xQQ8xQQ8xQ8xQ8x")

_Listing = dict[bytes, Attributes]


class SshFiles:
    def __init__(self, link: Link) -> None:
        self.session = Session(link)
        self._reader = Reader(self.session)

    def read_many(self, reads: Sequence[Read]) -> list[Contents | FileError]:
        return self._reader.read_many(reads)

    def read(self, path: str, limit_bytes: int) -> bytes:
        (result,) = self.read_many([Read(path, (Span(0, limit_bytes),))])
        if isinstance(result, FileError):
            raise result
        return result.parts[0]

    def stat(self, path: str) -> Entry:
        attributes = self._ask(sftp.CMD_STAT, path).checked(path, "read").attributes()
        entry = _entry(posixpath.basename(path.rstrip("/")), attributes, is_link=False)
        return dataclasses.replace(entry, path=path)

    def entries(self, folder: str) -> list[Entry]:
        # A folder that changes while it is listed may give a name twice.
        found = {entry.name: entry for batch in self.entry_batches(folder) for entry in batch}
        return sorted(found.values(), key=lambda entry: entry.name)

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        handle = self._ask(sftp.CMD_OPENDIR, folder).checked(folder, "list").body
        try:
            count, has_ended = _FIRST_READDIRS, False
            while not has_ended:
                listing: _Listing = {}
                for reply in self.session.batch([(sftp.CMD_READDIR, handle)] * count):
                    has_ended = has_ended or reply.status == sftp.SFTP_EOF
                    # A server may refuse the requests that came after the folder's end.
                    if not (has_ended and reply.status):
                        listing |= _listing(reply.checked(folder, "list"))
                yield self._entries({folder: listing})[folder]
                count = min(2 * count, _MAX_READDIRS)
        finally:
            self.session.send([(sftp.CMD_CLOSE, handle)])

    def entries_many(self, folders: Sequence[str], limit: int) -> list[list[Entry]]:
        found = self._entries(self._list_together(folders, limit))
        return [found.get(folder, []) for folder in folders]

    def _entries(self, listings: dict[str, _Listing]) -> dict[str, list[Entry]]:
        links = _links(listings)
        targets = dict(zip(links, self._ask_about(sftp.CMD_STAT, links), strict=True))
        for (folder, name), target in targets.items():
            if not target.status:
                listings[folder][name] = target.attributes()
        return {
            folder: [
                _entry(name.decode(errors="replace"), attributes, is_link=(folder, name) in targets)
                for name, attributes in listing.items()
            ]
            for folder, listing in listings.items()
        }

    def _list_together(self, folders: Sequence[str], limit: int) -> dict[str, _Listing]:
        """Those that can be listed, in rounds that they share. No link is followed."""
        listings: dict[str, _Listing] = {}
        for start in range(0, len(folders), _MAX_OPEN_FOLDERS):
            some = folders[start : start + _MAX_OPEN_FOLDERS]
            unread = opened = [
                (folder, reply.body)
                for folder, reply in zip(some, self._ask_each(sftp.CMD_OPENDIR, some), strict=True)
                if isinstance(reply, Reply) and not reply.status
            ]
            while unread:
                replies = self.session.batch([(sftp.CMD_READDIR, handle) for _, handle in unread])
                going_on = [
                    pair for pair in zip(unread, replies, strict=True) if not pair[1].status
                ]
                for (folder, _), reply in going_on:
                    listings.setdefault(folder, {}).update(_listing(reply))
                unread = [each for each, _ in going_on if len(listings[each[0]]) < limit]
            self.session.send([(sftp.CMD_CLOSE, handle) for _, handle in opened])
        return {folder: dict(islice(each.items(), limit)) for folder, each in listings.items()}

    def _ask_about(self, kind: int, entries: Sequence[tuple[str, bytes]]) -> list[Reply]:
        """One request for each folder and name."""
        return self.session.batch(
            [(kind, string(paths.encode(folder) + b"/" + name)) for folder, name in entries]
        )

    def resolve(self, path: str, links_followed: int = 0) -> str:
        reply = self._ask(sftp.CMD_REALPATH, path)
        folder, name = posixpath.split(path.rstrip("/"))
        if reply.status != sftp.SFTP_NO_SUCH_FILE or not name:
            return _first_name(reply.checked(path, "read"))
        # Part of it does not exist yet. The parts that do may still be links.
        if links_followed > _MAX_LINKS:
            raise paths.failed(path, "read", "too many levels of symbolic links")
        folder = self.resolve(folder, links_followed)
        path = posixpath.normpath(posixpath.join(folder, name))
        link = self._ask(sftp.CMD_READLINK, path)
        if link.status:
            return path
        return self.resolve(posixpath.join(folder, _first_name(link)), links_followed + 1)

    def resolve_many(self, paths: Sequence[str]) -> list[str | FileError]:
        results: list[str | FileError] = []
        for path, reply in zip(paths, self._ask_each(sftp.CMD_REALPATH, paths), strict=True):
            try:
                results.append(
                    _first_name(reply.checked(path, "read")) if isinstance(reply, Reply) else reply
                )
            except FileError as error:
                results.append(error)
        return results

    def links_among(self, paths: Sequence[str]) -> set[str]:
        return {
            path
            for path, reply in zip(paths, self._ask_each(sftp.CMD_LSTAT, paths), strict=True)
            if isinstance(reply, Reply)
            and not reply.status
            and stat.S_ISLNK(reply.attributes().st_mode)
        }

    def links_in(self, folders: Sequence[str], limit: int) -> list[list[SymbolicLink]]:
        listings = self._list_together(folders, limit)
        links = _links(listings)
        found: dict[str, list[SymbolicLink]] = {folder: [] for folder in folders}
        targets = self._ask_about(sftp.CMD_READLINK, links)
        for (folder, name), target in zip(links, targets, strict=True):
            if not target.status:
                text, mode = name.decode(errors="replace"), listings[folder][name].st_mode
                found[folder].append(SymbolicLink(text, _first_name(target), stat.S_IMODE(mode)))
        return [found[folder] for folder in folders]

    def create(self, path: str, data: bytes, *, like: Entry | None = None) -> None:
        mode = 0o600 if like else 0o666
        opened = self._ask(sftp.CMD_OPEN, path, struct.pack(">III", _NEW_FILE, _MODE, mode))
        # Version 3 of SFTP has one code for "exists", "disk full" and "read-only".
        if opened.status == sftp.SFTP_FAILURE and not self._ask(sftp.CMD_LSTAT, path).status:
            raise paths.exists(path)
        handle = self._written(opened, path).body
        try:
            try:
                self._fill(handle, path, data, like)
            finally:
                closed = self.session.call(sftp.CMD_CLOSE, handle)
            # NFS reports a failed write only now.
            self._written(closed, path)
        except FileError:
            self._ask(sftp.CMD_REMOVE, path)
            raise

    def replace(self, source: str, target: str) -> None:
        both = string(paths.encode(source)) + string(paths.encode(target))
        # Some servers have the extension and do not list it, so it is tried regardless.
        reply = self.session.call(*extended("posix-rename@openssh.com", both))
        listed = "posix-rename@openssh.com" in self.session.extensions
        if reply.status == sftp.SFTP_OP_UNSUPPORTED or (reply.status and not listed):
            raise NoAtomicRename(
                f"Cannot replace {target} safely: the host's SFTP server has no atomic rename."
            )
        reply.checked(target, "replace")

    def remove(self, path: str) -> None:
        self._ask(sftp.CMD_REMOVE, path).checked(path, "remove")

    def disk(self, path: str) -> DiskSpace | None:
        if not (figures := self._file_system(path)):
            return None
        block_bytes, blocks, free_blocks, *_ = figures
        return DiskSpace(blocks * block_bytes, free_blocks * block_bytes)

    def run(self, command: str, *, timeout_seconds: float = 30) -> CommandResult:
        return self.session.run(command, timeout_seconds)

    def close(self) -> None:
        self.session.close()

    def _ask(self, kind: int, path: str, rest: bytes = b"") -> Reply:
        return self.session.call(kind, string(paths.encode(path)) + rest)

    def _ask_each(self, kind: int, wanted: Sequence[str]) -> list[Reply | FileError]:
        """One request for each path, all sent together. An invalid path is not sent."""
        requests, invalid = [], {}
        for path in wanted:
            try:
                requests.append((kind, string(paths.encode(path))))
            except FileError as error:
                invalid[path] = error
        replies = iter(self.session.batch(requests))
        return [invalid.get(path) or next(replies) for path in wanted]

    def _fill(self, handle: bytes, path: str, data: bytes, like: Entry | None) -> None:
        writes = [
            (sftp.CMD_WRITE, handle + struct.pack(">Q", at) + string(data[at : at + PIECE_BYTES]))
            for at in range(0, len(data), PIECE_BYTES)
        ]
        for reply in self.session.batch(writes):
            self._written(reply, path)
        if like:
            self._make_like(handle, path, like)
        if "fsync@openssh.com" in self.session.extensions:
            flushed = self.session.call(*extended("fsync@openssh.com", handle))
            # A server may forbid the request, or a file system lack it. Only a failure counts.
            if flushed.status == sftp.SFTP_FAILURE:
                self._written(flushed, path)

    def _make_like(self, handle: bytes, path: str, like: Entry) -> None:
        unchanged, mode = 2**32 - 1, stat.S_IMODE(like.mode)
        # Two calls, since an account that may not give the file away may still set its group.
        self.session.batch(
            [
                (sftp.CMD_FSETSTAT, handle + struct.pack(">III", _OWNER, *owner))
                for owner in ((unchanged, like.gid), (like.uid, unchanged))
            ]
        )
        # The ACL goes first: without it, the mode could open the file to its whole group.
        if like.path:
            acls.copy_by_command(self.session.run, like.path, path)
        # Some file systems rewrite the ACL whenever the mode is set.
        if self._mode(handle, path) != mode:
            self.session.call(sftp.CMD_FSETSTAT, handle + struct.pack(">II", _MODE, mode))
            if self._mode(handle, path) != mode:
                raise paths.wrong_mode(path, mode)

    def _mode(self, handle: bytes, path: str) -> int:
        reply = self.session.call(sftp.CMD_FSTAT, handle).checked(path, "write")
        return stat.S_IMODE(reply.attributes().st_mode)

    def _written(self, reply: Reply, path: str) -> Reply:
        if reply.status != sftp.SFTP_FAILURE:
            return reply.checked(path, "write")
        if figures := self._file_system(posixpath.dirname(path)):
            block_bytes, _, free_blocks, inodes, free_inodes, flags = figures
            if flags & 1:
                raise paths.read_only(path)
            if free_blocks * block_bytes <= PIECE_BYTES or (inodes and not free_inodes):
                raise paths.full(path)
        raise paths.failed(path, "write", "the host refused, so its disk or quota may be full")

    def _file_system(self, path: str) -> tuple[int, ...] | None:
        if "statvfs@openssh.com" not in self.session.extensions:
            return None
        reply = self.session.call(*extended("statvfs@openssh.com", string(paths.encode(path))))
        whole = not reply.status and len(reply.body) == _FILE_SYSTEM.size
        return _FILE_SYSTEM.unpack(reply.body) if whole else None


def _listing(reply: Reply) -> _Listing:
    body, at, found = reply.body, 4, {}
    for _ in range(int.from_bytes(body[:4])):
        if at >= len(body):
            break
        name, at = _string_at(body, at)
        _long_form, at = _string_at(body, at)
        found[name], at = attributes_at(body, at)
    found.pop(b".", None)
    found.pop(b"..", None)
    return found


def _links(listings: dict[str, _Listing]) -> list[tuple[str, bytes]]:
    return [
        (folder, name)
        for folder, listing in listings.items()
        for name, attributes in listing.items()
        if stat.S_ISLNK(attributes.st_mode)
    ]


def _first_name(reply: Reply) -> str:
    return _string_at(reply.body, 4)[0].decode(errors="replace")


def _string_at(data: bytes, at: int) -> tuple[bytes, int]:
    end = at + 4 + int.from_bytes(data[at : at + 4])
    return data[at + 4 : end], end


def _entry(name: str, attributes: Attributes, *, is_link: bool) -> Entry:
    size, uid, gid, mode, _, mtime = attributes
    is_dir, permissions = stat.S_ISDIR(mode), stat.S_IMODE(mode)
    return Entry(name, is_dir, is_link, size, float(mtime), permissions, uid, gid)
