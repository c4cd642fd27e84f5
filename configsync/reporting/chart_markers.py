"""The pushes, config edits and intervals of drift that are marked on a run's charts."""

from dataclasses import dataclass
from typing import Literal

from django.db.models import Q, QuerySet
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
_LATEST_EDITS = _LATEST_DRIFT_ENDS = 100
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
    landed = run.pushes.filter(state__in=LANDED).exclude(snapshot=None)
    latest = landed.select_related("snapshot").defer("lines", "snapshot__sealed").order_by("-id")
    edits = _edits(run).exclude(pk__in=landed.values("snapshot"))
    found = _of_edits(run, list(edits[:_LATEST_EDITS])[::-1])
    pushes = list(latest[:_MAX_MARKERS])[::-1]
    found += [(_of_push(push, push.snapshot), push.snapshot) for push in pushes if push.snapshot]
    return sorted(found, key=lambda pair: sum(pair[0].position.rows.values()))[-_MAX_MARKERS:]


def drift_spans(run: Run) -> list[DriftSpan]:
    """Those that last, and the latest that ended. Keys that began and ended together share one."""
    drifts = Drift.objects.filter(config__run=run, config__retired_at=None, opened__placed=True)
    ends = drifts.exclude(closed=None).order_by("-closed_id").values("closed").distinct()
    drifts = drifts.filter(Q(closed=None) | Q(closed__in=ends[:_LATEST_DRIFT_ENDS]))
    drifts = drifts.select_related("opened", "closed").defer(
        *(f"{end}__{field}" for end in ("opened", "closed") for field in ("sealed", "changed_keys"))
    )
    spans: dict[tuple[int, int | None], DriftSpan] = {}
    for drift in drifts:
        start = Position.from_json(drift.opened.position)
        end = Position.from_json(drift.closed.position) if drift.closed else None
        span = DriftSpan([], start, end, drift.at_least or is_vague(drift.opened))
        spans.setdefault((drift.opened_id, drift.closed_id), span).keys.append(drift.key)
    return list(spans.values())


def _edits(run: Run) -> QuerySet[Snapshot]:
    changed = history.snapshots_of(run).filter(
        config__retired_at=None, side=SideName.LIVE, condition=Condition.VALID, placed=True
    )
    return changed.exclude(changed_keys=[])


def _of_edits(run: Run, snapshots: list[Snapshot]) -> list[tuple[Marker, Snapshot]]:
    entries = history.entries(snapshots, rules_of(run)) if snapshots else []
    url = reverse("run_history", args=[run.name])
    return [(_of_edit(entry, url), entry.snapshot) for entry in entries if entry.changes]


def _of_edit(entry: history.Entry, url: str) -> Marker:
    lines = [change_line(c.key, c.repo, c.live) for c in entry.changes[:_NAMED_KEYS]]
    if (more := len(entry.changes) - _NAMED_KEYS) > 0:
        lines.append(f"and {more:,} more")
    at = Position.from_json(entry.snapshot.position)
    return Marker(f"edit-{entry.snapshot.pk}", "edit", f"Edit {entry.when}", url, lines, at)


def _of_push(push: Push, snapshot: Snapshot) -> Marker:
    title = "Push" if snapshot.step is None else f"Push at step {figure(snapshot.step)}"
    lines = [change_line(c["key"], c["old"], c["new"]) for c in push.changes]
    at = Position.from_json(snapshot.position)
    return Marker(f"push-{push.pk}", "push", title, push.get_absolute_url(), lines, at)


def change_line(key: str, old: str | None, new: str | None) -> str:
    return f"{key} {brief(old, new)} → {brief(new, old)}"
