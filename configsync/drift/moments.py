"""When a change happened, as far as is known: by the clock, and by the logs."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from configsync.models import Snapshot, Watch
from runs.hosts.models import Connection
from runs.models import Run
from runs.series.rows import Position, position

# Longer than the slowest poll of a repo.
_AFTER_GAP = timedelta(seconds=90)
_TWO_POLLS = timedelta(seconds=4)


@dataclass(frozen=True, slots=True)
class Mark:
    at: datetime
    position: Position


@dataclass(frozen=True, slots=True)
class Moment:
    latest: Mark
    earliest: Mark | None = None
    # False where the logs were behind, so that the true position is further on.
    placed: bool = True


def live_moment(run: Run, earliest: Mark | None = None) -> Moment:
    """For a change that was just read from the host."""
    return _moment(run, earliest, placed=_logs_are_read(run))


def repo_moment(watch: Watch, committed_at: datetime | None) -> Moment:
    """A commit that is seen just after a gap, and was made before its end, fell within it."""
    earliest = None
    if watch.gap_end and committed_at:
        just_back = timezone.now() - watch.gap_end < _AFTER_GAP
        if just_back and committed_at <= watch.gap_end - timedelta(seconds=1):
            earliest = _gap_start(watch)
    run = watch.run
    return _moment(run, earliest, placed=run.host.is_current and _logs_are_read(run))


def last_look(run: Run, looked_at: datetime | None) -> Mark:
    """Call it before a poll's rows are taken: where the logs stood at the poll before."""
    now, host, watch = timezone.now(), run.host, Watch.objects.filter(run=run)
    mark = Mark(looked_at or now, position(run))
    if looked_at and (not host.is_current or looked_at < (host.watched_since or now)):
        # Stored, since the repo is read elsewhere, and this watcher may not last two polls.
        watch.update(gap_start=mark.at, gap_end=now, gap_position=mark.position.to_json())
    elif just_back := watch.filter(gap_end__gt=now - _TWO_POLLS).first():
        return _gap_start(just_back)
    return mark


def _gap_start(watch: Watch) -> Mark:
    assert watch.gap_start is not None
    return Mark(watch.gap_start, Position.from_json(watch.gap_position))


def place_waiting() -> None:
    waiting = Run.objects.filter(
        configs__snapshots__placed=False, host__connection=Connection.CONNECTED
    )
    for run in waiting.select_related("host").distinct():
        if run.host.is_current:
            place(run)


@transaction.atomic
def place(run: Run) -> None:
    """Once the logs have caught up, give their position to the snapshots taken meanwhile."""
    Watch.objects.select_for_update().filter(run=run).first()
    waiting = Snapshot.objects.filter(config__run=run, placed=False)
    if waiting.exists() and _logs_are_read(run):
        now = position(run)
        waiting.update(placed=True, position=now.to_json(), step=now.step)


def _moment(run: Run, earliest: Mark | None, *, placed: bool) -> Moment:
    now = Mark(timezone.now(), position(run))
    return Moment(now, earliest or (None if placed else now), placed)


def _logs_are_read(run: Run) -> bool:
    return all(log.caught_up or log.error or log.closed for log in run.logs.all())
