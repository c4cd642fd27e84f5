"""The services' log: plain lines on standard error, and the last errors for the system page."""

import contextlib
import errno
import logging
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import kombu.exceptions
import orjson
import psycopg
import redis

from dashboard.system import broker

DISK_FULL = "The disk is full, so nothing new can be stored. Free some space."
POSTGRES_DOWN = "Postgres does not answer, so nothing is read, stored or sent."
REDIS_DOWN = "Redis does not answer, so no new work is started."

_KEY = "tailboard:errors"
_KEPT = 50
_REPEAT_SECONDS = 60
# These report an outage at every retry, as text.
_RETRYING_LOGGERS = {"psycopg.pool": POSTGRES_DOWN, "kombu.connection": REDIS_DOWN}


@dataclass(frozen=True, slots=True)
class LoggedError:
    at: datetime
    service: str
    message: str


def outage_behind(error: BaseException | None) -> str | None:
    """Name the outage that caused `error`, if one did."""
    seen = set()
    # A chain of causes can loop.
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, psycopg.errors.DiskFull) or (
            isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        ):
            return DISK_FULL
        # A failure to connect has no SQLSTATE; 08 and 57P are lost connections and shutdowns.
        if isinstance(error, psycopg.OperationalError):
            return POSTGRES_DOWN if (error.sqlstate or "08").startswith(("08", "57P")) else None
        if isinstance(
            error, redis.ConnectionError | redis.TimeoutError | kombu.exceptions.OperationalError
        ):
            return REDIS_DOWN
        error = error.__cause__ or error.__context__
    return None


class ServiceLog(logging.StreamHandler):
    """An outage fails every task in turn. It gets one line a minute, and no tracebacks."""

    def __init__(self, service: str) -> None:
        super().__init__(sys.stderr)
        self.setFormatter(logging.Formatter(f"%(asctime)s {service}: %(message)s", "%F %T"))
        self._service = service
        self._logged_at: dict[str, float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        # Django logs every 503, but its cause has already been logged.
        if getattr(record, "status_code", None) == 503:
            return
        error = record.exc_info[1] if record.exc_info else sys.exception()
        if outage := outage_behind(error) or _RETRYING_LOGGERS.get(record.name):
            if time.monotonic() < self._logged_at.get(outage, -_REPEAT_SECONDS) + _REPEAT_SECONDS:
                return
            self._logged_at[outage] = time.monotonic()
            record = logging.makeLogRecord({"msg": outage, "levelno": logging.ERROR})
        super().emit(record)
        if record.levelno >= logging.ERROR and outage != REDIS_DOWN:
            self._keep(record)

    def _keep(self, record: logging.LogRecord) -> None:
        message = record.getMessage().partition("\n")[0][:500].encode(errors="replace").decode()
        if record.exc_info and (kind := record.exc_info[0]) and kind.__name__ not in message:
            message += f" ({kind.__name__})"
        entry = orjson.dumps([record.created, self._service, message])
        with contextlib.suppress(redis.RedisError):
            broker.client().lpush(_KEY, entry)
            broker.client().ltrim(_KEY, 0, _KEPT - 1)


def log_as(service: str) -> None:
    # A full disk under a redirected standard error must not make more noise.
    logging.raiseExceptions = False
    logging.basicConfig(level=logging.WARNING, handlers=[ServiceLog(service)], force=True)
    # A refused request is not worth logging, and its path can hold a sign-in link.
    logging.getLogger("django").setLevel(logging.ERROR)


def latest() -> list[LoggedError]:
    """Newest first. Raises `RedisError` where Redis does not answer."""
    entries: Any = broker.client().lrange(_KEY, 0, -1)
    return [
        LoggedError(datetime.fromtimestamp(at, UTC), service, message)
        for at, service, message in map(orjson.loads, entries)
    ]
