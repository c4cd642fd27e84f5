"""The connection test: each step from a name to a file, and the remedy where one fails.

It writes nothing on the host.
"""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum

from runs.hosts import follower, slurm
from runs.hosts.connections import open_files
from runs.hosts.key_confirmation import HostKeyStatus, examine
from runs.hosts.models import Host
from runs.remote.faults import REMEDIES, Cause, ConnectError, quoted
from runs.remote.files import FileError, FileMissing, Files, HostError, SpecialFile
from runs.remote.read_only import ReadOnlyCommand
from runs.remote.ssh import SshFiles
from runs.text import counted

_MAX_PATHS = 50
# In the order in which a connection meets them.
_STEPS = {
    "Address": (Cause.SSH_CONFIG, Cause.DNS),
    "Port": (Cause.CLOSED_PORT, Cause.NO_ANSWER, Cause.NOT_SSH),
    "Host key": (Cause.NEW_KEY,),
    "Sign-in": (Cause.REFUSED_KEY, Cause.LOCKED_KEY, Cause.DECLINED_KEY, Cause.SECOND_FACTOR),
    "SFTP": (Cause.NO_SFTP, Cause.TERMINAL_ONLY, Cause.NOISY_SHELL),
}
# These need no SSH connection, or come with no SFTP, so they are reported alone.
_OTHER_STEPS = {
    **dict.fromkeys(
        (Cause.NO_CLIENT, Cause.NO_CONTAINER, Cause.NO_POD, Cause.SEVERAL_PODS), "Container"
    ),
    **dict.fromkeys((Cause.BUSY_TERMINAL, Cause.NO_TOOLS), "Shell"),
}


class Result(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Check:
    step: str
    result: Result = Result.OK
    text: str = ""
    # For programs: a `Cause`, `lost`, `missing`, `unreadable`, `unwritable`, `no_atomic_rename`
    # or `slurm`.
    cause: str = ""


def of_host(
    host: Host,
    *,
    read: Sequence[str] = (),
    write: Sequence[str] = (),
    awaited: Collection[str] = (),
) -> list[Check]:
    """Test the connection, that `read` can be read, and that `write` could be pushed to.

    Those of the paths that are `awaited` need not exist yet.
    """
    checks = []
    try:
        with closing(open_files(host)) as files:
            checks += _of_transport(host, files)
            checks += of_session(files)
            checks += _of_paths(files, read, write, awaited)
            checks += _of_slurm(host, files)
    except ConnectError as error:
        return of_failure(error, host)
    except HostError as error:
        return [*checks, Check("Connection", Result.FAILED, str(error), "lost")]
    if host.pk and host.error:
        # Its follower may be minutes from its next try.
        follower.refresh(host.pk)
    return checks or [Check("Connection", text="This is Tailboard's own machine.")]


def of_line(
    line: str, *, system_ssh: bool = False, read: Sequence[str] = (), write: Sequence[str] = ()
) -> list[Check]:
    """Like `of_host`, for a host that has not been added."""
    try:
        offer = examine("", line, system_ssh=system_ssh)
    except ConnectError as error:
        return of_failure(error)
    if offer.standing == HostKeyStatus.CHANGED:
        return of_failure(ConnectError(Cause.NEW_KEY, offer.text), offer.host)
    return of_host(offer.host, read=read, write=write)


def of_session(files: Files) -> list[Check]:
    """Warnings about a connection that works."""
    if not isinstance(files, SshFiles):
        return []
    checks = []
    if greeting := files.session.greeting:
        text = (
            f"The shell prints {quoted(greeting)} as it starts, which Tailboard skips but which "
            f"breaks scp and rsync: {REMEDIES[Cause.NOISY_SHELL]}."
        )
        checks.append(Check("Shell", Result.WARNING, text, Cause.NOISY_SHELL))
    if "posix-rename@openssh.com" not in files.session.extensions:
        text = (
            "The host's SFTP server lists no atomic rename, which Tailboard needs to replace a "
            "config safely. Watching works, but pushes may be refused."
        )
        checks.append(Check("Pushes", Result.WARNING, text, "no_atomic_rename"))
    return checks


def of_failure(error: ConnectError, host: Host | None = None) -> list[Check]:
    """The steps that came before the error, and then the error."""
    if step := _OTHER_STEPS.get(error.cause):
        return [Check(step, Result.FAILED, str(error), error.cause)]
    steps = list(_STEPS)
    at = next(index for index, step in enumerate(steps) if error.cause in _STEPS[step])
    failed = Check(steps[at], Result.FAILED, str(error), error.cause)
    return [*_passed(host or Host(), steps[:at]), failed]


def _of_transport(host: Host, files: Files) -> list[Check]:
    if host.is_local:
        return []
    if host.is_container:
        return [Check("Container", text=host.container_name)]
    # Only a shell's files say this, also from behind a wrapper that makes them read-only.
    if (has_terminal := getattr(files, "has_terminal", None)) is None:
        return _passed(host, list(_STEPS))
    offer = "only a terminal" if has_terminal else "no SFTP"
    text = f"The host offers {offer}, so its files are read through a shell."
    return [*_passed(host, list(_STEPS)[:-1]), Check("Shell", text=text)]


def _passed(host: Host, steps: list[str]) -> list[Check]:
    texts = {"Address": host.destination, "Host key": host.fingerprint}
    return [Check(step, text=texts.get(step, "")) for step in steps]


def _of_slurm(host: Host, files: Files) -> list[Check]:
    """A host needs `squeue` only if one of its runs has a Slurm job."""
    is_needed = bool(host.pk) and host.runs.unfrozen().exclude(slurm_job="").exists()
    try:
        jobs = slurm.own_jobs(files)
    except slurm.NoSlurm as error:
        text = (
            f"{error} So Tailboard cannot tell whether a run's job is queued, running or over. "
            "Put squeue on the PATH of shells without a terminal, at the top of .bashrc."
        )
        return [Check("Slurm", Result.FAILED, text, "slurm")] if is_needed else []
    except slurm.SlurmError as error:
        return [Check("Slurm", Result.FAILED if is_needed else Result.WARNING, str(error), "slurm")]
    return [Check("Slurm", text=f"squeue lists {counted(len(jobs), 'job')} of this account.")]


def _of_paths(
    files: Files, read: Sequence[str], write: Sequence[str], awaited: Collection[str]
) -> Iterator[Check]:
    paths = list(dict.fromkeys([*write, *read]))
    for path in paths[:_MAX_PATHS]:
        try:
            if files.stat(path).is_dir:
                files.entries(path)
            else:
                files.read(path, 1)
            yield _writing(files, path) if path in write else Check("Read", text=path)
        except FileMissing as error:
            text = f"{error} Check the path, unless the trainer has yet to write it."
            yield Check(
                "Read", Result.WARNING if path in awaited else Result.FAILED, text, "missing"
            )
        except SpecialFile as error:
            text = f"{error} Have the trainer write to an ordinary file."
            yield Check("Read", Result.FAILED, text, "unreadable")
        except FileError as error:
            text = (
                f"{error} Check the permissions of the file and its folders, or connect as its "
                "owner."
            )
            yield Check("Read", Result.FAILED, text, "unreadable")
    if len(paths) > _MAX_PATHS:
        yield Check("Read", Result.WARNING, f"Only {_MAX_PATHS} of {len(paths)} paths were tried.")


def _writing(files: Files, path: str) -> Check:
    # A push makes a new file beside the target, so it is the folder that must be writable.
    resolved = files.resolve(path)
    folder = resolved if files.stat(resolved).is_dir else posixpath.dirname(resolved)
    command = ReadOnlyCommand(f"test -w {shlex.quote(folder)} && echo yes || echo no")
    answer = files.run(command, timeout_seconds=10)
    space = files.disk(folder)
    if answer.output.strip() == "no":
        text = f"The folder {folder} is not writable: to push {path}, let this account write there."
        return Check("Write", Result.FAILED, text, "unwritable")
    if space and space.total_bytes and not space.free_bytes:
        text = f"The disk of {folder} is full: to push {path}, free some space."
        return Check("Write", Result.FAILED, text, "unwritable")
    if answer.status:
        text = f"{path} is readable; the host runs no commands, so only a push can test writing."
        return Check("Write", Result.WARNING, text)
    return Check("Write", text=path)
