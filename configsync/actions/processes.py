"""Signals and starts processes on a host, with nothing but `sh` and what BusyBox has."""

import posixpath
import shlex
from collections.abc import Collection, Sequence
from datetime import datetime

from django.utils import timezone

from configsync.actions.launch import Launch
from runs.discovery import families, procfs, programs
from runs.discovery.procfs import LAUNCH_VARIABLES, Process, ProcessTable
from runs.errors import TailboardError
from runs.remote.commands import TIMED_OUT
from runs.remote.files import CommandResult, Files, HostError
from runs.text import one_line
from runs.trainers.models import Trainer
from runs.trainers.process_watcher import read_boot

# A process, as its pid and its start time. A pid alone can pass to another program.
Identity = tuple[int, int]

# The start time is the 20th field after the program's name, which may hold spaces and brackets.
_SEND = """\
set -f; status=0
send() {
  stat=$(cat /proc/$2/stat 2>/dev/null) || return 0
  set -- "$@" ${stat##*) }
  if [ "${23}" = "$3" ] && [ -O /proc/$2 ]; then kill -s $1 $2 || [ ! -d /proc/$2 ] || status=1; fi
}
"""
# The host gives a process's age only roughly.
_SLACK_SECONDS = 0.1


class CommandFailed(TailboardError):
    pass


def living(files: Files, identities: Collection[Identity]) -> list[Process]:
    states = procfs.read_states(files, {pid for pid, _ in identities}, 0).values()
    return [p for p in states if (p.pid, p.start_ticks) in identities and p.state not in "ZX"]


def of_trainer(files: Files, trainer: Trainer) -> list[Process]:
    """The trainer's topmost process, and then its ranks and data loaders. Empty if it is gone."""
    # The process of a trainer that has ended may have gone on to the next run of a sweep.
    if trainer.ended_at or not trainer.pid or trainer.start_ticks is None:
        return []
    identity = trainer.pid, trainer.start_ticks
    if not living(files, [identity]) or trainer.boot not in ("", read_boot(files)):
        return []
    own = ProcessTable().read(files)
    if (leader := next((p for p in own if (p.pid, p.start_ticks) == identity), None)) is None:
        if living(files, [identity]):
            raise TailboardError(
                f"{trainer.label} belongs to another account than the one that Tailboard signs in "
                "with, so Tailboard does not signal it."
            )
        return []
    family = next((each for each in families.group(own) if each.leader == leader), None)
    # A process pattern can name a shell, which is in no family.
    members = family.processes if family else _descendants(leader, own)
    return [leader, *(each for each in members if each != leader)]


def topmost(processes: Sequence[Process]) -> list[Process]:
    """The first, and the ranks that were started beside it. Each passes a signal on by itself."""
    pids = {each.pid for each in processes}
    return [each for each in processes if each.parent not in pids]


def send(files: Files, signal: str, processes: Sequence[Process]) -> None:
    """The same command checks each one's start time and owner just before it signals."""
    calls = [
        f"send {name} {each.pid} {each.start_ticks}"
        for each in processes
        # A suspended process handles a signal only once it runs again.
        for name in ([signal, "CONT"] if each.state == "T" else [signal])
    ]
    result = files.run(_SEND + "\n".join([*calls, "exit $status"]))
    if result.status == TIMED_OUT:
        raise HostError(f"The host did not say whether it sent SIG{signal}.")
    if result.status:
        raise CommandFailed(f"SIG{signal} could not be sent. {_said(result)}")


def find_trainer(
    files: Files, launch: Launch, paths: Collection[str], *, since: datetime
) -> Process | None:
    """A process that would be a second trainer beside this launch.

    It holds one of the paths open. Or it started after `since`, and prints to one of them or runs
    the same command in the same folder: an older one may be another run of a sweep. A data loader
    that was left behind does not count.
    """
    folder, *real_paths = files.resolve_many([launch.folder, *paths])
    for family in families.group(ProcessTable().read(files)):
        leader, holds = family.leader, any(path in real_paths for path in family.written_files)
        command = programs.invocation(leader.arguments), leader.folder
        is_same = command == (programs.invocation(launch.arguments), folder)
        is_alike = is_same or any(path in real_paths for path in family.outputs)
        is_new = leader.age_seconds <= (timezone.now() - since).total_seconds() + _SLACK_SECONDS
        if not leader.is_fork and (holds or (is_new and is_alike)):
            return leader
    return None


def check_startable(files: Files, launch: Launch) -> None:
    """Finds the usual reasons for a failed start, before the old trainer is stopped for it."""
    program, script = launch.arguments[0], programs.invocation(launch.arguments)[0]
    path = f"PATH={shlex.quote(launch.variables['PATH'])}; " if "PATH" in launch.variables else ""
    tests = {
        f"cd {shlex.quote(launch.folder)}": f"The folder {launch.folder} cannot be entered.",
        "command -v setsid": "The host lacks `setsid`, which detaches the trainer.",
        f'({path}test -x "$(command -v {shlex.quote(program)})")': (
            f"The program {one_line(program, 200)} was not found. Check the command and PATH."
        ),
    }
    if script.endswith(".py"):
        tests[f"test -f {shlex.quote(script)}"] = f"{script} is not in {launch.folder}."
    for output in (launch.output, launch.error_output):
        file, folder = shlex.quote(output), shlex.quote(posixpath.dirname(output))
        writable = f"test -w {folder} && {{ test ! -e {file} || test -f {file} -a -w {file}; }}"
        tests[writable] = f"The output cannot be appended to {output}."
    lines = [f"{{ {test}; }} >/dev/null 2>&1 || exit {10 + at}" for at, test in enumerate(tests)]
    if (result := files.run("\n".join(lines))).status:
        causes = dict(enumerate(tests.values(), 10))
        raise CommandFailed(
            causes.get(result.status) or f"The host runs no command. {_said(result)}"
        )


def start(files: Files, launch: Launch, ticket: str, *, is_local: bool) -> int | None:
    """Start the trainer and return its pid, unless someone else has deleted the ticket.

    Only one deletion of a file can succeed. So whoever deletes the ticket after a lost answer
    knows that the command has not run, and that it never will.
    """
    variables = {**launch.variables, "PWD": launch.folder}
    unset = " ".join(name for name in LAUNCH_VARIABLES if name != "PATH")
    # A command on `local` would otherwise inherit Tailboard's own environment.
    clean = '-i HOME="$HOME" USER="$(id -un)" LOGNAME="$(id -un)" PATH=/usr/bin:/bin'
    words = [*(f"{name}={value}" for name, value in variables.items()), *launch.arguments]
    streams = f"</dev/null >>{shlex.quote(launch.output)} 2>>{shlex.quote(launch.error_output)}"
    result = files.run(
        f"cd {shlex.quote(launch.folder)} || exit 1\n"
        f"rm {shlex.quote(ticket)} || exit 1\n"
        # A terminal that closes at once must not hang up on it before it has its own session.
        f"unset {unset}; trap '' HUP\n"
        f"setsid env {clean if is_local else ''} {shlex.join(words)} {streams} &\n"
        'echo "started $!"'
    )
    answer = result.output.rpartition("started ")[2].strip()
    return int(answer) if not result.status and answer.isdecimal() else None


def _descendants(ancestor: Process, processes: Sequence[Process]) -> list[Process]:
    children = [each for each in processes if each.parent == ancestor.pid]
    return [*children, *(each for child in children for each in _descendants(child, processes))]


def _said(result: CommandResult) -> str:
    return one_line(result.output, 300) or f"The command exited with status {result.status}."
