"""The cost of a live row: the follower's own code reads, parses and commits one line at a time."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from dashboard.local.bootstrap import database

METRICS = 200


@dataclass(frozen=True, slots=True)
class Appends:
    """Means, over as many rows as it took to fill the hot table and compact it."""

    rows: int
    seconds: float
    wal_bytes: float


def measure(folder: Path) -> Appends:
    os.environ["TAILBOARD_DATA"] = str(folder / "data")
    with database():
        return _append_until_compacted(folder / "live.jsonl")


def _append_until_compacted(path: Path) -> Appends:
    from runs.hosts.leases import Lease
    from runs.series.models import Head
    from runs.tailing.log_watcher import LogWatcher
    from runs.tailing.manage_logs import add_log
    from tests.support.factories import make_run
    from tests.support.polling import poll

    run = make_run()
    log = add_log(run, str(path))
    lease = Lease(run.host_id)
    lease.claim()
    watcher, random = LogWatcher(run, lease), np.random.default_rng(0)
    names = [f"train/metric_{index:03}" for index in range(METRICS)]
    rows, seconds, wal_before = 0, 0.0, _wal_position()
    with path.open("ab", buffering=0) as file:
        while not Head.objects.filter(log=log, sealed_rows__gt=0).exists():
            values = dict(zip(names, random.normal(size=METRICS).tolist(), strict=True))
            file.write(orjson.dumps({"step": rows, **values}) + b"\n")
            started = time.perf_counter()
            poll(watcher)
            seconds += time.perf_counter() - started
            rows += 1
    if Head.objects.get(log=log).rows != rows:
        raise SystemExit("Not every live row was stored by the poll that followed it.")
    return Appends(rows, seconds / rows, (_wal_position() - wal_before) / rows)


def _wal_position() -> int:
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
        return int(cursor.fetchone()[0])
