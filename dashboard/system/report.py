"""The state of the instance itself, for the system page and the API."""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import F, QuerySet
from django.utils import timezone
from redis import RedisError

from dashboard.system import broker, errors, health, heartbeats
from runs.hosts import leases
from runs.hosts.models import Connection, Host
from runs.tailing.models import Log

_LISTED = 10


@dataclass(frozen=True, slots=True)
class Queue:
    name: str
    waiting: int
    busy: int
    capacity: int


@dataclass(frozen=True, slots=True)
class HostLag:
    name: str
    polled_at: datetime
    # How much older its last poll is than its interval.
    late_seconds: float
    follower: str


@dataclass(frozen=True, slots=True)
class LogLag:
    run: str
    path: str
    behind_bytes: int


@dataclass(frozen=True, slots=True)
class Report:
    version: str
    postgres_version: str
    database_bytes: int
    free_bytes: int | None
    pings: bool
    problems: list[str]
    workers: list[heartbeats.Heartbeat]
    queues: list[Queue]
    unfollowed_hosts: list[str]
    slowest_hosts: list[HostLag]
    logs_behind: list[LogLag]
    errors: list[errors.LoggedError]


def report(*, with_errors: bool) -> Report:
    """Errors can quote anything, so they are for admins."""
    try:
        workers = heartbeats.alive()
        queues = [_queue(name, workers) for name in heartbeats.QUEUES]
        latest = errors.latest() if with_errors else []
    except RedisError:
        workers, queues, latest = [], [], []
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT current_setting('server_version'), pg_database_size(current_database())"
        )
        postgres_version, database_bytes = cursor.fetchone()
    return Report(
        version=version("tailboard"),
        postgres_version=postgres_version.split()[0],
        database_bytes=database_bytes,
        free_bytes=health.free_bytes(),
        pings=bool(settings.PING_URL),
        problems=health.problems(),
        workers=workers,
        queues=queues,
        unfollowed_hosts=sorted(host.name for host in leases.unfollowed()),
        slowest_hosts=_slowest_hosts(),
        logs_behind=_furthest_logs(),
        errors=latest,
    )


def _queue(name: str, workers: list[heartbeats.Heartbeat]) -> Queue:
    own = [worker for worker in workers if worker.service == name]
    waiting: Any = broker.client().llen(name)
    return Queue(name, waiting, sum(one.busy for one in own), sum(one.capacity for one in own))


def _slowest_hosts() -> list[HostLag]:
    now = timezone.now()
    followed = Host.objects.filter(connection=Connection.CONNECTED, runs__archived=False).distinct()
    lags = [
        HostLag(host.name, host.polled_at, late_seconds(host, now), host.follower)
        for host in followed
        if host.polled_at
    ]
    return sorted(lags, key=lambda lag: -lag.late_seconds)[:_LISTED]


def late_seconds(host: Host, now: datetime) -> float:
    return max((now - (host.polled_at or now)).total_seconds() - host.interval_seconds, 0)


def logs_behind() -> QuerySet[Any]:
    """The logs that have bytes still to read, with their number as `behind`."""
    return (
        Log.objects.filter(caught_up=False, closed=False, error="", run__archived=False)
        .annotate(behind=F("size_bytes") - F("read_bytes"))
        .filter(behind__gt=0)
    )


def _furthest_logs() -> list[LogLag]:
    behind = logs_behind().order_by("-behind")
    return [LogLag(*row) for row in behind.values_list("run__name", "path", "behind")[:_LISTED]]
