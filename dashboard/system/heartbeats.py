"""Which workers are alive. Each reports from its main loop, so a stuck one stops reporting."""

import contextlib
import os
import socket
from dataclasses import asdict, dataclass
from typing import Any

import orjson
import psutil
from redis import RedisError

from dashboard.system import broker

QUEUES = ("follow", "backfill", "default")
SERVICES = (*QUEUES, "beat")
EVERY_SECONDS = 5
_PUNCTUAL_SECONDS = 8
_SILENT_SECONDS = 20
_KEY = "tailboard:heartbeats"


@dataclass(frozen=True, slots=True)
class Heartbeat:
    service: str
    machine: str
    pid: int
    busy: int
    capacity: int
    memory_bytes: int
    # By Redis's clock, which workers on several machines share.
    seen_at: float


def report(service: str, *, busy: int = 0, capacity: int = 0) -> None:
    memory_bytes = psutil.Process().memory_info().rss
    with contextlib.suppress(RedisError):
        beat = Heartbeat(
            service, socket.gethostname(), os.getpid(), busy, capacity, memory_bytes, _now()
        )
        broker.client().hset(_KEY, _field(os.getpid()), orjson.dumps(asdict(beat)).decode())


def withdraw(pid: int) -> None:
    """Remove the heartbeat of a process on this machine that has ended, without waiting."""
    with contextlib.suppress(RedisError):
        broker.client().hdel(_KEY, _field(pid))


def alive() -> list[Heartbeat]:
    """Raises `RedisError` where Redis does not answer."""
    stored: Any = broker.client().hgetall(_KEY)
    beats = {field: Heartbeat(**orjson.loads(value)) for field, value in stored.items()}
    oldest = _now() - _SILENT_SECONDS
    if silent := [field for field, beat in beats.items() if beat.seen_at < oldest]:
        broker.client().hdel(_KEY, *silent)
    living = [beat for beat in beats.values() if beat.seen_at >= oldest]
    return sorted(living, key=lambda beat: (SERVICES.index(beat.service), beat.machine, beat.pid))


def punctual(service: str) -> int:
    """How many of the service's workers have made their latest report. 0 without Redis."""
    try:
        oldest = _now() - _PUNCTUAL_SECONDS
        return sum(beat.service == service and beat.seen_at >= oldest for beat in alive())
    except RedisError:
        return 0


def _field(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def _now() -> float:
    clock: Any = broker.client().time()
    return float(clock[0] + clock[1] / 1e6)
