"""A host's processes, from `/proc` read as files, so that the host needs no shell."""

import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import regex

from runs.discovery import programs
from runs.errors import TailboardError
from runs.regexes import compile_bounded
from runs.remote.files import Contents, FileError, FileMissing, Files, Read, Span

# USER_HZ, which Linux fixes for all that `/proc` shows.
TICKS_PER_SECOND = 100
_MAX_BYTES = 128 * 1024
_MAX_OPEN_FILES = 300
# A follower's poll waits for one call on its connection, so no call may be long.
_PIDS_PER_CALL = 200
# How many known processes each read of the table looks at again, those longest unread first.
_STATES_PER_READ = 100
_DETAILS_PER_READ = 20
# A shell that has just started may still `exec` a trainer.
_YOUNG_SECONDS = 30
_FORKED_WITHOUT_EXEC = 0x40
_GPU_DEVICE = re.compile(r"/dev/(nvidia\d+|nvidia-uvm|kfd|dxg|accel\d+|accel/.+|neuron\d+)")
_ACCOUNT = re.compile(r"^Uid:\s+\d+\s+(\d+)", re.MULTILINE)
# These choose a trainer's Python and its GPUs, so a restart sets them again.
LAUNCH_VARIABLES = (
    *("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "PYTHONPATH", "PYTHONUNBUFFERED"),
    *("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"),
    *("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
)
# A restart also sets these settings of threads and libraries again.
_LIBRARY_VARIABLE = re.compile(
    r"(?!.*(TOKEN(?!IZER)|KEY|SECRET|PASS|AUTH|CREDENTIAL|URL))"
    r"((OMP|MKL|KMP|NCCL|GLOO|CUDA|CUBLAS|CUDNN|PYTORCH|TORCH|TRITON|XLA|JAX|TF|TRANSFORMERS)_\w+"
    r"|\w+_NUM_THREADS|PYTHON[A-Z]+|HF_(HOME|\w+_(CACHE|OFFLINE))|WANDB_(MODE|PROJECT|ENTITY|DIR)"
    r"|TOKENIZERS_PARALLELISM|HYDRA_FULL_ERROR|MUJOCO_GL|LD_PRELOAD|TMPDIR)",
    re.ASCII,
)
# A login, a shell, a terminal or an image sets these, and no trainer misses them.
_SESSION_VARIABLE = re.compile(
    r"(SSH|XDG|LC|DBUS|TERM|CONDA|VIRTUAL_ENV|VSCODE|NV|NVIDIA|BASH|SLURM|KUBERNETES)_.+"
    r"|USER|LOGNAME|SHELL|SHLVL|OLDPWD|TERM|COLORTERM|LANG|LANGUAGE|HOSTNAME|MAIL|MOTD_SHOWN|PS\d"
    r"|LS_COLORS|LESS.*|HIST.*|EDITOR|PAGER|WINDOW|DEBIAN_FRONTEND"
)
# The environment holds secrets, so all but these variables are dropped as it is read.
_VARIABLES = frozenset(
    {
        *("PWD", "HOME", "TMUX", "TMUX_PANE", "STY", *LAUNCH_VARIABLES),
        *("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
        *("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS"),
    }
)
# And these, which may say where a trainer's files are.
PATH_VARIABLE = re.compile(
    r"(\w+_)?(CONFIG|CFG|LOG|LOGS|METRICS|OUT|OUTPUT|RUN|SAVE|EXP|WANDB)_?(DIR|FILE|PATH)?"
)
_PATTERN_TIMEOUT_SECONDS = 0.05


def is_launch_variable(name: str) -> bool:
    return name in LAUNCH_VARIABLES or bool(_LIBRARY_VARIABLE.fullmatch(name))


class NoProcessTable(TailboardError):
    pass


@dataclass(frozen=True, slots=True)
class OpenFile:
    descriptor: int
    # A path, which may end in " (deleted)", or a name such as `pipe:[4026]`.
    target: str
    is_written: bool

    @property
    def is_on_disk(self) -> bool:
        """Whether it has a path that Tailboard could read."""
        special = self.target.startswith(("/dev/", "/proc/", "/sys/", "/memfd:"))
        return self.target.startswith("/") and not (special or self.target.endswith(" (deleted)"))


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int
    start_ticks: int
    age_seconds: float
    # Empty, as are its folder and open files, for a program that is known not to train.
    arguments: tuple[str, ...]
    # Empty where the host does not let this account see it.
    folder: str
    # The kernel's name for it, cut to 15 characters.
    name: str = ""
    uid: int = 0
    # As `ps` shows it: R runs, S sleeps, D waits for a device, and T is stopped.
    state: str = "S"
    session: int = 0
    # It is a copy of its parent, as a data loader is.
    is_fork: bool = False
    open_files: tuple[OpenFile, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict, hash=False)
    # The names of the variables that it may need, and that a restart does not set.
    other_variables: tuple[str, ...] = ()

    @property
    def identity(self) -> str:
        """Distinguishes it from a later process with the same pid, until the host restarts."""
        return f"{self.pid}@{self.start_ticks}"

    @property
    def uses_gpu(self) -> bool:
        return any(_GPU_DEVICE.fullmatch(each.target) for each in self.open_files)

    @property
    def written_files(self) -> list[str]:
        """The paths that it holds open for writing, apart from standard output and error."""
        others = (each for each in self.open_files if each.descriptor > 2)
        return [
            *dict.fromkeys(each.target for each in others if each.is_written and each.is_on_disk)
        ]

    def stream(self, descriptor: int) -> OpenFile | None:
        return next((each for each in self.open_files if each.descriptor == descriptor), None)


class ProcessTable:
    """The SSH account's processes. Keep one for a host: later reads cost far less than the first.

    Each read notices every process that has started or is gone. Of the others it looks again at a
    fixed number, in turn, so that its cost hardly grows with the number of processes.
    """

    def __init__(self) -> None:
        # The two are known after the first read.
        self.boot_id = ""
        self.uid = -1
        self._known: dict[int, Process] = {}
        self._turns = count(1)
        self._state_turn: dict[int, int] = {}
        self._detail_turn: dict[int, int] = {}

    def read(self, files: Files, *, fresh: Collection[int] = ()) -> list[Process]:
        """The living processes. The state and CPU time of those in `fresh` are always current."""
        uptime_seconds = self._read_host(files)
        turn = next(self._turns)
        own = (each.name for each in files.entries("/proc") if each.uid == self.uid)
        listed = [int(name) for name in own if name.isdecimal()]
        known = {pid: self._known[pid] for pid in listed if pid in self._known}
        due = self._due(listed, known, fresh)
        states = read_states(files, due, uptime_seconds)
        current = {pid: process for pid, process in known.items() if pid not in due}
        changed = []
        for pid, process in states.items():
            if (before := known.get(pid)) and _program(before) == _program(process):
                process = _with_details_of(before, process)
            else:
                changed.append(pid)
            current[pid] = replace(process, uid=self.uid)
        detailed = [pid for pid, process in current.items() if _needs_details(process)]
        stalest = sorted(detailed, key=lambda pid: self._detail_turn.get(pid, 0))
        again = [pid for pid in stalest if pid in known][:_DETAILS_PER_READ]
        wanted = sorted({*again, *set(changed).intersection(detailed)})
        current |= _read_details(files, [current[pid] for pid in wanted])

        self._known = current
        self._state_turn = {pid: turn if pid in due else self._state_turn[pid] for pid in current}
        earlier = {pid: self._detail_turn.get(pid, 0) for pid in detailed}
        self._detail_turn = earlier | dict.fromkeys(wanted, turn)
        return [
            replace(process, age_seconds=_age(process.start_ticks, uptime_seconds))
            for process in sorted(current.values(), key=lambda each: (each.start_ticks, each.pid))
            if process.state not in "ZX"
        ]

    def _read_host(self, files: Files) -> float:
        names = ("uptime", "self/status", "sys/kernel/random/boot_id")
        uptime, status, boot_id = (
            result.parts[0].decode(errors="replace") if isinstance(result, Contents) else result
            for result in files.read_many([_whole(f"/proc/{name}") for name in names])
        )
        if isinstance(uptime, FileMissing):
            raise NoProcessTable("The host has no /proc, so its processes cannot be seen.")
        if isinstance(uptime, FileError):
            raise NoProcessTable(f"The host's processes cannot be seen. {uptime}")
        if not (isinstance(status, str) and (account := _ACCOUNT.search(status))):
            raise NoProcessTable("The host's /proc does not say which account is signed in.")
        boot = boot_id.strip() if isinstance(boot_id, str) else ""
        if boot != self.boot_id:
            self._known = {}
        self.boot_id, self.uid = boot, int(account[1])
        return float(uptime.split()[0])

    def _due(
        self, listed: Sequence[int], known: Mapping[int, Process], fresh: Collection[int]
    ) -> set[int]:
        stalest = sorted(known.values(), key=lambda each: self._state_turn[each.pid])
        may_train = [each.pid for each in stalest if _needs_details(each)]
        others = [each.pid for each in stalest if not _needs_details(each)]
        young = [each.pid for each in stalest if each.age_seconds < _YOUNG_SECONDS]
        return {
            *(pid for pid in listed if pid not in known or pid in fresh),
            *(pid for some in (may_train, others, young) for pid in some[:_STATES_PER_READ]),
        }


def boot_time(files: Files) -> float:
    """When the host started, as Unix time by its own clock, which also dates its files."""
    if found := re.search(rb"^btime (\d+)", files.read("/proc/stat", 1 << 20), re.MULTILINE):
        return float(found[1])
    raise NoProcessTable("The host's /proc does not say when it started.")


def _needs_details(process: Process) -> bool:
    return process.state not in "ZXI" and not programs.never_trains(process.name)


def _program(process: Process) -> tuple[int, str, bool]:
    """It changes when the pid is used again, and when the process calls `exec`."""
    return process.start_ticks, process.name, process.is_fork


def _with_details_of(before: Process, now: Process) -> Process:
    return replace(
        now,
        arguments=before.arguments,
        folder=before.folder,
        open_files=before.open_files,
        variables=before.variables,
        other_variables=before.other_variables,
    )


def read_states(files: Files, pids: Collection[int], uptime_seconds: float) -> dict[int, Process]:
    found = {}
    for pid, text in _read_each(files, sorted(pids), "stat").items():
        # The second field is the program's name, which may hold spaces and brackets.
        head, _, rest = text.rpartition(")")
        if len(fields := rest.split()) < 22:
            continue
        ticks = int(fields[19])
        found[pid] = Process(
            pid,
            parent=int(fields[1]),
            start_ticks=ticks,
            age_seconds=_age(ticks, uptime_seconds),
            arguments=(),
            folder="",
            name=head.partition("(")[2],
            state=fields[0],
            session=int(fields[3]),
            is_fork=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
        )
    return found


def _read_details(files: Files, processes: Sequence[Process]) -> dict[int, Process]:
    by_pid = {process.pid: process for process in processes}
    # A kernel thread has no command line.
    commands = _read_each(files, list(by_pid), "cmdline")
    unread = [pid for pid in commands if not by_pid[pid].variables]
    environments = _read_each(files, unread, "environ")
    found = {}
    for pids in _batches(list(commands)):
        folders = _folders(files, pids)
        links = files.links_in([f"/proc/{pid}/fd" for pid in pids], _MAX_OPEN_FILES)
        for pid, folder, own in zip(pids, folders, links, strict=True):
            found[pid] = replace(
                by_pid[pid],
                arguments=_arguments(commands[pid]),
                folder=folder,
                open_files=tuple(
                    OpenFile(int(link.name), link.target, bool(link.mode & stat.S_IWUSR))
                    for link in own
                    if link.name.isdecimal()
                ),
                variables=by_pid[pid].variables or _variables(environments.get(pid, "")),
                other_variables=by_pid[pid].other_variables or _others(environments.get(pid, "")),
            )
    return found


def _arguments(command: str) -> tuple[str, ...]:
    return tuple(command.rstrip("\0").split("\0"))


def _variables(environment: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in environment.split("\0"))
    return {
        name: value
        for name, _, value in pairs
        if name in _VARIABLES or PATH_VARIABLE.fullmatch(name) or is_launch_variable(name)
    }


def _others(environment: str) -> tuple[str, ...]:
    names = set(re.findall(r"(?:^|\0)([A-Za-z]\w{0,63})=", environment, re.ASCII)) - _VARIABLES
    return tuple(
        name
        for name in sorted(names)
        if not (is_launch_variable(name) or _SESSION_VARIABLE.fullmatch(name))
    )


def _age(start_ticks: int, uptime_seconds: float) -> float:
    return max(0.0, uptime_seconds - start_ticks / TICKS_PER_SECOND)


def _folders(files: Files, pids: Sequence[int]) -> list[str]:
    return [
        folder if isinstance(folder, str) and not folder.startswith("/proc/") else ""
        for folder in files.resolve_many([f"/proc/{pid}/cwd" for pid in pids])
    ]


def _batches(pids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (pids[at : at + _PIDS_PER_CALL] for at in range(0, len(pids), _PIDS_PER_CALL))


def _whole(path: str) -> Read:
    return Read(path, (Span(0, _MAX_BYTES),), is_from_kernel=True)


def _read_each(files: Files, pids: Sequence[int], name: str) -> dict[int, str]:
    """A process that ended meanwhile is left out."""
    found = {}
    for some in _batches(pids):
        results = files.read_many([_whole(f"/proc/{pid}/{name}") for pid in some])
        for pid, result in zip(some, results, strict=True):
            if isinstance(result, Contents) and result.parts[0]:
                found[pid] = result.parts[0].decode(errors="replace")
    return found


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    return compile_bounded(pattern, "The process pattern")


def matches(pattern: regex.Pattern[str], command: str) -> bool:
    try:
        return pattern.search(command, timeout=_PATTERN_TIMEOUT_SECONDS) is not None
    except TimeoutError:
        raise TailboardError("The process pattern takes too long; make it simpler.") from None


def scan(files: Files, pattern: str) -> list[Process]:
    """The processes of any account and program whose command line contains a match of `pattern`."""
    compiled = compile_pattern(pattern)
    pids = [int(entry.name) for entry in files.entries("/proc") if entry.name.isdecimal()]
    commands = {pid: _arguments(text) for pid, text in _read_each(files, pids, "cmdline").items()}
    matching = [pid for pid, words in commands.items() if matches(compiled, " ".join(words))]
    uptime_seconds = float(files.read("/proc/uptime", 100).split()[0])
    states = read_states(files, matching, uptime_seconds)
    return list(_read_details(files, list(states.values())).values())


def families(processes: Sequence[Process]) -> list[list[Process]]:
    """One list for each trainer, oldest first: its launcher, then the launcher's descendants."""
    by_pid = {process.pid: process for process in processes}
    grouped: dict[int, list[Process]] = {}
    for process in sorted(processes, key=lambda each: (each.start_ticks, each.pid)):
        root, seen = process, {process.pid}
        while root.parent in by_pid and root.parent not in seen:
            root = by_pid[root.parent]
            seen.add(root.pid)
        grouped.setdefault(root.pid, []).append(process)
    return list(grouped.values())
