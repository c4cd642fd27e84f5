"""What the transports share about paths, and how each refusal is worded."""

import errno
import stat

from runs.remote.files import FileError, FileExists, FileMissing, SpecialFile

_MAX_PATH_BYTES = 4096


def encode(path: str) -> bytes:
    """The path for the host: absolute, or relative to the home folder."""
    try:
        encoded = path.encode()
    except UnicodeEncodeError:
        raise FileError(f"{path!r} is not a valid path.") from None
    # A NUL would end an SFTP server's session, and so stop every other file on the host.
    if b"\0" in encoded or len(encoded) >= _MAX_PATH_BYTES:
        raise FileError(f"{path[:200]!r} is not a valid path.")
    if encoded == b"~" or encoded.startswith(b"~/"):
        encoded = encoded[1:].lstrip(b"/")
    return encoded or b"."


def missing(path: str) -> FileError:
    return FileMissing(f"{path} does not exist.")


def exists(path: str) -> FileError:
    return FileExists(f"{path} already exists.")


def denied(path: str, verb: str) -> FileError:
    return FileError(f"Permission denied: the host's account may not {verb} {path}.")


def full(path: str) -> FileError:
    return FileError(f"Cannot write {path}: the disk is full; free some space and try again.")


def read_only(path: str) -> FileError:
    return FileError(f"Cannot write {path}: its file system is read-only.")


def failed(path: str, verb: str, reason: str) -> FileError:
    return FileError(f"Cannot {verb} {path}: {reason}.")


def wrong_mode(path: str, mode: int) -> FileError:
    return failed(path, "write", f"the host would not give it the mode {mode:04o}")


def refusal(number: int | None, path: str, verb: str, reason: str) -> FileError:
    """The error for this `errno`. `reason` is for one that has no words of its own."""
    match number:
        case errno.ENOENT | errno.ENOTDIR:
            return missing(path)
        case errno.EEXIST:
            return exists(path)
        case errno.EACCES | errno.EPERM:
            return denied(path, verb)
        case errno.ENOSPC | errno.EDQUOT:
            return full(path)
        case errno.EROFS:
            return read_only(path)
    return failed(path, verb, reason)


def require_regular(path: str, mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise FileError(f"{path} is a folder, not a file.")
    if stat.S_IFMT(mode) and not stat.S_ISREG(mode):
        raise SpecialFile(f"{path} is a pipe, socket or device, not a file.")
