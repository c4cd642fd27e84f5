"""What smoothing and the time axis cost in a long run: python -m benchmarks.long_charts

Requests pass through all of Django in this process, to a real Postgres.
"""

import gc
import os
import statistics
import time
import tracemalloc
from typing import Any

import click
import numpy as np

from benchmarks.workspace import workspace
from dashboard.local.bootstrap import database

_TRIES = 15
_SMOOTHED = {"weight": 0.999, "approximate": True}
_REQUESTS: dict[str, tuple[str, dict[str, Any]]] = {
    "A plain chart": ("charts", {}),
    "Smoothed by 0.6": ("smoothed", _SMOOTHED | {"weight": 0.6}),
    "Smoothed by 0.999": ("smoothed", _SMOOTHED),
    "By wall time": ("charts", {"axis": "time"}),
    "By elapsed time": ("charts", {"axis": "elapsed"}),
    "By wall time, smoothed by 0.999": ("smoothed", _SMOOTHED | {"axis": "time"}),
}


def _fill(rows: int) -> None:
    from tests.support.rows import add_rows, run_with

    random = np.random.default_rng(0)
    seconds = 1_767_225_600 + random.exponential(0.1, rows).cumsum()
    _, log = run_with(name=str(rows), time_key="timestamp")
    for steps in np.array_split(np.arange(rows), -(-rows // 40_960)):
        add_rows(
            log, {"step": steps, "timestamp": seconds[steps], "loss": random.random(len(steps))}
        )


def _measure(lengths: tuple[int, ...], width: int) -> None:
    from django.db import connection
    from django.test import Client

    from tests.support.factories import make_user

    client = Client(headers={"Host": "localhost"})
    client.force_login(make_user())

    def seconds(rows: int, route: str, options: dict[str, Any]) -> float:
        started = time.perf_counter()
        query = {"metric": "loss", "width": width, **options}
        assert client.get(f"/api/v1/runs/{rows}/{route}", query).json()[0]["x"]
        return time.perf_counter() - started

    def figures(rows: int, route: str, options: dict[str, Any]) -> str:
        usual = statistics.median(seconds(rows, route, options) for _ in range(_TRIES))
        tracemalloc.start()
        seconds(rows, route, options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{usual * 1000:.0f} ms, {peak / 1e6:.0f} MB"

    for rows in lengths:
        _fill(rows)
    connection.cursor().execute("ANALYZE")
    seconds(lengths[0], "charts", {})
    # As in a web process, the garbage collector then skips the loaded code.
    gc.freeze()
    print("| Request |", *(f"{rows:,} rows |" for rows in lengths))
    print("| --- " * (len(lengths) + 1) + "|")
    for measure, request in _REQUESTS.items():
        print(f"| {measure} |", *(f"{figures(rows, *request)} |" for rows in lengths), flush=True)


@click.command(help=__doc__)
@click.option("--rows", multiple=True, default=[100_000, 1_000_000, 4_000_000], show_default=True)
@click.option("--width", default=1000, show_default=True, help="The chart's number of buckets.")
def main(rows: tuple[int, ...], width: int) -> None:
    with workspace() as (_, folder):
        os.environ["TAILBOARD_DATA"] = str(folder / "data")
        with database():
            _measure(rows, width)


if __name__ == "__main__":
    main()
