"""Groups a host's processes into families: a launcher, its ranks and their helpers are one."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from runs.discovery import programs
from runs.discovery.procfs import OpenFile, Process
from runs.discovery.programs import Role

_RANK_FLAG = re.compile(r"--(?:(?:local|node|global)[-_])?rank(=\d+)?")
_METRIC_FILE = re.compile(r"\.(jsonl|ndjson|csv|tsv|wandb)$|tfevents", re.IGNORECASE)
_MAX_PIPES = 8


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a process's standard output or error ends up."""

    kind: Literal["file", "terminal", "pipe", "deleted", "discarded", "unknown"]
    path: str = ""


@dataclass(frozen=True, slots=True)
class Family:
    """Processes that would be one trainer. Their files decide whether they are one."""

    # Oldest first.
    processes: tuple[Process, ...]
    # The launcher if there is one, else `main`. Its pid and start time identify the trainer.
    leader: Process
    # The process that runs the user's code: rank 0, if there are ranks.
    main: Process
    # The leader's parent, that parent's parent, and so on: shells, wrappers, a sweep's driver.
    ancestors: tuple[Process, ...]
    stdout: Destination
    stderr: Destination

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    @property
    def uses_gpu(self) -> bool:
        return any(process.uses_gpu for process in self.processes)

    @property
    def written_files(self) -> list[str]:
        """The main process's come first. Standard output and error are not among them."""
        paths = (path for each in (self.main, *self.processes) for path in each.written_files)
        return [path for path in dict.fromkeys(paths) if path not in self.outputs]

    @property
    def outputs(self) -> list[str]:
        """The files that keep its standard output and error."""
        streams = (self.stdout, self.stderr)
        return [*dict.fromkeys(each.path for each in streams if each.kind == "file")]

    @property
    def slurm_job(self) -> str:
        return self.main.variables.get("SLURM_JOB_ID", "")


def group(processes: Sequence[Process]) -> list[Family]:
    """Oldest first. Shells, editors, servers and Tailboard itself are in no family."""
    table = _Table(processes)
    members: dict[Hashable, list[Process]] = defaultdict(list)
    keys: dict[int, Hashable] = {}
    for process in sorted(processes, key=table.order):
        if (key := table.family_key(process, keys)) is not None:
            keys[process.pid] = key
            members[key].append(process)
    return [family for each in members.values() if (family := table.family(each))]


class _Table:
    def __init__(self, processes: Sequence[Process]) -> None:
        self._by_pid = {each.pid: each for each in processes}
        self._roles = {each.pid: programs.role(each.name, each.arguments) for each in processes}
        self._readers = {
            source.target: each
            for each in processes
            if each.name in programs.FILTERS
            and (source := each.stream(0))
            and source.target.startswith("pipe:")
        }

    def order(self, process: Process) -> tuple[int, int, int]:
        """A parent comes before its child, even where both started in one tick."""
        return process.start_ticks, len(list(self._ancestors(process))), process.pid

    def family_key(self, process: Process, keys: Mapping[int, Hashable]) -> Hashable | None:
        """`keys` has those of its ancestors."""
        role = self._roles[process.pid]
        if role in (Role.OTHER, Role.WRAPPER):
            return None
        parent = next((each for each in self._ancestors(process) if each.pid in keys), None)
        if parent and self._belongs_to(process, parent):
            return keys[parent.pid]
        if role is Role.HELPER or self._is_copy_of_other(process):
            return None
        return _shared_by_ranks(process) or process.pid

    def family(self, members: Sequence[Process]) -> Family | None:
        own = [each for each in members if self._roles[each.pid] is Role.PROGRAM]
        if not own:
            return None
        main = min(own, key=_rank)
        leader = members[0] if self._roles[members[0].pid] is Role.LAUNCHER else main
        stdout, stderr = (self._destination(main, leader, descriptor) for descriptor in (1, 2))
        return Family(tuple(members), leader, main, (*self._ancestors(leader),), stdout, stderr)

    def _ancestors(self, process: Process) -> Iterator[Process]:
        seen = {process.pid}
        # A younger process only has the pid of a parent that is gone.
        while (parent := self._by_pid.get(process.parent)) and parent.pid not in seen:
            if parent.start_ticks > process.start_ticks:
                return
            yield parent
            seen.add(parent.pid)
            process = parent

    def _belongs_to(self, child: Process, parent: Process) -> bool:
        if self._roles[child.pid] is Role.HELPER or self._roles[parent.pid] is Role.LAUNCHER:
            return True
        if child.parent == parent.pid and child.is_fork:
            # The data loaders of a trainer that was killed are adopted, usually by process 1.
            is_adopted = parent.pid == 1 or child.session != parent.session
            return child.arguments == parent.arguments or not is_adopted
        return _same_command(child, parent) or _works_for(child, parent)

    def _is_copy_of_other(self, process: Process) -> bool:
        """A server's worker, which has renamed itself."""
        parent = next(self._ancestors(process), None)
        if not (parent and process.is_fork and parent.arguments):
            return False
        return parent.session == process.session and self._roles[parent.pid] is Role.OTHER

    def _destination(self, main: Process, leader: Process, descriptor: int) -> Destination:
        found = self._follow(main, main.stream(descriptor))
        # `mpirun` and `srun` collect what their ranks print, and print it themselves.
        if found.kind in ("pipe", "terminal") and leader is not main:
            return self._follow(leader, leader.stream(descriptor))
        return found

    def _follow(self, writer: Process, stream: OpenFile | None) -> Destination:
        for _ in range(_MAX_PIPES):
            if stream is None or (reader := self._readers.get(stream.target)) is None:
                break
            if reader.name == "tee" and reader.written_files:
                return Destination("file", reader.written_files[0])
            stream = reader.stream(1)
        found = _destination_of(stream)
        if found.kind == "terminal":
            recorders = (each for each in self._ancestors(writer) if each.name == "script")
            if paths := [path for each in recorders for path in each.written_files]:
                return Destination("file", paths[0])
        return found


def _destination_of(stream: OpenFile | None) -> Destination:
    if stream is None:
        return Destination("unknown")
    if stream.is_on_disk:
        return Destination("file", stream.target)
    if stream.target.startswith(("/dev/pts/", "/dev/tty", "/dev/console")):
        return Destination("terminal")
    if stream.target.startswith(("pipe:", "socket:")):
        return Destination("pipe")
    if stream.target.endswith(" (deleted)"):
        return Destination("deleted", stream.target.removesuffix(" (deleted)"))
    return Destination("discarded" if stream.target == "/dev/null" else "unknown")


def _rank(process: Process) -> int:
    rank = process.variables.get("RANK") or process.variables.get("SLURM_PROCID", "")
    return int(rank) if rank.isdecimal() and len(rank) < 10 else 0


def _command(process: Process) -> tuple[str, ...]:
    """Its script and arguments, without those that only say which rank it is."""
    script, *words = programs.invocation(process.arguments)
    kept, skip = [], False
    for word in words:
        flag = _RANK_FLAG.fullmatch(word)
        # Lightning gives its ranks Hydra settings, so that they share the first one's folder.
        if not (skip or flag or word.startswith("hydra.")):
            kept.append(word)
        skip = bool(flag and not flag[1])
    return posixpath.basename(script), *kept


def _same_command(one: Process, other: Process) -> bool:
    return _command(one) == _command(other)


def _works_for(child: Process, parent: Process) -> bool:
    """Whether it is a trainer's own worker, and not a trainer that a sweep's driver started."""
    if "LOCAL_RANK" in child.variables and "LOCAL_RANK" not in parent.variables:
        return _command(child)[0] == _command(parent)[0]
    shares_place = (child.session, child.folder) == (parent.session, parent.folder)
    return (
        shares_place
        and child.stream(1) == parent.stream(1)
        and (parent.uses_gpu or any(map(_METRIC_FILE.search, parent.written_files)))
        and not any(map(_METRIC_FILE.search, set(child.written_files) - set(parent.written_files)))
    )


def _shared_by_ranks(process: Process) -> Hashable | None:
    """What ranks have in common where no launcher of the account's is their parent."""
    variables = process.variables
    if "RANK" in variables and variables.get("WORLD_SIZE", "1") != "1":
        meeting = variables.get("MASTER_ADDR"), variables.get("MASTER_PORT")
        return "ranks", *meeting, process.session, _command(process)
    if "SLURM_STEP_ID" in variables and variables.get("SLURM_NTASKS", "1") != "1":
        return "tasks", variables.get("SLURM_JOB_ID"), variables["SLURM_STEP_ID"], _command(process)
    if any(map(_RANK_FLAG.fullmatch, process.arguments)):
        return "flags", process.parent, process.folder, _command(process)
    if process.is_fork:
        return "forks", process.session, process.folder, _command(process)
    return None
