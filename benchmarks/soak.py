"""A long run with random kills, pushes and restarts, after which every export must equal its log.

python -m benchmarks.soak
"""

import random
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click
import httpx
import orjson
import psutil

from benchmarks.fleet.stack import Fleet
from benchmarks.fleet.trainers import training
from benchmarks.speed.workload import wait_for
from benchmarks.workspace import workspace
from configsync.pushes.states import UNDER_WAY
from tests.stack.smtp import Smtp

_SERVICES = ("postgres", "redis", "web", "follow", "backfill", "default", "beat")
_EVENT_SECONDS = 10
# A trainer of its own process, which Tailboard restarts. It goes on from its log's last row.
_SCRIPT = """
import itertools, os, time
with open("metrics.jsonl", "a+", buffering=1) as log:
    log.seek(0)
    for step in itertools.count(len(log.readlines())):
        if os.path.exists("done"):
            break
        log.write(f'{{"step": {step}, "loss": {1 / (step + 1)}, "pid": {os.getpid()}}}\\n')
        time.sleep(0.5)
"""


class Soak:
    """Each public method is one thing that can happen."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._chance = fleet, random.Random(0)
        self.folder = fleet.folder / "restarted"
        self.folder.mkdir()
        (self.folder / "train.py").write_text(_SCRIPT)
        command = f"{shlex.quote(sys.executable)} -u train.py >> train.log 2>&1 &"
        subprocess.run(command, shell=True, cwd=self.folder, check=True, start_new_session=True)
        fleet.watch("restarted", next(iter(fleet.servers)), self.folder / "metrics.jsonl")

    def kill_a_service(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._fleet.instance.child(self._chance.choice(_SERVICES)).kill()

    def restart_tailboard(self) -> None:
        instance = self._fleet.instance
        if self._chance.random() < 0.5:
            instance.process.kill()
        instance.stop()
        instance.start()

    def cut_a_connection(self) -> None:
        self._chance.choice(list(self._fleet.servers.values())).drop_connections()

    def edit_and_push(self) -> None:
        trainer = self._chance.choice(self._fleet.trainers)
        trainer.write_config(drifted=True)
        time.sleep(4)
        self._post(f"/runs/{trainer.name}/pushes")

    def restart_a_trainer(self) -> None:
        self._post("/runs/restarted/restart")

    def _post(self, path: str) -> None:
        """It may be refused, or get no answer, while Tailboard recovers from the event before."""
        with suppress(httpx.TransportError):
            self._fleet.instance.api.post(path, json={})


@click.command()
@click.option("--minutes", type=click.FloatRange(1), default=30, show_default=True)
@click.option("--hosts", type=click.IntRange(1), default=5, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=20, show_default=True)
def main(minutes: float, hosts: int, runs: int) -> None:
    with workspace() as (children, root):
        fleet = Fleet(children, root, Smtp("", root / "authority.pem"))
        fleet.populate(hosts, runs, evidence=True)
        soak, events = Soak(fleet), Counter[str]()
        mild = [soak.cut_a_connection, soak.restart_a_trainer, *[soak.edit_and_push] * 3]
        harsh = [*mild, soak.restart_tailboard, *[soak.kill_a_service] * 6]
        try:
            with training(fleet.trainers):
                _play(fleet, harsh, minutes / 4, events)
                # A killed process starts afresh, which would hide a leak.
                memory = _play(fleet, mild, minutes / 2, events)
                _play(fleet, harsh, minutes / 4, events)
        finally:
            (soak.folder / "done").touch()
        wait_for(fleet.instance.is_healthy, "a healthy instance", 1)
        for name, count in events.most_common():
            click.echo(f"{name.replace('_', ' ').capitalize()}: {count} times")
        _print_memory(memory)
        _verify(fleet, soak)


def _play(
    fleet: Fleet, choices: list[Callable[[], None]], minutes: float, events: Counter[str]
) -> list[Counter[str]]:
    """Returns the memory of each service after each event."""
    chance, end, memory = random.Random(events.total()), time.monotonic() + minutes * 60, []
    while time.monotonic() < end:
        (event := chance.choice(choices))()
        events[event.__name__] += 1
        time.sleep(chance.uniform(0, 2 * _EVENT_SECONDS))
        memory.append(_allocated_by_service(fleet))
    return memory


def _print_memory(memory: list[Counter[str]]) -> None:
    fifth = max(len(memory) // 5, 1)
    click.echo("Memory in MB, as the median of each fifth of the time without kills:")
    for name in memory[-1]:
        sizes = [each[name] / 1e6 for each in memory]
        medians = (statistics.median(sizes[at * fifth :][:fifth]) for at in range(5))
        click.echo(f"  {name}: {', '.join(f'{median:,.0f}' for median in medians)}")


def _allocated_by_service(fleet: Fleet) -> Counter[str]:
    """Without libraries, which other programs share, and Postgres's cache, which has a limit."""
    sizes = Counter[str]()
    for process in fleet.processes():
        with suppress(OSError, psutil.Error):
            usage = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            size = sum(map(int, re.findall(r"Pss_Anon: +(\d+)", usage))) * 1024
            sizes.update({"all": size, process.name(): size})
    return sizes


def _verify(fleet: Fleet, soak: Soak) -> None:
    api = fleet.instance.api

    def logged() -> list[dict[str, float]]:
        return [*map(orjson.loads, (soak.folder / "metrics.jsonl").read_bytes().splitlines())]

    def exported() -> list[dict[str, float]]:
        lines = api.get("/runs/restarted/export", params={"format": "jsonl"}).iter_lines()
        return [*map(orjson.loads, lines)]

    def states(path: str) -> Counter[str]:
        return Counter(item["state"] for item in api.get(path).json()["items"])

    wait_for(lambda: all(map(fleet.is_exact, fleet.trainers)), "exports that equal the logs", 5)
    wait_for(lambda: exported() == logged(), "the restarted trainer's export", 1)
    wait_for(lambda: not states("/pushes?limit=1000").keys() & UNDER_WAY, "the last pushes", 1)
    rows = sum(len(trainer.written_at) for trainer in fleet.trainers) + len(logged())
    click.echo(f"Pushes: {dict(states('/pushes?limit=1000'))}")
    click.echo(f"Restarts: {dict(states('/actions?limit=1000'))}")
    click.echo(f"The restarted trainer ran as {len({row['pid'] for row in logged()})} processes.")
    click.echo(f"The exports equal the logs: {rows:,} rows, each once.")
    if [row["step"] for row in logged()] != list(range(len(logged()))):
        raise SystemExit("Two trainers wrote the restarted run's log at once.")


if __name__ == "__main__":
    main()
