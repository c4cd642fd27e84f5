"""The shell transport beside SFTP: how fast history is read, and how soon a row is stored.

    python -m benchmarks.shell [--lines 100000] [--rows 10] [--round-trip-ms 0]

One instance reads the same log from three SSH servers in turn. The last offers only a terminal.
"""

import random
import shutil
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click
import psycopg

from benchmarks.delay import delayed
from benchmarks.speed import workload
from benchmarks.workspace import workspace
from dashboard.data_folder import DataFolder
from dashboard.environment import embedded_database_url
from tests.stack.instance import Instance
from tests.stack.sshd import Sshd
from tests.support.shell_hosts import start_server

_TARGET_SECONDS = 2
_LABELS = {"sftp": "SFTP", "no-sftp": "A shell", "terminal": "A shell in a terminal"}
_STORED = "SELECT rows FROM tailing_log WHERE path = %s"


@click.command(help=__doc__)
@click.option("--lines", default=100_000, help="The length of the log's history.")
@click.option("--rows", default=10, help="How many new rows to time.")
@click.option("--round-trip-ms", default=0, help="A delay to add between Tailboard and the host.")
def main(lines: int, rows: int, round_trip_ms: int) -> None:
    with workspace() as (children, root), ExitStack() as stack:
        history = workload.write(root, lines)
        mebibytes = history.path.stat().st_size / 2**20
        instance = Instance(children, root).start()
        stack.callback(instance.stop)
        url = embedded_database_url(DataFolder(instance.data))
        database = stack.enter_context(psycopg.connect(url, autocommit=True))
        click.echo("| Transport | Reading the history | New row: median | Slowest |")
        click.echo("| --- | --- | --- | --- |")
        for kind, label in _LABELS.items():
            folder = root / kind
            sshd = (
                Sshd(children, folder) if kind == "sftp" else start_server(children, folder, kind)
            )
            stack.callback(sshd.stop)
            if round_trip_ms:
                proxy = delayed([sshd.port], round_trip_seconds=round_trip_ms / 1000)
                [sshd.port] = stack.enter_context(proxy)
            log = Path(shutil.copy(history.path, folder))
            instance.api.post("/hosts", json={"name": kind, "line": sshd.line}).raise_for_status()
            started = time.monotonic()
            new = {"name": kind, "host": kind, "logs": [str(log)]}
            instance.api.post("/runs", json=new).raise_for_status()
            _wait_for_rows(database, log, lines)
            seconds = time.monotonic() - started
            delays = [_time_new_row(database, log, step) for step in range(lines, lines + rows)]
            instance.api.post(f"/hosts/{kind}/pause").raise_for_status()
            click.echo(
                f"| {label} | {mebibytes / seconds:.1f} MiB/s, "
                f"{history.points / seconds / 1000:,.0f}k points a second | "
                f"{statistics.median(delays):.2f} s | {max(delays):.2f} s |"
            )
    click.echo(f"Target: every row through the terminal is stored within {_TARGET_SECONDS} s.")
    sys.exit(max(delays) > _TARGET_SECONDS)


def _time_new_row(database: psycopg.Connection, log: Path, step: int) -> float:
    # Otherwise each row would be written just after a poll.
    time.sleep(random.Random(step).random())
    started = time.monotonic()
    with log.open("a") as file:
        file.write(f'{{"step": {step}, "{workload.METRICS[0]}": 0.5}}\n')
    _wait_for_rows(database, log, step + 1)
    return time.monotonic() - started


def _wait_for_rows(database: psycopg.Connection, log: Path, rows: int) -> None:
    def is_stored() -> bool:
        return database.execute(_STORED, [str(log)]).fetchone() == (rows,)

    workload.wait_for(is_stored, f"row {rows:,} of {log}", every_seconds=0.02)


if __name__ == "__main__":
    main()
