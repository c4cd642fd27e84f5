"""A real instance that follows real sshd processes, and what can be seen of it from outside."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import psutil
import psycopg

from benchmarks.fleet.hosts import SeparateHost
from benchmarks.fleet.trainers import Trainer, make_repo, make_trainer
from benchmarks.speed.workload import wait_for
from dashboard.data_folder import DataFolder, ensure_secret
from dashboard.environment import embedded_database_url, embedded_redis_url
from dashboard.local import postgres, redis
from dashboard.local.supervisor import Children
from tests.stack.instance import Instance
from tests.stack.smtp import Smtp
from tests.stack.sshd import Sshd


@dataclass(slots=True)
class Usage:
    """Cores are CPU seconds a second. Memory is the peak, with shared pages counted once."""

    follower_cores: float = 0
    all_cores: float = 0
    memory_bytes: int = 0


class Fleet:
    def __init__(
        self, children: Children, folder: Path, smtp: Smtp, *, external: bool = False
    ) -> None:
        """With `external`, Postgres and Redis are not the instance's own."""
        self.children, self.folder = children, folder
        settings = _start_external_servers(children, folder / "external") if external else {}
        self.instance = Instance(children, folder, smtp, settings).start()
        url = embedded_database_url(DataFolder(folder / ("external" if external else "data")))
        self.database = psycopg.connect(url, autocommit=True)
        self.servers: dict[str, Sshd] = {}
        self.trainers: list[Trainer] = []

    def populate(self, hosts: int, runs: int, *, evidence: bool, separate: bool = False) -> None:
        """With `separate`, each host shows only its own processes, among them its trainers."""
        names = [f"host-{index:02}" for index in range(hosts)]
        self.trainers = [
            make_trainer(f"run-{index:03}", names[index % hosts], self.folder)
            for index in range(runs)
        ]
        for index, name in enumerate(names):
            place = self.children, self.folder / name
            own = self.trainers[index::hosts]
            self.servers[name] = SeparateHost(*place, own) if separate else Sshd(*place)
        self.connect([server.port for server in self.servers.values()])
        clone = make_repo(self.folder / "repo", evidence=evidence)
        repo = {"repo": str(clone), "repo_configs": ["config.yaml"]}
        for trainer in sorted(self.trainers, key=lambda each: each.host):
            self.watch(trainer.name, trainer.host, trainer.log, config=str(trainer.config), **repo)
        wait_for(lambda: len(self.runs_in_state("in_sync")) == runs, "the first verdicts", 0.5)
        if separate:
            tracked = "SELECT FROM code_code"
            wait_for(lambda: self.database.execute(tracked).rowcount == runs, "the trainers", 1)

    def connect(self, ports: Sequence[int]) -> None:
        """Give each host its line, on these ports."""
        for (name, server), port in zip(self.servers.items(), ports, strict=True):
            line = server.line.replace(f"-p {server.port}", f"-p {port}")
            self._post("/hosts", name=name, line=line, trust=server.fingerprint)
        self.wait_until_followed()

    def wait_until_followed(self) -> None:
        wait_for(lambda: set(self.servers) <= set(self.followers()), "every host", 0.2)

    def watch(self, name: str, host: str, log: Path, **more: Any) -> None:
        self._post("/runs", name=name, host=host, logs=[str(log)], **more)

    def rows(self) -> dict[str, int]:
        """A log's count is committed with its points, so this many can be queried."""
        query = "SELECT name, rows FROM runs_run JOIN tailing_log ON run_id = runs_run.id"
        return dict(self.database.execute(query).fetchall())

    def runs_in_state(self, state: str) -> set[str]:
        query = """SELECT name FROM runs_run JOIN configsync_configfile ON run_id = runs_run.id
                   WHERE state = %s"""
        return {name for (name,) in self.database.execute(query, [state])}

    def followers(self) -> dict[str, int]:
        """The process that has polled each host just now."""
        query = """SELECT name, split_part(follower, ':', -1)::int FROM hosts_host
                   WHERE follower <> '' AND connection = 'connected'
                   AND polled_at > now() - interval '3 s'"""
        return dict(self.database.execute(query).fetchall())

    def is_exact(self, trainer: Trainer) -> bool:
        """Whether the export holds each written row once, in order, with the same numbers."""
        export = self.instance.api.get(f"/runs/{trainer.name}/export", params={"format": "jsonl"})
        written = [trainer.row(step) for step in range(len(trainer.written_at))]
        return [orjson.loads(line) for line in export.raise_for_status().iter_lines()] == written

    @contextmanager
    def metered(self) -> Iterator[Usage]:
        follower = self.instance.child("follow")
        usage, started, before = Usage(), time.monotonic(), self._cpu_seconds()
        yield usage
        seconds, after = time.monotonic() - started, self._cpu_seconds()
        usage.follower_cores = (after[follower.pid] - before[follower.pid]) / seconds
        # A process that ended meanwhile is counted through its parent.
        usage.all_cores = (sum(after.values()) - sum(before.values())) / seconds

    def memory_bytes(self) -> int:
        total = 0
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total

    def _cpu_seconds(self) -> dict[int, float]:
        seconds = {}
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                seconds[process.pid] = sum(process.cpu_times()[:4])
        return seconds

    def processes(self) -> list[psutil.Process]:
        return [self.instance.process, *self.instance.process.children(recursive=True)]

    def _post(self, path: str, **body: Any) -> None:
        response = self.instance.api.post(path, json=body)
        if not response.is_success:
            raise SystemExit(f"{path} answered {response.status_code}: {response.text}")


def _start_external_servers(children: Children, path: Path) -> dict[str, str]:
    """Returns the settings that point an instance at them."""
    folder = DataFolder(path)
    folder.create()
    ensure_secret(folder.postgres_password)
    for program in (postgres.program(folder), redis.program(folder)):
        children.start(program).wait_until_ready()
    return {
        "TAILBOARD_DATABASE_URL": embedded_database_url(folder),
        "TAILBOARD_REDIS_URL": embedded_redis_url(folder),
        "TAILBOARD_SECRET_KEY": "the benchmark's key",
    }
