"""How long a follower waits: between polls, for a quiet run, and after a failure."""

import random

from runs.remote.faults import Cause

IDLE_AFTER_SECONDS = 300
_IDLE_INTERVAL_SECONDS = 3
_FINISHED_AFTER_SECONDS = 20
_FINISHED_INTERVAL_SECONDS = 15
_REST_PER_CPU_SECOND = 25
_SIGN_IN_CAUSES = (Cause.REFUSED_KEY, Cause.LOCKED_KEY, Cause.DECLINED_KEY, Cause.SECOND_FACTOR)


def least_interval_seconds(quiet_seconds: float, *, finished: bool) -> float:
    """For a run whose files last changed `quiet_seconds` ago."""
    if finished and quiet_seconds > _FINISHED_AFTER_SECONDS:
        return _FINISHED_INTERVAL_SECONDS
    return _IDLE_INTERVAL_SECONDS if quiet_seconds > IDLE_AFTER_SECONDS else 0


def rest_seconds(interval_seconds: float, busy_seconds: float) -> float:
    """The wait until the next poll. It is never zero, so that the host's watchers get a turn."""
    return max(interval_seconds - busy_seconds, 0.1)


def affordable_seconds(cpu_seconds: float, hosts: int) -> float:
    """The rest after a check, so that the same check on all of a worker's hosts takes 4% of a core.

    Cheap checks stay frequent however many hosts there are, and costly ones leave time for polls.
    """
    return cpu_seconds * hosts * _REST_PER_CPU_SECOND


def backoff_seconds(failures: int, cause: Cause | None) -> float:
    """Quick while the host may be restarting, and slow where a site would ban repeated tries."""
    if cause in _SIGN_IN_CAUSES:
        seconds = min(5 * 3 ** min(failures - 1, 4), 300)
    else:
        seconds = min(0.25 * 2**failures, 5) if failures < 60 else 30
    # Add jitter, since sshd drops connections that come many at once.
    return seconds * random.uniform(0.75, 1.25)
