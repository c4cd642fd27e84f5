"""What the charts show of a run's configs."""

from dataclasses import dataclass
from datetime import datetime

from configsync import history
from configsync.drift.stories import brief, is_vague
from configsync.models import Condition, Drift, Place
from configsync.sides import rules_of
from runs.models import Run
from runs.series.rows import Position

_LATEST_MARKERS = 100
_NAMED_KEYS = 6


@dataclass(frozen=True, slots=True)
class Marker:
    """A change to a live file."""

    snapshot_id: int
    position: Position
    # Set where the change is known only to lie between this and `position`.
    earliest: Position | None
    at: datetime
    # Such as "between steps 12 and 40".
    when: str
    keys: list[str]
    # Such as "max_turns 70 → 30", with secrets masked.
    lines: list[str]


@dataclass(frozen=True, slots=True)
class DriftSpan:
    keys: list[str]
    start: Position
    # None while it lasts.
    end: Position | None
    # It may have begun before `start`.
    at_least: bool


def markers(run: Run) -> list[Marker]:
    """Oldest first."""
    changed = history.snapshots_of(run).filter(
        side=Place.LIVE, condition=Condition.VALID, placed=True
    )
    snapshots = list(changed.exclude(changed_keys=[])[:_LATEST_MARKERS])[::-1]
    entries = history.entries(snapshots, rules_of(run)) if snapshots else []
    return [_marker(entry) for entry in entries if entry.changes]


def drift_spans(run: Run) -> list[DriftSpan]:
    """Keys that began and ended together share a span."""
    drifts = Drift.objects.filter(config__run=run, opened__placed=True)
    drifts = drifts.select_related("opened", "closed").defer("opened__sealed", "closed__sealed")
    spans: dict[tuple[int, int | None], DriftSpan] = {}
    for drift in drifts:
        start = Position.from_json(drift.opened.position)
        end = Position.from_json(drift.closed.position) if drift.closed else None
        span = DriftSpan([], start, end, drift.at_least or is_vague(drift.opened))
        spans.setdefault((drift.opened_id, drift.closed_id), span).keys.append(drift.key)
    return list(spans.values())


def _marker(entry: history.Entry) -> Marker:
    snapshot = entry.snapshot
    lines = [change_line(c.key, c.repo, c.live) for c in entry.changes[:_NAMED_KEYS]]
    if (more := len(entry.changes) - _NAMED_KEYS) > 0:
        lines.append(f"and {more:,} more")
    return Marker(
        snapshot.pk,
        Position.from_json(snapshot.position),
        Position.from_json(snapshot.earliest_position) if is_vague(snapshot) else None,
        snapshot.taken_at,
        entry.when,
        [change.key for change in entry.changes],
        lines,
    )


def change_line(key: str, old: str | None, new: str | None) -> str:
    return f"{key} {brief(old)} → {brief(new)}"
