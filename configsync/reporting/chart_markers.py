"""The pushes, config edits and intervals of drift that are marked on a run's charts."""

from dataclasses import dataclass
from typing import Literal

from django.urls import reverse

from configsync.models import Condition, Drift, SideName, Snapshot
from configsync.pushes.models import Push
from configsync.pushes.states import LANDED
from configsync.reporting.explain import brief
from configsync.snapshots import history
from configsync.snapshots.sides import rules_of
from configsync.snapshots.timing import is_vague
from runs.models import Run
from runs.series.rows import Position
from runs.text import figure

_MAX_MARKERS = 200
_LATEST_EDITS = 100
_NAMED_KEYS = 6


@dataclass(frozen=True, slots=True)
class Marker:
    id: str
    kind: Literal["push", "edit"]
    title: str
    url: str
    # Such as "max_turns 70 → 30", with secrets masked.
    changes: list[str]
    position: Position


@dataclass(frozen=True, slots=True)
class DriftSpan:
    keys: list[str]
    start: Position
    # None while the drift lasts.
    end: Position | None
    # True if the drift may have begun before `start`.
    at_least: bool


def markers(run: Run) -> list[Marker]:
    """The latest changes of the live config, oldest first. A push is not also listed as an edit."""
    return [marker for marker, _ in markers_with_snapshots(run)]


def markers_with_snapshots(run: Run) -> list[tuple[Marker, Snapshot]]:
    landed = run.pushes.filter(state__in=LANDED).select_related("snapshot").order_by("id")
    pushes = list(landed.defer("lines", "snapshot__sealed"))
    written = {push.snapshot_id for push in pushes}
    edits = [entry for entry in _edits(run) if entry.snapshot.pk not in written]
    found = [(_of_edit(run, entry), entry.snapshot) for entry in edits]
    found += [(_of_push(push, push.snapshot), push.snapshot) for push in pushes if push.snapshot]
    return sorted(found, key=lambda pair: sum(pair[0].position.rows.values()))[-_MAX_MARKERS:]


def drift_spans(run: Run) -> list[DriftSpan]:
    """Keys that began and ended together share a span."""
    drifts = Drift.objects.filter(config__run=run, config__retired_at=None, opened__placed=True)
    drifts = drifts.select_related("opened", "closed").defer("opened__sealed", "closed__sealed")
    spans: dict[tuple[int, int | None], DriftSpan] = {}
    for drift in drifts:
        start = Position.from_json(drift.opened.position)
        end = Position.from_json(drift.closed.position) if drift.closed else None
        span = DriftSpan([], start, end, drift.at_least or is_vague(drift.opened))
        spans.setdefault((drift.opened_id, drift.closed_id), span).keys.append(drift.key)
    return list(spans.values())


def _edits(run: Run) -> list[history.Entry]:
    changed = history.snapshots_of(run).filter(
        config__retired_at=None, side=SideName.LIVE, condition=Condition.VALID, placed=True
    )
    snapshots = list(changed.exclude(changed_keys=[])[:_LATEST_EDITS])[::-1]
    entries = history.entries(snapshots, rules_of(run)) if snapshots else []
    return [entry for entry in entries if entry.changes]


def _of_edit(run: Run, entry: history.Entry) -> Marker:
    lines = [change_line(c.key, c.repo, c.live) for c in entry.changes[:_NAMED_KEYS]]
    if (more := len(entry.changes) - _NAMED_KEYS) > 0:
        lines.append(f"and {more:,} more")
    url, at = reverse("run_history", args=[run.name]), Position.from_json(entry.snapshot.position)
    return Marker(f"edit-{entry.snapshot.pk}", "edit", f"Edit {entry.when}", url, lines, at)


def _of_push(push: Push, snapshot: Snapshot) -> Marker:
    title = "Push" if snapshot.step is None else f"Push at step {figure(snapshot.step)}"
    lines = [change_line(c["key"], c["old"], c["new"]) for c in push.changes]
    at = Position.from_json(snapshot.position)
    return Marker(f"push-{push.pk}", "push", title, push.get_absolute_url(), lines, at)


def change_line(key: str, old: str | None, new: str | None) -> str:
    return f"{key} {brief(old, new)} → {brief(new, old)}"
