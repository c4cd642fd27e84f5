"""Find a trainer among a host's processes, by reading `/proc` as files."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import regex

from runs.errors import TailboardError
from runs.regexes import compile_bounded
from runs.remote.files import Contents, FileError, Files, Read, Span

# USER_HZ, which Linux fixes for all that `/proc` shows.
_TICKS_PER_SECOND = 100
_MAX_BYTES = 16384
_PATTERN_TIMEOUT_SECONDS = 0.05
_YAML = {".yaml", ".yml"}


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int
    start_ticks: int
    age_seconds: float
    arguments: tuple[str, ...]
    # Empty where the host does not let this account see it.
    folder: str

    @property
    def identity(self) -> str:
        """Tells it from a later process of the same number."""
        return f"{self.pid}@{self.start_ticks}"


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    return compile_bounded(pattern, "The process pattern")


def scan(files: Files, pattern: str) -> list[Process]:
    """The living processes whose command line `pattern` is found in."""
    compiled = compile_pattern(pattern)
    pids = [int(entry.name) for entry in files.entries("/proc") if entry.name.isdecimal()]
    commands = _read_each(files, pids, "cmdline")
    arguments = {pid: tuple(text.rstrip("\0").split("\0")) for pid, text in commands.items()}
    matching = [pid for pid, words in arguments.items() if matches(compiled, " ".join(words))]
    uptime_seconds = float(files.read("/proc/uptime", 100).split()[0])
    processes = []
    for pid, stat in _read_each(files, matching, "stat").items():
        # The second field is the program's name, which may hold spaces and brackets.
        fields = stat.rpartition(")")[2].split()
        ticks = int(fields[19])
        age_seconds = max(0.0, uptime_seconds - ticks / _TICKS_PER_SECOND)
        folder = _folder(files, pid)
        processes.append(Process(pid, int(fields[1]), ticks, age_seconds, arguments[pid], folder))
    return processes


def families(processes: Sequence[Process]) -> list[list[Process]]:
    """One list a trainer, oldest first: its launcher, then the workers that descend from it."""
    by_pid = {process.pid: process for process in processes}
    grouped: dict[int, list[Process]] = {}
    for process in sorted(processes, key=lambda each: (each.start_ticks, each.pid)):
        root, seen = process, {process.pid}
        while root.parent in by_pid and root.parent not in seen:
            root = by_pid[root.parent]
            seen.add(root.pid)
        grouped.setdefault(root.pid, []).append(process)
    return list(grouped.values())


def configs_named(family: Sequence[Process], watched: Sequence[str]) -> list[str]:
    """The files on a trainer's command line that are of the same kind as a watched config."""
    endings = {posixpath.splitext(path)[1].lower() for path in watched} - {""}
    if endings & _YAML:
        endings |= _YAML
    # A launcher may have changed folder before it started the trainer.
    for process in reversed(family):
        words = [word.rpartition("=")[2].removeprefix("@") for word in process.arguments[1:]]
        paths = [
            posixpath.join(process.folder, word)
            for word in words
            if posixpath.splitext(word)[1].lower() in endings
        ]
        if known := [path for path in paths if path.startswith("/")]:
            return known
    return []


def _read_each(files: Files, pids: Sequence[int], name: str) -> dict[int, str]:
    """A process that ended meanwhile is left out."""
    results = files.read_many([Read(f"/proc/{pid}/{name}", (Span(0, _MAX_BYTES),)) for pid in pids])
    return {
        pid: result.parts[0].decode(errors="replace")
        for pid, result in zip(pids, results, strict=True)
        if isinstance(result, Contents) and result.parts[0]
    }


def matches(pattern: regex.Pattern[str], command: str) -> bool:
    try:
        return pattern.search(command, timeout=_PATTERN_TIMEOUT_SECONDS) is not None
    except TimeoutError:
        raise TailboardError("The process pattern takes too long; make it simpler.") from None


def _folder(files: Files, pid: int) -> str:
    with suppress(FileError):
        folder = files.resolve(f"/proc/{pid}/cwd")
        return "" if folder.startswith("/proc/") else folder
    return ""
