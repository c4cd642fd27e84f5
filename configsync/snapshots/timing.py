"""Dates a config change, as closely as is known, by the clock and by the run's steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from configsync.models import Snapshot, Watch
from runs.hosts.models import Connection
from runs.models import Run
from runs.series.rows import Position, position
from runs.tailing.models import Log
from runs.text import figure

# Longer than the slowest poll of a repo.
_AFTER_GAP = timedelta(seconds=90)
_TWO_POLLS = timedelta(seconds=4)


@dataclass(frozen=True, slots=True)
class LogPoint:
    at: datetime
    position: Position


@dataclass(frozen=True, slots=True)
class ChangeWindow:
    """A change was made by `latest` and, if the exact point is not known, after `earliest`."""

    latest: LogPoint
    earliest: LogPoint | None = None
    # False where the logs were behind, so that the true position is further on.
    placed: bool = True


def live_window(run: Run, earliest: LogPoint | None = None) -> ChangeWindow:
    """The window of a change that was just read from the host."""
    return _window(run, earliest, placed=_logs_are_read(run))


def repo_window(watch: Watch, committed_at: datetime | None) -> ChangeWindow:
    """The window of a change in the repo.

    A commit that was made during a gap in polling may date from anywhere in that gap.
    """
    earliest = None
    if watch.gap_end and committed_at:
        just_back = timezone.now() - watch.gap_end < _AFTER_GAP
        if just_back and committed_at <= watch.gap_end - timedelta(seconds=1):
            earliest = _gap_start(watch)
    run = watch.run
    return _window(run, earliest, placed=run.host.is_current and _logs_are_read(run))


def first_window(run: Run, logs: Sequence[Log]) -> ChangeWindow:
    """The window of what a new run starts with. None of its logs has been read."""
    now = LogPoint(timezone.now(), Position({log.pk: 0 for log in logs}, None))
    return ChangeWindow(now, placed=run.host.is_current and not logs)


def previous_poll_point(run: Run, polled_at: datetime | None) -> LogPoint:
    """The logs' position at the previous poll. Call it before this poll's rows are stored."""
    now, host, watch = timezone.now(), run.host, Watch.objects.filter(run=run)
    point = LogPoint(polled_at or now, position(run))
    if polled_at and (not host.is_current or polled_at < (host.watched_since or now)):
        # The gap is stored, since a task reads the repo and this watcher may not last two polls.
        watch.update(gap_start=point.at, gap_end=now, gap_position=point.position.to_json())
    elif just_back := watch.filter(gap_end__gt=now - _TWO_POLLS).first():
        return _gap_start(just_back)
    return point


def _gap_start(watch: Watch) -> LogPoint:
    assert watch.gap_start is not None
    return LogPoint(watch.gap_start, Position.from_json(watch.gap_position))


def fill_in_all_positions() -> None:
    """Fill in the positions of every run's snapshots that were taken while its logs were behind."""
    waiting = Run.objects.filter(
        configs__snapshots__placed=False, host__connection=Connection.CONNECTED
    )
    unread = Log.objects.filter(run=OuterRef("pk"), caught_up=False, error="", closed=False)
    for run in waiting.exclude(Exists(unread)).select_related("host").distinct():
        if run.host.is_current:
            fill_in_positions(run)


@transaction.atomic
def fill_in_positions(run: Run) -> None:
    """Once the logs have caught up, give their position to the snapshots taken meanwhile."""
    Watch.objects.select_for_update().filter(run=run).first()
    waiting = Snapshot.objects.filter(config__run=run, placed=False)
    if waiting.exists() and _logs_are_read(run):
        now = position(run)
        waiting.update(placed=True, position=now.to_json(), step=now.step)


def _window(run: Run, earliest: LogPoint | None, *, placed: bool) -> ChangeWindow:
    now = LogPoint(timezone.now(), position(run))
    return ChangeWindow(now, earliest or (None if placed else now), placed)


def _logs_are_read(run: Run) -> bool:
    return all(log.caught_up or log.error or log.closed for log in run.logs.all())


def is_vague(snapshot: Snapshot) -> bool:
    """Whether the change is known only to lie between two different steps."""
    return snapshot.earliest_at is not None and snapshot.earliest_step != snapshot.step


def when(snapshot: Snapshot) -> str:
    """Words such as "at step 40" or "between steps 12 and 40"."""
    if not snapshot.placed:
        return "while the log was being read"
    if snapshot.step is None:
        return "before the log's first row"
    if not is_vague(snapshot):
        return f"at step {figure(snapshot.step)}"
    if snapshot.earliest_step is None:
        return f"by step {figure(snapshot.step)}"
    return f"between steps {figure(snapshot.earliest_step)} and {figure(snapshot.step)}"
