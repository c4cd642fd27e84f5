"""The config on a run's charts: its changes, the steps that drifted, and its rules."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from django.urls import reverse

from configsync import annotations as config_annotations
from configsync.evidence import effects
from configsync.pushes import queries as pushes
from runs.errors import NotFound
from runs.models import Run
from runs.series import charts
from runs.series.rows import Position
from runs.text import figure

_MOST_MARKERS = 200


@dataclass(frozen=True, slots=True)
class Marker:
    id: str
    kind: Literal["push", "edit"]
    title: str
    url: str
    changes: list[str]
    position: Position


def markers(run: Run) -> list[Marker]:
    """The latest changes of the live config, oldest first. A push stands for its own snapshot."""
    pushed = pushes.markers(run)
    explained = {push.snapshot_id for push in pushed}
    history = reverse("run_history", args=[run.name])
    found = [
        Marker(f"edit-{e.snapshot_id}", "edit", f"Edit {e.when}", history, e.lines, e.position)
        for e in config_annotations.markers(run)
        if e.snapshot_id not in explained
    ]
    for push in pushed:
        title = "Push" if push.step is None else f"Push at step {figure(push.step)}"
        lines = [config_annotations.change_line(c["key"], c["old"], c["new"]) for c in push.changes]
        found.append(Marker(f"push-{push.push_id}", "push", title, push.url, lines, push.position))
    return sorted(found, key=lambda marker: sum(marker.position.rows.values()))[-_MOST_MARKERS:]


def marker_named(run: Run, marker_id: str) -> Marker:
    for marker in markers(run):
        if marker.id == marker_id:
            return marker
    raise NotFound(f"{run.name} has no marker {marker_id!r}.")


def annotations(run: Run, axis: str) -> dict[str, Any]:
    marked, spans = markers(run), config_annotations.drift_spans(run)
    ends = [end for span in spans for end in (span.start, span.end)]
    positions = [*(marker.position for marker in marked), *filter(None, ends)]
    places = iter(charts.locate(run, positions, axis))
    return {
        "axis": axis,
        "markers": [{**_told(marker), "x": next(places)} for marker in marked],
        "spans": [
            {
                "keys": span.keys,
                "start": next(places) if span.start else None,
                "end": next(places) if span.end else None,
            }
            for span in spans
        ],
        "segments": charts.segments(run, axis),
        "bounds": [asdict(bound) for bound in effects.bounds(run)],
        "streaks": [asdict(streak) for streak in effects.streaks(run)],
        "named": sorted(effects.rule_names(run)),
    }


def _told(marker: Marker) -> dict[str, Any]:
    told = asdict(marker)
    return told | {"step": told.pop("position")["step"]}
