"""The wording of alert messages: their subjects, and a section for each incident."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from runs.alerts.incidents import FLAP_HOLD, FLAP_REPEATS
from runs.alerts.models import Event, Incident, Kind, Section
from runs.text import duration, figure, first_few, tidy_lines

_MAX_SECTIONS = 25

# While one of these lasts, the run goes on training.
_COSTS_STEPS = {Kind.DRIFT, Kind.EVIDENCE, Kind.INVALID_CONFIG, Kind.PROCESS, Kind.PUSH, Kind.RULE}

MAX_SUBJECT_LENGTH = 180


@dataclass(frozen=True, slots=True)
class IncidentUpdate:
    incident: Incident
    event: str
    # The run's latest step.
    step: float | None


def subject(updates: Sequence[IncidentUpdate]) -> str:
    if len(updates) == 1:
        return _headline(updates[0])
    still_open = [item.incident for item in updates if item.event != Event.RESOLVED]
    if not still_open:
        places = _place_names([item.incident for item in updates])
        return f"Resolved: {places}: {len(updates)} incidents"
    prefix = "Still open: " if all(item.event == Event.REMINDER for item in updates) else ""
    resolved = [item for item in updates if item.event == Event.RESOLVED]
    ending = f" | {subject(resolved)}" if resolved else ""
    in_full = f"{prefix}{_titles_by_place(still_open)}{ending}"
    if len(in_full) <= MAX_SUBJECT_LENGTH or len({each.title for each in still_open}) == 1:
        return in_full
    return f"{prefix}{len(still_open)} incidents in {_place_names(still_open)}{ending}"


def _titles_by_place(incidents: Sequence[Incident]) -> str:
    """Such as "a, b: Config drift: lr | c: The run has stalled"."""
    by_title: defaultdict[str, list[Incident]] = defaultdict(list)
    for incident in incidents:
        by_title[incident.title].append(incident)
    by_places: defaultdict[frozenset[str], list[str]] = defaultdict(list)
    for title, sharing in by_title.items():
        by_places[frozenset(each.place for each in sharing)].append(title)
    return " | ".join(
        f"{_place_names(by_title[titles[0]])}: {'; '.join(titles)}" for titles in by_places.values()
    )


def _place_names(incidents: Sequence[Incident]) -> str:
    places = sorted({incident.place for incident in incidents})
    groups = {incident.run and incident.run.group for incident in incidents}
    if len(places) > 1 and len(groups) == 1 and (group := groups.pop()):
        return f"{group.name} ({len(places)} runs)"
    return first_few(places, 3)


def sections(updates: Sequence[IncidentUpdate], now: datetime) -> list[Section]:
    ordered = sorted(updates, key=lambda item: item.incident.resolved_at is not None)
    written = [_section(item, now) for item in ordered[:_MAX_SECTIONS]]
    if rest := ordered[_MAX_SECTIONS:]:
        headlines = tidy_lines([_headline(item) for item in rest])
        written.append(Section(f"And {len(rest):,} more", headlines, "/incidents/"))
    return written


def absence(start: datetime, end: datetime) -> Section:
    length = duration((end - start).total_seconds())
    return Section(
        "Tailboard was not watching for a while",
        [
            f"Tailboard was asleep or stopped for {length}, from {_utc(start)} to {_utc(end)}.",
            "It is watching again. The alerts below describe the state that it found.",
        ],
    )


def steps_lost(incident: Incident, step: float | None) -> float | None:
    if incident.kind not in _COSTS_STEPS or incident.since_step is None or step is None:
        return None
    return max(step - incident.since_step, 0)


def _headline(item: IncidentUpdate) -> str:
    prefix = {Event.RESOLVED: "Resolved: ", Event.REMINDER: "Still open: "}
    return f"{prefix.get(Event(item.event), '')}{item.incident.place}: {item.incident.title}"


def _section(item: IncidentUpdate, now: datetime) -> Section:
    incident = item.incident
    if item.event == Event.RESOLVED:
        lines = [incident.note, _duration_and_steps(item, now)]
    else:
        over = f"It is already over. {incident.note}".strip() if incident.resolved_at else ""
        lines = [*incident.lines, over or _duration_and_steps(item, now), _flapping(item)]
    return Section(
        _headline(item),
        [line for line in lines if line],
        incident.link,
        incident_link="" if incident.resolved_at else incident.get_absolute_url(),
        resolved=item.event == Event.RESOLVED,
    )


def _duration_and_steps(item: IncidentUpdate, now: datetime) -> str:
    incident = item.incident
    start = _utc(incident.since)
    length = duration(((incident.resolved_at or now) - incident.since).total_seconds())
    if incident.resolved_at:
        text = f"Tailboard saw this problem for {length}, starting at {start}."
    else:
        text = f"Tailboard has seen this problem for {length}, since {start}."
    # The step can lie long before that time, such as in the history of a newly added run.
    if incident.since_step is None:
        return text
    first, lost = figure(incident.since_step), steps_lost(incident, item.step)
    if incident.resolved_at:
        # The run has gone on since the problem ended, so `lost` would count too many steps.
        now_at = f" The run is now at step {figure(item.step)}." if lost and item.step else ""
        return f"{text} It affected the run from step {first}.{now_at}"
    so_far = f": {figure(lost)} step{'' if lost == 1 else 's'} so far" if lost else ""
    return f"{text} It has affected the run since step {first}{so_far}."


def _flapping(item: IncidentUpdate) -> str:
    if item.event != Event.OPENED or item.incident.repeats + 1 < FLAP_REPEATS:
        return ""
    return (
        f"This has happened {item.incident.repeats + 1} times in close succession. While it keeps "
        "coming back, Tailboard sends an alert only if it lasts at least "
        f"{duration(FLAP_HOLD.total_seconds())}."
    )


def _utc(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
