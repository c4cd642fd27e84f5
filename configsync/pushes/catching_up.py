"""A push often follows a commit, or `watch`, by less than one poll."""

import time

from configsync.models import Condition, ConfigFile, Watch
from configsync.pushes import queries
from configsync.repos.syncing import sync_repo
from runs.hosts.models import Connection
from runs.models import Run

_FIRST_READ_SECONDS = 10


def current_config(run: Run, wanted: str = "") -> ConfigFile:
    """Like `queries.config_of`, once the repo has been read again. Call it in no transaction."""
    watch = Watch.objects.filter(run=run).select_related("repo").first()
    if watch and watch.repo and not run.frozen:
        sync_repo(watch.repo, also=run)
    unread = run.configs.exclude(path="").filter(
        live_condition=Condition.UNREAD,
        run__host__connection__in=[Connection.CONNECTING, Connection.CONNECTED],
    )
    deadline = time.monotonic() + _FIRST_READ_SECONDS
    while unread.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    return queries.config_of(run, wanted)
