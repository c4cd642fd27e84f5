"""The command that reads a host's GPUs, and what its output means."""

import re
import shlex
from dataclasses import dataclass, field

from runs.remote.commands import TIMED_OUT
from runs.remote.files import CommandResult
from runs.text import one_line

# Without the driver's persistence mode, a healthy host can take ten seconds.
LIMIT_SECONDS = 20
GRACE_SECONDS = 2
_MAX_GPUS = 64
# In the order of the query. One field that a driver does not know would fail the whole of it.
FIGURES = {
    "utilization_percent": "utilization.gpu",
    "memory_used_mib": "memory.used",
    "memory_total_mib": "memory.total",
    "temperature_c": "temperature.gpu",
    "power_w": "power.draw",
}
_QUERY = f"--query-gpu=index,uuid,name,{','.join(FIGURES.values())} --format=csv,noheader,nounits"
# The status that a shell gives for a command that SIGKILL ended.
_KILLED = 137
_ABSENT = "tailboard: absent"
_STARTED = re.compile(r"^tailboard: started (.*)\n", re.MULTILINE)
_ENDED = re.compile(r"tailboard: ended (\d+)\n")
_CPU_TIME = re.compile(r"(\d+)m(\d+(?:[.,]\d+)?)s")


@dataclass(frozen=True, slots=True)
class GpuReading:
    index: int
    name: str
    # By the keys of `FIGURES`. A figure that the GPU does not report is None, never zero.
    figures: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class Answer:
    gpus: list[GpuReading] = field(default_factory=list)
    problem: str = ""
    has_shell: bool = True
    is_installed: bool = True
    is_hung: bool = False
    # If it hung: what `identity` gives for its process, where the host has `/proc`.
    process: str = ""
    # What the command cost the host, with its shell's start-up files.
    cpu_seconds: float = 0


def command() -> str:
    """The host itself ends an `nvidia-smi` that overruns, even if the connection is lost."""
    start = 'read -r s </proc/$$/stat; echo "tailboard: started $s"'
    return "; ".join(
        [
            # Kubernetes and WSL keep it in folders that an SSH command's path lacks.
            "PATH=$PATH:/usr/local/nvidia/bin:/usr/lib/wsl/lib",
            f"command -v nvidia-smi >/dev/null || {{ echo {_ABSENT}; times; exit; }}",
            f"limit='timeout -k {GRACE_SECONDS} {LIMIT_SECONDS}'",
            "$limit true 2>/dev/null || limit=",
            f"$limit sh -c {shlex.quote(f'{{ {start}; }} 2>/dev/null; exec nvidia-smi {_QUERY}')}",
            'echo "tailboard: ended $?"',
            "times",
        ]
    )


def identity(stat: str) -> str:
    """The pid and start time in the text of `/proc/PID/stat`. Empty for a process that is dead."""
    head, _, rest = stat.rpartition(")")
    pid, fields = head.partition(" ")[0], rest.split()
    is_alive = len(fields) > 19 and fields[0] not in "ZX"
    found = f"{pid}@{fields[19]}" if is_alive else ""
    return found if re.fullmatch(r"[0-9]{1,10}@[0-9]{1,20}", found) else ""


def understand(result: CommandResult) -> Answer:
    if _ABSENT in result.output:
        problem = "The host has no `nvidia-smi`."
        return Answer(problem=problem, is_installed=False, cpu_seconds=_cpu_seconds(result.output))
    if not (started := _STARTED.search(result.output)):
        if result.status == TIMED_OUT:
            return Answer(problem="The host's shell did not start `nvidia-smi`.", is_hung=True)
        problem = "The host does not let Tailboard run commands, so its GPUs cannot be read."
        return Answer(problem=problem, has_shell=False)
    ended = _ENDED.search(result.output, started.end())
    if not ended or int(ended[1]) in (TIMED_OUT, _KILLED):
        problem = f"`nvidia-smi` did not answer in {LIMIT_SECONDS} s. The GPU driver may be stuck."
        return Answer(problem=problem, is_hung=True, process=identity(started[1]))

    gpus, others = {}, []
    for line in filter(str.strip, result.output[started.end() : ended.start()].splitlines()):
        if gpu := _gpu(line):
            gpus[gpu.index] = gpu
        else:
            others.append(line.strip())
    problem = ""
    if others:
        # With one GPU lost, it may still list the others.
        problem = f"`nvidia-smi` said: {one_line(others[0], 300)}"
    elif not gpus:
        problem = f"`nvidia-smi` listed no GPU, and exited with status {ended[1]}."
    cpu_seconds = _cpu_seconds(result.output[ended.end() :])
    return Answer(list(gpus.values()), problem, cpu_seconds=cpu_seconds)


def _gpu(line: str) -> GpuReading | None:
    cells = [cell.strip() for cell in line.split(",")]
    if len(cells) < 3 + len(FIGURES) or not re.fullmatch("[0-9]{1,3}", cells[0]):
        return None
    name, figures = ", ".join(cells[2 : -len(FIGURES)]), map(_figure, cells[-len(FIGURES) :])
    gpu = GpuReading(int(cells[0]), one_line(name, 100), dict(zip(FIGURES, figures, strict=True)))
    return gpu if gpu.index < _MAX_GPUS else None


def _figure(cell: str) -> float | None:
    """Anything else is a reason, such as `[N/A]` or `[Insufficient Permissions]`."""
    return float(cell) if re.fullmatch(r"-?[0-9]{1,9}(\.[0-9]+)?", cell) else None


def _cpu_seconds(text: str) -> float:
    times = _CPU_TIME.findall(text)
    return sum(float(minutes) * 60 + float(seconds.replace(",", ".")) for minutes, seconds in times)
