"""What keeps Tailboard from working now, worded for a banner."""

import shutil

from django.conf import settings
from django.db import Error
from redis import RedisError

from dashboard.models import Installation
from dashboard.system import errors, heartbeats
from runs import crypto

# Postgres needs room for a few 16 MiB log segments at a time.
_FULL_BYTES = 64 * 2**20
_LOW_BYTES = 512 * 2**20

_KEY_ROTATED = "The secret key was rotated: restart this service with the new key."
_RESTART = "If this lasts, restart Tailboard."
# By service, what the user reads while it is not running.
_WHEN_STOPPED = {
    "follow": (
        "The worker that polls hosts (follow) is not running, so no host is read. "
        f"What you see may be out of date. {_RESTART}"
    ),
    "beat": (
        "The scheduler (beat) is not running, so no host is read and no alert is sent. "
        f"What you see may be out of date. {_RESTART}"
    ),
    "default": (
        f"The default worker is not running, so pushes, git checks and emails wait. {_RESTART}"
    ),
    "backfill": (
        "The worker that reads the history of logs (backfill) is not running, so long logs wait "
        f"to be read. {_RESTART}"
    ),
}


def faults() -> list[str]:
    """Everything that stops some of the work. Empty when the instance can work."""
    return [*_database_faults(), *worker_faults(), *disk_faults()]


def problems() -> list[str]:
    """The faults that can be seen without the database, and warnings of faults to come."""
    workers = _workers()
    return [
        *_missing(workers),
        *_capacity_warnings(workers or []),
        *disk_faults(),
        *_disk_warnings(),
    ]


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
    return [text for name, text in _WHEN_STOPPED.items() if name not in running]


def _capacity_warnings(workers: list[heartbeats.Heartbeat]) -> list[str]:
    pollers = [worker for worker in workers if worker.service == "follow"]
    if not pollers or any(worker.busy < worker.capacity for worker in pollers):
        return []
    return [
        "The workers are polling as many hosts as they can, so further hosts are not read. "
        "Start another worker with `tailboard service follow`."
    ]


def _database_faults() -> list[str]:
    try:
        is_rotated = Installation.objects.exclude(fingerprint=crypto.fingerprint()).exists()
    except Error:
        return [errors.POSTGRES_DOWN]
    return [_KEY_ROTATED] if is_rotated else []
