"""How long a follower waits: between the polls of a quiet run, and after a failure."""

import random

from runs.remote.faults import Cause

IDLE_AFTER_SECONDS = 300
_IDLE_INTERVAL_SECONDS = 3
_FINISHED_AFTER_SECONDS = 20
_FINISHED_INTERVAL_SECONDS = 15
_SIGN_IN_CAUSES = (Cause.REFUSED_KEY, Cause.LOCKED_KEY, Cause.SECOND_FACTOR)


def least_interval_seconds(quiet_seconds: float, *, finished: bool) -> float:
    """For a run whose files last changed `quiet_seconds` ago."""
    if finished and quiet_seconds > _FINISHED_AFTER_SECONDS:
        return _FINISHED_INTERVAL_SECONDS
    return _IDLE_INTERVAL_SECONDS if quiet_seconds > IDLE_AFTER_SECONDS else 0


def backoff_seconds(failures: int, cause: Cause | None) -> float:
    """Quick while the host may be restarting, and slow where a site would ban repeated tries."""
    if cause in _SIGN_IN_CAUSES:
        seconds = min(5 * 3 ** min(failures - 1, 4), 300)
    else:
        seconds = min(0.25 * 2**failures, 5) if failures < 60 else 30
    # Spread out, since sshd drops connections that come many at once.
    return seconds * random.uniform(0.75, 1.25)
