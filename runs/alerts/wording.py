"""What a message says about incidents."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from runs.alerts.incidents import FLAP_HOLD, FLAP_REPEATS
from runs.alerts.letters import Section, tidy_lines
from runs.alerts.models import Event, Incident, Kind
from runs.text import duration, figure, first_few

_MAX_SECTIONS = 25

# While one of these lasts, the run goes on training.
_COSTS_STEPS = {Kind.DRIFT, Kind.EVIDENCE, Kind.INVALID_CONFIG, Kind.PROCESS, Kind.PUSH, Kind.RULE}


@dataclass(frozen=True, slots=True)
class News:
    incident: Incident
    event: str
    # The run's latest step.
    step: float | None


def subject(news: Sequence[News]) -> str:
    if len(news) == 1:
        return _headline(news[0])
    places = sorted({item.incident.place for item in news})
    groups = {item.incident.run and item.incident.run.group for item in news}
    if len(places) > 1 and len(groups) == 1 and (group := groups.pop()):
        where = f"{group.name} ({len(places)} runs)"
    else:
        where = first_few(places, 3)
    still_open = [item.incident for item in news if item.event != Event.RESOLVED]
    if not still_open:
        return f"Resolved: {where}: {len(news)} incidents"
    resolved = len(news) - len(still_open)
    prefix = "Still open: " if all(item.event == Event.REMINDER for item in news) else ""
    titles = "; ".join(dict.fromkeys(incident.title for incident in still_open))
    return f"{prefix}{where}: {titles}" + (f"; {resolved} resolved" if resolved else "")


def sections(news: Sequence[News], now: datetime) -> list[Section]:
    ordered = sorted(news, key=lambda item: item.incident.resolved_at is not None)
    written = [_section(item, now) for item in ordered[:_MAX_SECTIONS]]
    if rest := ordered[_MAX_SECTIONS:]:
        headlines = tidy_lines([_headline(item) for item in rest])
        written.append(Section(f"And {len(rest):,} more", headlines, "/incidents/"))
    return written


def absence(start: datetime, end: datetime) -> Section:
    length = duration((end - start).total_seconds())
    return Section(
        "While Tailboard was away",
        [
            f"It was asleep or stopped for {length}, from {_moment(start)} to {_moment(end)}.",
            "It has caught up, and this is what holds now.",
        ],
    )


def steps_lost(incident: Incident, step: float | None) -> float | None:
    if incident.kind not in _COSTS_STEPS or incident.since_step is None or step is None:
        return None
    return max(step - incident.since_step, 0)


def _headline(item: News) -> str:
    prefix = {Event.RESOLVED: "Resolved: ", Event.REMINDER: "Still open: "}
    return f"{prefix.get(Event(item.event), '')}{item.incident.place}: {item.incident.title}"


def _section(item: News, now: datetime) -> Section:
    incident = item.incident
    if item.event == Event.RESOLVED:
        lines = [incident.note, _cost(item, now)]
    else:
        over = f"It is already over. {incident.note}".strip() if incident.resolved_at else ""
        lines = [*incident.lines, over or _cost(item, now), _flapping(item)]
    return Section(
        _headline(item),
        [line for line in lines if line],
        incident.link,
        incident_link="" if incident.resolved_at else incident.get_absolute_url(),
        resolved=item.event == Event.RESOLVED,
    )


def _cost(item: News, now: datetime) -> str:
    incident = item.incident
    start = _moment(incident.since)
    if incident.since_step is not None:
        start += f" (step {figure(incident.since_step)})"
    length = duration(((incident.resolved_at or now) - incident.since).total_seconds())
    if lost := steps_lost(incident, item.step):
        length += f" and {figure(lost)} step{'' if lost == 1 else 's'}"
    if incident.resolved_at:
        return f"It was known from {start}, and lasted {length}."
    return f"Known since {start}: {length} so far."


def _flapping(item: News) -> str:
    if item.event != Event.OPENED or item.incident.repeats + 1 < FLAP_REPEATS:
        return ""
    return (
        f"This has happened {item.incident.repeats + 1} times in close succession. Until it calms "
        f"down, you are told only when it lasts {duration(FLAP_HOLD.total_seconds())}."
    )


def _moment(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
