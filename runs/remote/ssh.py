"""The files of a host, over SFTP."""

import posixpath
import stat
import struct
from collections.abc import Sequence

import paramiko
from paramiko import sftp

from runs.remote import paths
from runs.remote.files import (
    CommandResult,
    Contents,
    DiskSpace,
    Entry,
    FileError,
    NoAtomicRename,
    Read,
    Span,
)
from runs.remote.link import Link
from runs.remote.reading import Reader
from runs.remote.sftp import PIECE_BYTES, Reply, Session, extended, read_attributes, string

_MAX_LINKS = 40
_NEW_FILE = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_EXCL
_OWNER = paramiko.SFTPAttributes.FLAG_UIDGID
_MODE = paramiko.SFTPAttributes.FLAG_PERMISSIONS
# Block size, blocks, free blocks for users, inodes, free inodes for users, flags.
_FILE_SYSTEM = struct.Struct(">8xQQ8xQQ8xQ8xQ8x")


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
        return _entry(posixpath.basename(path.rstrip("/")), attributes, is_link=False)

    def entries(self, folder: str) -> list[Entry]:
        found = self._list(folder)
        links = [name for name, each in found.items() if stat.S_ISLNK(each.st_mode or 0)]
        inside = paths.encode(folder) + b"/"
        targets = self.session.batch([(sftp.CMD_STAT, string(inside + name)) for name in links])
        for name, target in zip(links, targets, strict=True):
            if not target.status:
                found[name] = target.attributes()
        linked = set(links)
        entries = (
            _entry(name.decode(errors="replace"), attributes, is_link=name in linked)
            for name, attributes in found.items()
        )
        return sorted(entries, key=lambda entry: entry.name)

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

    def _list(self, folder: str) -> dict[bytes, paramiko.SFTPAttributes]:
        handle = self._ask(sftp.CMD_OPENDIR, folder).checked(folder, "list").body
        found = {}
        try:
            while (reply := self.session.call(sftp.CMD_READDIR, handle)).status != sftp.SFTP_EOF:
                message = paramiko.Message(reply.checked(folder, "list").body)
                for _ in range(min(message.get_int(), len(reply.body))):
                    name, _long_form = message.get_binary(), message.get_binary()
                    found[name] = read_attributes(message)
        finally:
            self.session.send([(sftp.CMD_CLOSE, handle)])
        return {name: each for name, each in found.items() if name not in (b".", b"..")}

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
        *_, result = self.session.batch(
            [
                # Apart, since an account that may not give the file away may still set its group.
                (sftp.CMD_FSETSTAT, handle + struct.pack(">III", _OWNER, unchanged, like.gid)),
                (sftp.CMD_FSETSTAT, handle + struct.pack(">III", _OWNER, like.uid, unchanged)),
                (sftp.CMD_FSETSTAT, handle + struct.pack(">II", _MODE, mode)),
                (sftp.CMD_FSTAT, handle),
            ]
        )
        if stat.S_IMODE(result.checked(path, "write").attributes().st_mode or 0) != mode:
            raise paths.failed(path, "write", f"the host would not give it the mode {mode:04o}")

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


def _first_name(reply: Reply) -> str:
    return paramiko.Message(reply.body[4:]).get_binary().decode(errors="replace")


def _entry(name: str, attributes: paramiko.SFTPAttributes, *, is_link: bool) -> Entry:
    mode = attributes.st_mode or 0
    return Entry(
        name=name,
        is_dir=stat.S_ISDIR(mode),
        is_link=is_link,
        size=attributes.st_size or 0,
        mtime=float(attributes.st_mtime or 0),
        mode=stat.S_IMODE(mode),
        uid=attributes.st_uid or 0,
        gid=attributes.st_gid or 0,
    )
