"""How quick the run table and a band over many runs are: python -m benchmarks.results

Requests pass through all of Django in this process, to a real Postgres. CPU time is that of both.
"""

import gc
import os
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click
import numpy as np
import psutil

from benchmarks.workspace import workspace
from dashboard.local.bootstrap import database

_TRIES = 7
_KEYS, _METRICS = 40, 20


def _cpu_seconds() -> float:
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def _report(measure: str, request: Callable[[], object], tries: int = _TRIES) -> None:
    walls, cpus = [], []
    for _ in range(tries):
        cpu, started = _cpu_seconds(), time.perf_counter()
        request()
        walls.append(time.perf_counter() - started)
        cpus.append(_cpu_seconds() - cpu)
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"| {measure} | {wall:.2f} s | {cpu:.2f} s |", flush=True)


def _fill(group: str, runs: int, rows: int, metrics: int) -> None:
    from django.db import connection, transaction

    from runs.series import store
    from tests.support.stored_runs import add_run

    random = np.random.default_rng(0)
    with transaction.atomic():
        for number in range(runs):
            config = "".join(f"key_{key}: {number // 5 % (key + 1)}\n" for key in range(_KEYS - 1))
            values = {f"loss_{metric}": random.random(rows) for metric in range(metrics)}
            logged = {"step": np.arange(rows), **values}
            run = add_run(f"{group}-{number}", f"{config}seed: {number}\n", logged, group=group)
            store.compact(run.logs.get())
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")


def _measure(table_runs: int, band_runs: int, rows: int) -> None:
    from django.test import Client

    from runs.series import results
    from tests.support.factories import make_user

    client = Client(headers={"Host": "localhost"})
    client.force_login(make_user())

    def get(path: str, **query: Any) -> Any:
        reply = client.get(path, query)
        assert reply.status_code == 200, reply.text
        return reply

    columns = [f"config.key_{key}" for key in range(1, 11)]
    columns += [f"{('last', 'min')[metric % 2]}.loss_{metric}" for metric in range(10)]
    view = {"group": "wide", "column": columns, "sort": "min.loss_1"}
    band = {"group": "long", "metric": "loss_0", "by": "key_0"}

    def page() -> None:
        assert f"{table_runs:,} runs" in get("/", **view).text

    def page_in_a_new_process() -> None:
        results._cache.clear()
        page()

    # As in a web process, the garbage collector then skips the loaded code.
    get("/")
    gc.freeze()
    print("| Measure | Wall time | CPU time |\n| --- | --- | --- |")
    _fill("wide", table_runs, 100, _METRICS)
    _report("The first table, which parses every config", page, tries=1)
    _report(f"A table of {table_runs:,} runs and 20 columns, sorted: the page", page)
    _report("The same, as a web process's first table", page_in_a_new_process)
    _report("The same, grouped", lambda: get("/", **view, by=["key_4", "key_6"]))
    _report("The same, with every run, as JSON", lambda: get("/api/v1/table", **view, limit=10_000))
    _fill("long", band_runs, rows, 2)
    assert set(get("/api/v1/aggregate", **band).json()["sets"][0]["count"]) == {band_runs}
    _report(
        f"A band over {band_runs} runs of {rows:,} rows", lambda: get("/api/v1/aggregate", **band)
    )
    _report("The same, smoothed", lambda: get("/api/v1/aggregate", **band, weight=0.9), tries=1)


@click.command(help=__doc__)
@click.option("--table-runs", default=2000, show_default=True, help="Runs in the table.")
@click.option("--band-runs", default=100, show_default=True, help="Runs in the band.")
@click.option("--rows", default=100_000, show_default=True, help="Rows of each run in the band.")
def main(table_runs: int, band_runs: int, rows: int) -> None:
    with workspace() as (_, folder):
        os.environ["TAILBOARD_DATA"] = str(folder / "data")
        with database():
            _measure(table_runs, band_runs, rows)


if __name__ == "__main__":
    main()
