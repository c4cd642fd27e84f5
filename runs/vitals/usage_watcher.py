"""Measures the CPU and memory that each run's trainer uses, against its container's limits."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from runs.discovery import cgroups
from runs.discovery.cgroups import Cgroup, Resources
from runs.discovery.procfs import TICKS_PER_SECOND
from runs.hosts.models import Host
from runs.hosts.watchers import Fence
from runs.models import Run
from runs.remote.files import Files
from runs.trainers.models import Trainer
from runs.vitals import history
from runs.vitals.models import Usage

_SECONDS = 15
# While no trainer is known, a check reads nothing from the host.
_WAIT_SECONDS = 5
# A host with hundreds of ranks and data loaders is measured less often, at the same cost.
_REST_PER_PROCESS_SECONDS = 0.1
_MAX_SECONDS = 300
# A poll waits for one call on its connection.
_PIDS_PER_CALL = 100
_FIELDS = [field.name for field in Usage._meta.concrete_fields if field.name != "run"]


@dataclass(frozen=True, slots=True)
class _Process:
    parent: int
    start_ticks: int
    # With those of the children that it has waited for.
    cpu_ticks: int
    resident_bytes: int


@dataclass(frozen=True, slots=True)
class _Sample:
    uptime_seconds: float
    processes: dict[int, _Process]


class UsageWatcher:
    can_wait = True

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._due_at = 0.0
        self._samples: dict[int, _Sample] = {}
        self._cgroups: dict[tuple[int, int], Cgroup] = {}

    def load(self, host: Host) -> None:
        self._host = host
        self._has_runs = host.runs.unfrozen().exists()

    def check(self, files: Files) -> float | None:
        if not (self._has_runs or self._samples or not self._due_at):
            return None
        if time.monotonic() >= self._due_at:
            self.read(files, self._living_pids())
        return self._due_at - time.monotonic()

    def _living_pids(self) -> dict[int, list[int]]:
        pids: dict[int, list[int]] = defaultdict(list)
        living = Trainer.objects.filter(run__in=self._host.runs.unfrozen()).living()
        for run_id, own in living.exclude(pids=[]).values_list("run", "pids"):
            pids[run_id] += own
        return pids

    def read(self, files: Files, pids: Mapping[int, Sequence[int]]) -> None:
        """`pids` has the processes of each run that has a living trainer, by the run's id."""
        host = self._host
        samples = {run_id: _sample(files, own) for run_id, own in pids.items()}
        samples = {run_id: sample for run_id, sample in samples.items() if sample.processes}
        leaders = {run_id: _leader(sample) for run_id, sample in samples.items()}
        self._cgroups = {
            leader: self._cgroups.get(leader) or cgroups.find(files, leader[0])
            for leader in leaders.values()
        }
        resources = {each: cgroups.read(files, each) for each in set(self._cgroups.values())}
        found = [
            self._usage(run_id, sample, resources[self._cgroups[leaders[run_id]]])
            for run_id, sample in samples.items()
        ]
        if found or self._samples or not self._due_at:
            self._store(host, found)
        self._samples = samples
        affordable = sum(map(len, pids.values())) * _REST_PER_PROCESS_SECONDS
        rest_seconds = min(max(_SECONDS, affordable, host.interval_seconds), _MAX_SECONDS)
        self._due_at = time.monotonic() + (rest_seconds if found else _WAIT_SECONDS)

    def _usage(self, run_id: int, sample: _Sample, resources: Resources) -> Usage:
        before = self._samples.get(run_id)
        return Usage(
            run_id=run_id,
            read_at=timezone.now(),
            cpu_cores=_cores(before, sample) if before else None,
            cpu_limit_cores=resources.limit_cores,
            memory_bytes=sum(each.resident_bytes for each in sample.processes.values()) or None,
            container_used_bytes=resources.used_bytes,
            container_limit_bytes=resources.limit_bytes,
            has_memory_limit=resources.is_limited,
        )

    @transaction.atomic
    def _store(self, host: Host, found: list[Usage]) -> None:
        self._fence.hold()
        measured = [usage.run_id for usage in found]
        # A run may have been deleted since its processes were listed.
        runs = Run.objects.only("pk").in_bulk(measured)
        found = [usage for usage in found if usage.run_id in runs]
        Usage.objects.filter(run__host=host).exclude(run__in=measured).delete()
        Usage.objects.bulk_create(
            found, update_conflicts=True, unique_fields=["run"], update_fields=_FIELDS
        )
        for usage in found:
            history.add_usage(host, runs[usage.run_id], usage)


def _sample(files: Files, pids: Sequence[int]) -> _Sample:
    processes, uptime = {}, ""
    for at in range(0, len(pids), _PIDS_PER_CALL):
        some = pids[at : at + _PIDS_PER_CALL]
        paths = [f"/proc/{pid}/{name}" for pid in some for name in ("stat", "status")]
        uptime, *texts = cgroups.read_texts(files, ["/proc/uptime", *paths])
        for pid, stat, status in zip(some, texts[::2], texts[1::2], strict=True):
            if len(fields := stat.rpartition(")")[2].split()) > 19:
                # `stat` counts memory in pages, whose size `/proc` does not give.
                resident_bytes = (cgroups.counter(status, "VmRSS") or 0) * 1024
                ticks = sum(map(int, fields[11:15]))
                processes[pid] = _Process(int(fields[1]), int(fields[19]), ticks, resident_bytes)
    return _Sample(float(uptime.split()[0]), processes) if uptime else _Sample(0, {})


def _leader(sample: _Sample) -> tuple[int, int]:
    """The oldest process's pid and start time."""
    starts = ((pid, process.start_ticks) for pid, process in sample.processes.items())
    return min(starts, key=lambda each: each[1])


def _cores(before: _Sample, now: _Sample) -> float | None:
    """The mean number of busy cores between two samples. None if it cannot be told."""
    seconds = now.uptime_seconds - before.uptime_seconds
    if not 1 <= seconds <= 2 * _MAX_SECONDS or _leader(before) != _leader(now):
        return None
    ticks = 0
    for pid, process in now.processes.items():
        earlier = before.processes.get(pid)
        if earlier and earlier.start_ticks == process.start_ticks:
            ticks += process.cpu_ticks - earlier.cpu_ticks
        elif process.start_ticks >= before.uptime_seconds * TICKS_PER_SECOND:
            ticks += process.cpu_ticks
    for pid, process in before.processes.items():
        # A data loader that has ended has added all its time to its parent's.
        if pid not in now.processes and process.parent in before.processes:
            ticks -= process.cpu_ticks
    return round(ticks / TICKS_PER_SECOND / seconds, 2) if ticks >= 0 else None
