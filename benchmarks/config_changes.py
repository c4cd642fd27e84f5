"""Whether a run's pages grow with its config changes: python -m benchmarks.config_changes

Requests pass through all of Django in this process, to a real Postgres.
"""

import os
import time
from pathlib import Path
from typing import Any

import click

from benchmarks.workspace import workspace
from dashboard.local.bootstrap import database

_TRIES = 15
_PUSH_EVERY = 10
_PAGES = ["", "header/", "drift/", "drift/panel/", "history/", "pushes/", "journal/"]
_ROUTES = ["", "/annotations", "/snapshots", "/pushes", "/journal"]


def _change(scene: Any, numbers: range) -> None:
    """Edits on the host. After every ninth, an incident opens, and a push undoes the edits."""
    from configsync import pipeline, tasks
    from configsync.pushes import approvals
    from configsync.pushes.proposals import Intent
    from tests.support.scenes import CONFIG

    config = scene.config
    for number in numbers:
        if number % _PUSH_EVERY:
            scene.live.write_text(CONFIG.replace("70", str(100 + number)))
            pipeline.live_config_written(config, scene.live.read_bytes())
        else:
            scene.train(5)
            tasks.check_configs()
            tasks.write_push(approvals.request(config, Intent(), actor=scene.admin).pk)
            tasks.check_configs()


def _cost(client: Any, path: str) -> str:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    client.get(path)
    with CaptureQueriesContext(connection) as queries:
        reply = client.get(path)
    assert reply.status_code == 200, reply.text
    count, seconds = len(queries), []
    for _ in range(_TRIES):
        started = time.process_time()
        client.get(path)
        seconds.append(time.process_time() - started)
    return f"{min(seconds) * 1000:.0f} ms, {len(reply.content) / 1000:.0f} kB, {count} queries"


def _measure(folder: Path, counts: list[int]) -> None:
    from celery import current_app
    from django.test import Client

    from tests.support.scenes import Scene

    # There is no broker, and this process does the workers' part.
    current_app.send_task = lambda *arguments, **options: None
    scene = Scene(folder)
    scene.start()
    client = Client(headers={"Host": "localhost"})
    client.force_login(scene.admin)
    paths = [f"/runs/run/{page}" for page in _PAGES]
    paths += [f"/api/v1/runs/run{route}" for route in _ROUTES]
    columns = []
    for done, count in zip([0, *counts], counts, strict=False):
        _change(scene, range(done, count) if done else range(1, count))
        columns.append([_cost(client, path) for path in paths])
    print("| Path |", *(f"{count:,} changes |" for count in counts))
    for path, *costs in zip(paths, *columns, strict=True):
        print(f"| `{path}` |", *(f"{cost} |" for cost in costs))


@click.command(help=__doc__)
@click.option("--changes", multiple=True, type=int, default=[100, 1000], show_default=True)
def main(changes: list[int]) -> None:
    with workspace() as (_, folder):
        os.environ["TAILBOARD_DATA"] = str(folder / "data")
        with database():
            _measure(folder, sorted(changes))


if __name__ == "__main__":
    main()
