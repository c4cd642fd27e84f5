"""Giving a new file the access control list (ACL) of the file that it will replace.

The mode alone is not enough. On a file with an ACL, the mode's group bits are the most that any
entry grants, and a file without the ACL would grant all that to its group. A new file also
inherits its folder's default ACL, which the old file may not have had.
"""

import errno
import os
import shlex
import sys
from collections.abc import Callable

from runs.remote import commands, paths
from runs.remote.faults import quoted
from runs.remote.files import CommandResult, FileError

_TIMEOUT_SECONDS = 10
_ATTRIBUTES = ("system.posix_acl_access", "system.nfs4_acl")
_FOUND = "tailboard-found-an-acl"
# `ls` marks an ACL with a plus, and GNU `cp` copies one, so most hosts need no `getfacl`.
# It is one line, since some login shells refuse a line break inside quotes.
_SCRIPT = "; ".join(
    [
        'has_acl() { { ls -ldnL "$1" | cut -c11 | grep + || getfacl -s "$1" | grep .; } '
        ">/dev/null 2>&1; }",
        'describe() { has_acl "$1"; echo $?; getfacl -cnE "$1" 2>/dev/null; }',
        # The shell may see other folders than SFTP does, as under a chroot.
        'test -e "$new" || exit 0',
        'has_acl "$old" || has_acl "$new" || exit 0',
        f"echo {_FOUND}",
        'cp --attributes-only --preserve=mode "$old" "$new" 2>/dev/null || '
        '{ acl=$(getfacl -cnE "$old") && echo "$acl" | setfacl --set-file=- "$new"; } || exit 1',
        'test "$(describe "$old")" = "$(describe "$new")"',
    ]
)


def copy_by_command(run: Callable[[str, float], CommandResult], old: str, new: str) -> None:
    """SFTP knows no ACLs, so where the host runs no commands, none is seen or copied."""
    result = run(f"old={_argument(old)} new={_argument(new)}; {_SCRIPT}", _TIMEOUT_SECONDS)
    if result.status == commands.TIMED_OUT:
        raise FileError(
            f"Cannot tell whether {old} has an access control list (ACL): the host's shell did "
            f"not answer in {_TIMEOUT_SECONDS} seconds. Try again."
        )
    _, found, complaint = result.output.partition(_FOUND)
    if found and result.status:
        reason = f"the host said {quoted(complaint)}" if complaint.strip() else "the copy differs"
        raise _not_kept(
            old, reason, "Install getfacl and setfacl on the host, or edit the file there"
        )


def copy_locally(old: str, new: str) -> None:
    """The paths are absolute. Only Linux shows ACLs to Python, so elsewhere a shell is asked."""
    if sys.platform != "linux":
        copy_by_command(_run_locally, old, new)
        return
    try:
        for name in _ATTRIBUTES:
            wanted = _attribute(old, name)
            if wanted == _attribute(new, name):
                continue
            if wanted is None:
                os.removexattr(new, name)
            else:
                os.setxattr(new, name, wanted)
    except OSError as error:
        reason = (error.strerror or str(error)).lower()
        raise _not_kept(old, reason, "Edit the file in place") from error


def _run_locally(command: str, timeout_seconds: float) -> CommandResult:
    return commands.run_program(["/bin/sh", "-c", command], timeout_seconds)


def _attribute(path: str, name: str) -> bytes | None:
    try:
        return os.getxattr(path, name)
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def _argument(path: str) -> str:
    """A quoted path that no program takes for an option."""
    text = paths.encode(path).decode()
    return shlex.quote(text if text.startswith("/") else f"./{text}")


def _not_kept(path: str, reason: str, remedy: str) -> FileError:
    return FileError(
        f"Cannot replace {path} without changing who may use it: it or its folder has an access "
        f"control list (ACL), and the new file could not be given the same access ({reason}). "
        f"{remedy}."
    )
