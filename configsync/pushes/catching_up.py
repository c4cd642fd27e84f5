"""What Tailboard knows is up to a poll old. A push closes that gap where it matters."""

import time
from typing import Any

from django.db.models import Q, QuerySet

from configsync.models import Condition, ConfigFile, Watch
from configsync.pushes import queries
from configsync.repos.syncing import sync_repo
from runs.hosts.models import Connection
from runs.models import Run
from runs.remote.files import Contents, Files, Read, Span

_FIRST_READ_SECONDS = 10
_NEXT_POLL_SECONDS = 2


def current_config(run: Run, wanted: str = "") -> ConfigFile:
    """Like `queries.config_of`, for a push just after a commit. Call it in no transaction."""
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch and watch.repo and not run.frozen:
        sync_repo(watch.repo, also=run)
    unread = run.configs.exclude(path="").filter(
        live_condition=Condition.UNREAD,
        run__host__connection__in=[Connection.CONNECTING, Connection.CONNECTED],
    )
    _wait_until_empty(unread, _FIRST_READ_SECONDS)
    return queries.config_of(run, wanted)


def wait_for_rows(run: Run, files: Files) -> None:
    """Let the follower read what the logs hold now.

    A fast trainer's unread rows would otherwise count as trained after the push, and use up
    its grace.
    """
    logs = list(run.logs.filter(closed=False))
    results = files.read_many([Read(log.path, (Span(0, 0),)) for log in logs])
    behind = Q(pk__in=[])
    for log, result in zip(logs, results, strict=True):
        if isinstance(result, Contents):
            behind |= Q(pk=log.pk, size_bytes__lt=result.size)
    _wait_until_empty(run.logs.filter(behind), _NEXT_POLL_SECONDS)


def _wait_until_empty(rows: QuerySet[Any], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while rows.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
