"""Each situation that a fleet is measured in."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.delay import delayed
from benchmarks.fleet.stack import Fleet, Usage
from benchmarks.fleet.trainers import Trainer
from benchmarks.speed import workload
from benchmarks.speed.workload import wait_for
from tests.stack.workers import start_worker

_LOOK_SECONDS = 0.1
_EDIT_SECONDS = 1
_MEMORY_SECONDS = 5
_HANDOVER_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Measured:
    # From each write until it was seen in the database.
    row_seconds: list[float]
    drift_seconds: list[float]
    usage: Usage


@dataclass(frozen=True, slots=True)
class Takeover:
    hosts: int
    join_seconds: float
    # From the kill until the other worker had polled them all.
    seconds: float


class _Stopwatch:
    """Times each row and each edit, by looking at the database."""

    def __init__(self, fleet: Fleet, trainers: Sequence[Trainer]) -> None:
        self.row_seconds: list[float] = []
        self.drift_seconds: list[float] = []
        self._fleet = fleet
        self._trainers = {trainer.name: trainer for trainer in trainers}
        self._seen = {trainer.name: len(trainer.written_at) for trainer in trainers}
        self._edited_at: dict[str, float] = {}
        self._chance = random.Random(0)

    def edit(self) -> None:
        in_sync = self._fleet.runs_in_state("in_sync") - self._edited_at.keys()
        if names := sorted(in_sync & self._trainers.keys()):
            name = self._chance.choice(names)
            self._edited_at[name] = time.monotonic()
            self._trainers[name].write_config(drifted=True)

    def look(self) -> None:
        rows, drifted = self._fleet.rows(), self._fleet.runs_in_state("drifted")
        now = time.monotonic()
        for name, trainer in self._trainers.items():
            self.row_seconds += [
                now - at for at in trainer.written_at[self._seen[name] : rows[name]]
            ]
            self._seen[name] = max(self._seen[name], rows[name])
        for name in drifted & self._edited_at.keys():
            self.drift_seconds.append(now - self._edited_at.pop(name))
            self._trainers[name].write_config(drifted=False)

    def finish(self) -> None:
        """Wait for what is under way, since leaving it out would drop the slowest."""
        written = {name: len(trainer.written_at) for name, trainer in self._trainers.items()}

        def all_seen() -> bool:
            self.look()
            return not self._edited_at and all(
                self._seen[name] >= written[name] for name in written
            )

        wait_for(all_seen, "the last rows and edits", _LOOK_SECONDS)


def steady(
    fleet: Fleet,
    seconds: float,
    trainers: Sequence[Trainer] = (),
    until: Callable[[], bool] = lambda: True,
) -> Measured:
    stopwatch = _Stopwatch(fleet, trainers or fleet.trainers)
    end = time.monotonic() + seconds
    with fleet.metered() as usage:
        for turn in itertools.count():
            if turn % round(_EDIT_SECONDS / _LOOK_SECONDS) == 0:
                stopwatch.edit()
            if turn % round(_MEMORY_SECONDS / _LOOK_SECONDS) == 0:
                usage.memory_bytes = max(usage.memory_bytes, fleet.memory_bytes())
            stopwatch.look()
            if time.monotonic() > end and until():
                break
            time.sleep(_LOOK_SECONDS)
    stopwatch.finish()
    return Measured(stopwatch.row_seconds, stopwatch.drift_seconds, usage)


def troubled(fleet: Fleet, seconds: float, backfill_lines: int) -> Measured:
    """A fifth of the hosts are frozen and another backfills. The unfrozen hosts are timed."""
    log = workload.write(fleet.folder, backfill_lines)
    names = list(fleet.servers)
    frozen = names[: len(names) // 5]
    for name in frozen:
        fleet.servers[name].freeze()
    fleet.watch("backfill", names[-1], log.path)
    healthy = [trainer for trainer in fleet.trainers if trainer.host not in frozen]
    try:
        return steady(fleet, seconds, healthy, lambda: fleet.rows()["backfill"] == log.lines)
    finally:
        for name in frozen:
            fleet.servers[name].thaw()
        fleet.wait_until_followed()


def distant(fleet: Fleet, seconds: float, round_trip_seconds: float) -> Measured:
    ports = [server.port for server in fleet.servers.values()]
    with delayed(ports, round_trip_seconds=round_trip_seconds) as slow_ports:
        fleet.connect(slow_ports)
        measured = steady(fleet, seconds)
        fleet.connect(ports)
    return measured


def failover(fleet: Fleet) -> Takeover:
    """A second worker joins, takes its share of the hosts, and is killed."""
    started_at = time.monotonic()
    second = start_worker(fleet.children, fleet.instance, "follow")

    def share() -> set[str]:
        return {name for name, pid in fleet.followers().items() if pid == second.pid}

    wait_for(lambda: _is_a_share(len(share()), fleet), "a share", 0.2)
    its_hosts = share()
    second.kill()
    killed_at = time.monotonic()

    def taken_over() -> bool:
        return its_hosts <= {name for name, pid in fleet.followers().items() if pid != second.pid}

    wait_for(taken_over, "the other worker", 0.2)
    return Takeover(len(its_hosts), killed_at - started_at, time.monotonic() - killed_at)


def two_workers(fleet: Fleet, seconds: float) -> tuple[Measured, dict[str, list[float]]]:
    """With a second `follow` and `default` worker. Also gives each queue's cores, by worker."""
    pairs = {
        queue: [fleet.instance.child(queue), start_worker(fleet.children, fleet.instance, queue)]
        for queue in ("follow", "default")
    }

    def cpu_seconds() -> np.ndarray:
        return np.array([[sum(one.cpu_times()[:2]) for one in pair] for pair in pairs.values()])

    second = pairs["follow"][1].pid
    wait_for(lambda: _is_a_share([*fleet.followers().values()].count(second), fleet), "a share", 1)
    time.sleep(_HANDOVER_SECONDS)
    started_at, before = time.monotonic(), cpu_seconds()
    measured = steady(fleet, seconds)
    cores = (cpu_seconds() - before) / (time.monotonic() - started_at)
    for _, added in pairs.values():
        added.terminate()
    time.sleep(_HANDOVER_SECONDS)
    fleet.wait_until_followed()
    return measured, dict(zip(pairs, cores.tolist(), strict=True))


def _is_a_share(hosts: int, fleet: Fleet) -> bool:
    """Workers stop handing over once their loads are within a fifth of each other."""
    return hosts >= max(int(len(fleet.servers) * 0.4), 1)


def idle(fleet: Fleet, seconds: float) -> Usage:
    with fleet.metered() as usage:
        time.sleep(seconds)
    usage.memory_bytes = fleet.memory_bytes()
    return usage
