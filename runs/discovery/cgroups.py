"""A process's memory and CPU limits, which a container or a Slurm job sets through cgroups.

Linux has two versions of them, and a host may use one for memory and the other for the CPU.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from runs.remote.files import Contents, Files, Read, Span

_MAX_BYTES = 1 << 20
_MOUNTS = "/proc/self/mountinfo"


@dataclass(frozen=True, slots=True)
class Cgroup:
    """For each resource: the folder of the process's own cgroup, then those of its parents."""

    memory_folders: tuple[str, ...] = ()
    cpu_folders: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Resources:
    """Each is None where the host does not report it."""

    # Of the cgroup with the tightest limit, or of the whole host if no limit is below its memory.
    # The cache of files that are not in use is left out, since the kernel frees it when needed.
    used_bytes: int | None = None
    limit_bytes: int | None = None
    is_limited: bool = False
    limit_cores: float | None = None
    # How many processes were killed for lack of memory. It does not say which.
    oom_kills: int | None = None


def find(files: Files, pid: int) -> Cgroup:
    """Call it while the process lives. The result can still be read after it has ended."""
    membership, mounts = read_texts(files, [f"/proc/{pid}/cgroup", _MOUNTS])
    return Cgroup(_folders(membership, mounts, "memory"), _folders(membership, mounts, "cpu"))


def read(files: Files, cgroup: Cgroup) -> Resources:
    folders = cgroup.memory_folders
    (meminfo,) = read_texts(files, ["/proc/meminfo"])
    total_kib, available_kib = counter(meminfo, "MemTotal"), counter(meminfo, "MemAvailable")
    limits = [_amount(text) for text in _in_each(files, folders, "max", "limit_in_bytes")]
    tightest = min(limits, default=math.inf)
    cores = _limit_cores(files, cgroup.cpu_folders)
    # Version 1 spells "no limit" as a huge number.
    if tightest >= (total_kib * 1024 if total_kib else 2**62):
        used = None if not total_kib or available_kib is None else total_kib - available_kib
        kills = _oom_kills(files, folders)
        return Resources(used and used * 1024, total_kib and total_kib * 1024, False, cores, kills)
    # Of equal limits the outer one is reached first, since it also covers the siblings.
    depth = max(index for index, limit in enumerate(limits) if limit == tightest)
    used, kills = _used_bytes(files, folders[depth]), _oom_kills(files, folders, depth)
    return Resources(used, int(tightest), True, cores, kills)


def read_texts(files: Files, paths: Sequence[str]) -> list[str]:
    """A file that cannot be read is empty."""
    # The kernel gives a long list of mounts in pieces, so a short read is not its end.
    results = files.read_many(
        [Read(path, (Span(0, _MAX_BYTES),), is_from_kernel=path != _MOUNTS) for path in paths]
    )
    return [
        result.parts[0].decode(errors="replace") if isinstance(result, Contents) else ""
        for result in results
    ]


def counter(text: str, name: str) -> int | None:
    """The number on a line such as `oom_kill 2` or `MemTotal:  1024 kB`."""
    found = re.search(rf"^{name}:?\s+(\d{{1,20}})\b", text, re.MULTILINE | re.ASCII)
    return int(found[1]) if found else None


def _folders(membership: str, mounts: str, controller: str) -> tuple[str, ...]:
    entries = [line.split(":", 2) for line in membership.splitlines() if line.count(":") >= 2]
    paths = {name: path for _, names, path in entries for name in names.split(",")}
    # Version 2 has the entry with no name. It has only the controllers that version 1 lacks.
    is_v1 = controller in paths
    own = PurePosixPath(paths.get(controller if is_v1 else "", ""))
    for line in mounts.splitlines():
        place, _, system = (part.split() for part in line.partition(" - "))
        if len(place) < 5 or len(system) < 3 or system[0] != ("cgroup" if is_v1 else "cgroup2"):
            continue
        # A container may have only its own part of the tree mounted.
        root, mount_point = place[3:5]
        has_controller = not is_v1 or controller in system[2].split(",")
        if has_controller and own.is_relative_to(root) and ".." not in own.parts:
            inside = own.relative_to(root)
            return tuple(str(mount_point / each) for each in (inside, *inside.parents))
    return ()


def _in_each(files: Files, folders: Sequence[str], v2_name: str, v1_name: str) -> list[str]:
    paths = [f"{folder}/memory.{name}" for folder in folders for name in (v2_name, v1_name)]
    texts = read_texts(files, paths)
    return [v2 or v1 for v2, v1 in zip(texts[::2], texts[1::2], strict=True)]


def _amount(text: str) -> float:
    """No limit is written as `max` or `-1`."""
    return int(text) if re.fullmatch(r"[0-9]{1,20}\s*", text) else math.inf


def _used_bytes(files: Files, folder: str) -> int | None:
    used = _amount(_in_each(files, [folder], "current", "usage_in_bytes")[0])
    (stat,) = read_texts(files, [f"{folder}/memory.stat"])
    cache = counter(stat, "total_inactive_file") or counter(stat, "inactive_file") or 0
    return None if used == math.inf else max(0, int(used) - cache)


def _oom_kills(files: Files, folders: Sequence[str], limited_at: int = 0) -> int | None:
    # Version 2 also counts a kill in the victim's parents, which outlive it. Version 1 does not.
    paths = [f"{folder}/memory.events" for folder in folders[limited_at:]]
    paths += [f"{folder}/memory.oom_control" for folder in folders[:1]]
    counts = (counter(text, "oom_kill") for text in read_texts(files, paths))
    return next((count for count in counts if count is not None), None)


def _limit_cores(files: Files, folders: Sequence[str]) -> float | None:
    names = ("max", "cfs_quota_us", "cfs_period_us")
    texts = read_texts(files, [f"{folder}/cpu.{name}" for folder in folders for name in names])
    limits = []
    for at in range(0, len(texts), len(names)):
        quota_and_period = [_amount(word) for word in " ".join(texts[at : at + len(names)]).split()]
        if len(quota_and_period) == 2 and all(0 < each < math.inf for each in quota_and_period):
            limits.append(quota_and_period[0] / quota_and_period[1])
    return min(limits, default=None)
