"""A real instance reads the log from a real sshd, and is then asked for charts."""

import itertools
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import psycopg

from benchmarks.delay import delayed
from benchmarks.speed.workload import METRICS, SPIKE, Result, Workload, time_charts, wait_for
from dashboard.data_folder import DataFolder
from dashboard.environment import embedded_database_url
from dashboard.local.supervisor import Children
from tests.stack.instance import Instance
from tests.stack.sshd import Sshd

_TABLES = ["series_chunk", "series_hotrows", "series_head"]


def tailboard(
    children: Children, folder: Path, workload: Workload, round_trip_seconds: float = 0
) -> Result:
    with ExitStack() as stack:
        sshd = Sshd(children, folder / "sshd")
        stack.callback(sshd.stop)
        if round_trip_seconds:
            proxy = delayed([sshd.port], round_trip_seconds=round_trip_seconds)
            [sshd.port] = stack.enter_context(proxy)
        instance = Instance(children, folder).start()
        stack.callback(instance.stop)
        url = embedded_database_url(DataFolder(instance.data))
        database = stack.enter_context(psycopg.connect(url, autocommit=True))
        # Like the peers' clients, it keeps its connection open.
        client = httpx.Client(
            base_url=instance.api.base_url, headers=instance.api.headers, trust_env=False
        )
        stack.enter_context(client)

        def chart(metric: str) -> httpx.Response:
            return client.get("/runs/run/series", params={"metric": metric})

        instance.cli("host", "add", "pod", sshd.line, "--trust", sshd.fingerprint)
        workers = [instance.child("follow"), instance.child("backfill")]
        instance.cli("watch", "run", "--host", "pod", "--log", workload.path)
        memory = _wait_for_rows(database, workload.lines, workers)
        if chart(METRICS[-1]).json()["x"][-1] != workload.lines - 1:
            raise SystemExit("Tailboard's chart does not reach the log's last step.")
        [(started,)] = database.execute("SELECT created_at FROM runs_run")
        seconds = time.time() - started.timestamp()

        sizes = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) AS name"
        [(size,)] = database.execute(sizes, [_TABLES])
        return Result(
            workload.lines,
            workload.points / seconds,
            int(size) / workload.points,
            time_charts(chart),
            SPIKE in chart(METRICS[0]).json()["y"],
            memory,
        )


def _wait_for_rows(database: psycopg.Connection, rows: int, workers: list[psutil.Process]) -> int:
    """Return the most memory that any one worker process was seen to hold meanwhile."""
    held, samples, processes = [], itertools.count(), set(workers)

    def is_stored() -> bool:
        # A backfill starts processes of its own. Looking for them is too slow for every sample.
        if next(samples) % 20 == 0:
            processes.update(child for each in workers for child in each.children(recursive=True))
        for worker in processes:
            with suppress(psutil.NoSuchProcess):
                held.append(worker.memory_info().rss)
        [(stored, error)] = database.execute("SELECT rows, error FROM tailing_log")
        if error:
            raise SystemExit(f"Tailboard could not read the log: {error}")
        return stored == rows

    wait_for(is_stored, "Tailboard's backfill")
    return max(held)
