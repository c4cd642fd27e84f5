"""Replace a file so that a reader sees the whole old one or the whole new one.

Another writer's edit between the last check and the rename is lost: a rename has no
compare-and-swap.
"""

import posixpath
import secrets
from collections.abc import Callable
from contextlib import suppress

from runs.errors import TailboardError
from runs.remote.files import FileError, FileMissing, Files


class TargetChanged(TailboardError):
    """The target is no longer what the new bytes were made from. Nothing was written."""


def temporary_beside(target: str) -> str:
    """A new name on the target's file system, which no `*.yaml` pattern matches."""
    return posixpath.join(posixpath.dirname(target), f".tailboard-{secrets.token_hex(8)}.tmp")


def replace(
    files: Files,
    target: str,
    temporary: str,
    *,
    old: bytes | None,
    new: bytes,
    fence: Callable[[], None],
) -> None:
    """Put `new` where `old` is (`None`: where nothing is). `target` has its links resolved.

    `fence` raises if recovery has taken over. It is called once the temporary file exists, so
    a recovery that starts later finds that file and deletes it, and the rename then fails.

    After a `FileError` or `TargetChanged` the target is untouched. After a `HostError` the
    outcome is unknown.
    """
    like = None if old is None else files.stat(target)
    files.create(temporary, new, like=like)
    # Some network file systems report a full disk only by dropping the data.
    if files.read(temporary, len(new) + 1) != new:
        raise FileError(f"The host did not save all of {temporary}, so its disk may be full.")
    fence()
    if read_if_present(files, target, len(old or b"") + 1) != old:
        raise TargetChanged(f"{target} changed while the push was being written.")
    files.replace(temporary, target)


def discard(files: Files, temporary: str) -> bool:
    """Delete the file, so that it cannot be renamed later. Returns whether it still existed."""
    try:
        files.remove(temporary)
    except FileError:
        # A folder that refuses writes also refuses to remove a file that is not in it.
        if _exists(files, temporary):
            raise
        return False
    return True


def read_if_present(files: Files, path: str, limit_bytes: int) -> bytes | None:
    with suppress(FileMissing):
        return files.read(path, limit_bytes)
    return None


def _exists(files: Files, path: str) -> bool:
    with suppress(FileMissing):
        files.stat(path)
        return True
    return False
