"""Detects Tailboard's own downtime. Alerts then wait until it has caught up, and go together."""

from datetime import datetime, timedelta

from django.utils import timezone

from runs.alerts.models import Setup
from runs.models import Run

_RECORD_EVERY = timedelta(seconds=30)
_AWAY_AFTER = timedelta(minutes=2)
# This is long enough to poll a host, take a snapshot of a config and work out its drift.
_LEAST_WAIT = timedelta(seconds=15)
_NETWORK_WAIT = timedelta(seconds=60)
_LONGEST_WAIT = timedelta(seconds=75)


def record_awake() -> Setup:
    setup, now = Setup.load(), timezone.now()
    if setup.awake_at and timedelta() <= now - setup.awake_at < _RECORD_EVERY:
        return setup
    if setup.awake_at and now - setup.awake_at > _AWAY_AFTER:
        Setup.change(awake_at=now, away_from=setup.away_from or setup.awake_at, away_until=now)
    else:
        Setup.change(awake_at=now)
    return Setup.load()


def network_due_at(setup: Setup) -> datetime | None:
    return setup.away_until + _NETWORK_WAIT if setup.away_until else None


def is_catching_up(setup: Setup) -> bool:
    if setup.away_from is None or setup.away_until is None:
        return False
    awake_for = timezone.now() - setup.away_until
    runs = Run.objects.unfrozen().prefetch_related("host", "logs")
    behind = any(_is_behind(run) for run in runs if not run.host.is_paused)
    return awake_for < (_LONGEST_WAIT if behind else _LEAST_WAIT)


def record_summary_sent(setup: Setup) -> None:
    if setup.away_from:
        Setup.objects.filter(away_until=setup.away_until).update(away_from=None)


def _is_behind(run: Run) -> bool:
    if not run.host.is_current or any(log.progress is not None for log in run.logs.all()):
        return True
    return timezone.now() - run.host.connection_since < _LEAST_WAIT
