"""What a run's charts show about its config: changes, drifted steps, and the rules' limits."""

from dataclasses import asdict
from typing import Any

from configsync.evidence import queries
from configsync.gates.queries import phases_and_trials
from configsync.reporting.chart_markers import Marker, drift_spans, markers
from runs.errors import NotFound
from runs.models import Run
from runs.series import charts


def marker_named(run: Run, marker_id: str) -> Marker:
    for marker in markers(run):
        if marker.id == marker_id:
            return marker
    raise NotFound(f"{run.name} has no marker {marker_id!r}.")


def annotations(run: Run, axis: str) -> dict[str, Any]:
    marked, spans = markers(run), drift_spans(run)
    has_pushes = any(marker.kind == "push" for marker in marked)
    ends = [end for span in spans for end in (span.start, span.end)]
    positions = [*(marker.position for marker in marked), *filter(None, ends)]
    x_values = iter(charts.locate(run, positions, axis))
    return {
        "axis": axis,
        "markers": [{**_marker_json(marker), "x": next(x_values)} for marker in marked],
        "spans": [
            {
                "keys": span.keys,
                "start": next(x_values) if span.start else None,
                "end": next(x_values) if span.end else None,
            }
            for span in spans
        ],
        **(_phases_and_trials(run, axis) if has_pushes else {"phases": [], "trials": []}),
        "segments": charts.segments(run, axis),
        "bounds": [asdict(bound) for bound in queries.bounds(run)],
        "streaks": [asdict(streak) for streak in queries.streaks(run)],
        "named": sorted(queries.rule_names(run)),
    }


def _phases_and_trials(run: Run, axis: str) -> dict[str, Any]:
    phases, trials = phases_and_trials(run)
    starts = [phase.start for phase in phases if phase.start]
    ends = [end for trial in trials for end in (trial.start, trial.end)]
    x_values = iter(charts.locate(run, [*starts, *ends], axis) if starts or ends else [])
    bounds = [None, *(next(x_values) for _ in starts), None]
    spans = [(trial, next(x_values), next(x_values)) for trial in trials]
    return {
        # On an axis such as time, a row may have no place, and so neither has a phase.
        "phases": [
            {"number": phase.number, "title": phase.title, "start": start, "end": end}
            for phase, start, end in zip(phases, bounds, bounds[1:], strict=False)
            if None not in bounds[1:-1]
        ],
        "trials": [
            {"push": trial.push_id, "state": trial.state, "start": start, "end": end}
            for trial, start, end in spans
            if None not in (start, end)
        ],
    }


def _marker_json(marker: Marker) -> dict[str, Any]:
    fields = asdict(marker)
    return fields | {"step": fields.pop("position")["step"]}
