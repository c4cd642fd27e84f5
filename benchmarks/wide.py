"""The CPU time of a log with 3,000 metrics beside one with 300, live and as a history.

python -m benchmarks.wide
"""

import gc
import os
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

import click
import numpy as np
import orjson
import psutil

from benchmarks.workspace import workspace
from dashboard.local.bootstrap import database

_WIDTHS = (300, 3000)


def _lines(metrics: int, rows: int) -> Iterator[bytes]:
    names = [f"train/metric_{index:04}" for index in range(metrics)]
    random = np.random.default_rng(0)
    for step in range(rows):
        values = dict(zip(names, random.normal(size=metrics).tolist(), strict=True))
        yield orjson.dumps({"step": step, **values}) + b"\n"


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process, the processes that it starts, and Postgres."""
    from django.db import connection

    connection.ensure_connection()
    postgres = psutil.Process(connection.connection.info.backend_pid).parent()
    assert postgres is not None

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        servers = sum(sum(each.cpu_times()[:4]) for each in [postgres, *postgres.children()])
        return time.process_time() + sum(children[:2]) + servers

    before = used()
    work()
    return used() - before


def _measure(folder: Path, metrics: int, rows: int, *, live: bool) -> float:
    from runs.tailing import backfill
    from tests.support.polling import Followed

    followed = Followed(folder / f"{uuid4()}.jsonl").poll()
    if live:
        lines = list(_lines(metrics, rows))
        seconds = _cpu_seconds(lambda: [followed.append(line).poll() for line in lines])
    else:
        followed.write(b"".join(_lines(metrics, rows)))
        seconds = _cpu_seconds(lambda: backfill.backfill(followed.poll().log.pk))
    if followed.log.rows != rows:
        raise click.ClickException(f"{followed.log.rows:,} of {rows:,} rows were stored.")
    followed.follower.close()
    followed.path.unlink()
    followed.run.delete()
    return seconds


@click.command()
@click.option("--live-rows", default=500, show_default=True)
@click.option("--history-rows", default=4000, show_default=True)
@click.option("--rounds", default=3, show_default=True, help="The best one counts.")
def main(live_rows: int, history_rows: int, rounds: int) -> None:
    with workspace() as (_, root):
        os.environ["TAILBOARD_DATA"] = str(root / "data")
        with database():
            # As a worker does, or each full collection would go through all of Django.
            gc.freeze()
            click.echo("| CPU for a row | 300 metrics | 3,000 metrics | Ratio |")
            click.echo("| --- | --- | --- | --- |")
            for title, rows in (("Live", live_rows), ("In a history", history_rows)):
                seconds = [
                    [_measure(root, width, rows, live=title == "Live") for width in _WIDTHS]
                    for _ in range(rounds)
                ]
                narrow, wide = np.min(seconds, axis=0) * 1000 / rows
                click.echo(f"| {title} | {narrow:.2f} ms | {wide:.2f} ms | {wide / narrow:.1f}× |")


if __name__ == "__main__":
    main()
