"""What keeps the instance from working now, in words for a banner."""

import shutil

from django.conf import settings
from django.db import Error, connection
from redis import RedisError

from dashboard.system import errors, heartbeats

# Postgres needs room for a few 16 MiB log segments at a time.
_FULL_BYTES = 64 * 2**20
_LOW_BYTES = 512 * 2**20

_WATCHER_DOWN = (
    "The watcher is not running, so no host is read and no alert is sent. "
    "What you see may be out of date."
)
_WITHOUT = {
    "follow": _WATCHER_DOWN,
    "beat": _WATCHER_DOWN,
    "default": "The default worker is not running, so pushes, git checks and emails wait.",
    "backfill": "The backfill worker is not running, so long logs wait to be read.",
}


def faults() -> list[str]:
    """Everything that stops some of the work. Empty when the instance can work."""
    return [*_database_faults(), *worker_faults(), *disk_faults()]


def problems() -> list[str]:
    """The faults that can be seen without the database, and what is close to being one."""
    workers = _workers()
    return [*_missing(workers), *_crowding(workers or []), *disk_faults(), *_disk_warnings()]


def worker_faults() -> list[str]:
    return _missing(_workers())


def free_bytes() -> int | None:
    try:
        return shutil.disk_usage(settings.DATA_DIR).free
    except OSError:
        return None


def disk_faults() -> list[str]:
    free = free_bytes()
    return [errors.DISK_FULL] if free is not None and free < _FULL_BYTES else []


def _disk_warnings() -> list[str]:
    free = free_bytes()
    if free is None or not _FULL_BYTES <= free < _LOW_BYTES:
        return []
    return [f"The disk of Tailboard's data folder has only {free // 2**20} MiB left."]


def _workers() -> list[heartbeats.Heartbeat] | None:
    try:
        return heartbeats.alive()
    except RedisError:
        return None


def _missing(workers: list[heartbeats.Heartbeat] | None) -> list[str]:
    if workers is None:
        return [f"{errors.REDIS_DOWN} What you see may be out of date."]
    running = {worker.service for worker in workers}
    return list(dict.fromkeys(text for name, text in _WITHOUT.items() if name not in running))


def _crowding(workers: list[heartbeats.Heartbeat]) -> list[str]:
    followers = [worker for worker in workers if worker.service == "follow"]
    if not followers or any(worker.busy < worker.capacity for worker in followers):
        return []
    return ["Every follower thread is taken, so further hosts are not read. Add a follow worker."]


def _database_faults() -> list[str]:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return [errors.POSTGRES_DOWN]
    return []
