"""Opening and resolving incidents. Each call is idempotent, and joins the caller's transaction."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from runs.alerts.letters import one_line, tidy_lines
from runs.alerts.models import Event, Incident, Kind, Notice
from runs.hosts.models import Host
from runs.models import Activity, Run

# News waits this long for other news to share its message.
GATHER = timedelta(seconds=2)
GROUP_GATHER = timedelta(seconds=15)

# Something flaps once it has come back this often, each time within the window.
FLAP_REPEATS = 3
FLAP_WINDOW = timedelta(hours=1)
FLAP_HOLD = timedelta(minutes=5)


def report(
    kind: str,
    *,
    run: Run | None = None,
    host: Host | None = None,
    key: str = "",
    title: str,
    lines: list[str],
    link: str,
    since: datetime | None = None,
    since_step: float | None = None,
    delay_seconds: float = 0,
) -> Incident | None:
    """Open the incident, or bring its text up to date.

    A new title is told once more and new lines are not, so keep changing numbers out of the
    title. Messages add the run's name, the start and the steps since. With a delay, nobody is
    told unless the incident lasts that long.
    """
    if run and run.frozen:
        return None
    cause = _cause(kind, run, host, key)
    text = {"title": one_line(title), "lines": tidy_lines(lines), "link": link}
    if since_step is not None and not math.isfinite(since_step):
        since_step = None
    with transaction.atomic():
        incident = _open().select_for_update(no_key=True).filter(cause=cause).first()
        if incident:
            _revise(incident, text, delay_seconds)
            return incident
        # The caller's copy of the run may be older than its finish.
        if run and Run.objects.only("archived", "activity").get(pk=run.pk).frozen:
            return None
        incident, created = _open().get_or_create(
            cause=cause,
            defaults={
                "kind": Kind(kind),
                "run": run,
                "host": host,
                "key": one_line(key),
                "since": since or timezone.now(),
                "since_step": since_step,
                "repeats": _repeats(cause, one_line(title)),
                **text,
            },
        )
        if created:
            _schedule(incident, Event.OPENED, _hold(incident, delay_seconds))
        return incident


def clear(
    kind: str, *, run: Run | None = None, host: Host | None = None, key: str = "", note: str = ""
) -> None:
    """Resolve the incident, if it is open."""
    found = _open().filter(cause=_cause(kind, run, host, key))
    if not found.exists():
        return
    with transaction.atomic():
        for incident in found.select_for_update(no_key=True):
            _resolve(incident, note)
            if incident.told_titles:
                _schedule(incident, Event.RESOLVED)
            else:
                # An opening that was about to go still goes, as one message that says it is over.
                Notice.objects.filter(incident=incident, held=True).delete()


@transaction.atomic
def close_quietly(incidents: QuerySet[Incident], note: str) -> None:
    """End incidents that no longer matter. Nothing was fixed, so no recovery is sent."""
    for incident in incidents.filter(resolved_at=None).select_for_update(no_key=True, of=["self"]):
        _resolve(incident, note)
        Notice.objects.filter(incident=incident).delete()


def close_those_of_frozen_runs() -> None:
    """Runs that were archived, or that finished just as an incident opened."""
    frozen = _open().filter(Q(run__archived=True) | Q(run__activity=Activity.FINISHED))
    if frozen.exists():
        close_quietly(frozen, "The run was finished or archived.")


def open_counts(runs: Iterable[Run]) -> dict[int, int]:
    """Run id → its number of open incidents, for the runs that have any."""
    return dict(_open().filter(run__in=runs).values_list("run").annotate(Count("pk")))


def open_total() -> int:
    return _open().count()


def _open() -> QuerySet[Incident]:
    return Incident.objects.filter(resolved_at=None)


def _cause(kind: str, run: Run | None, host: Host | None, key: str) -> str:
    where = f"run {run.pk}" if run else f"host {host.pk if host else ''}"
    return hashlib.sha256(f"{kind} {where} {key}".encode(errors="surrogatepass")).hexdigest()


def _repeats(cause: str, title: str) -> int:
    recent = Incident.objects.filter(
        cause=cause, title=title, resolved_at__gt=timezone.now() - FLAP_WINDOW
    )
    previous = recent.order_by("pk").last()
    return previous.repeats + 1 if previous else 0


def _hold(incident: Incident, delay_seconds: float) -> timedelta:
    flapping = incident.repeats >= FLAP_REPEATS or len(incident.told_titles) > FLAP_REPEATS
    return max(timedelta(seconds=delay_seconds), FLAP_HOLD if flapping else timedelta())


def _revise(incident: Incident, text: dict[str, Sequence[str]], delay_seconds: float) -> None:
    if changed := [name for name, value in text.items() if getattr(incident, name) != value]:
        for name in changed:
            setattr(incident, name, text[name])
        incident.save(update_fields=changed)
    if incident.title in incident.told_titles:
        return
    event = Event.CHANGED if incident.told_titles else Event.OPENED
    hold = _hold(incident, delay_seconds)
    waiting = Notice.objects.filter(incident=incident, event=event).first()
    if waiting is None:
        if "title" in changed:
            _schedule(incident, event, hold)
    elif waiting.held and changed and _due_at(incident, hold) < waiting.due_at:
        # What could wait has become urgent.
        _schedule(incident, event, hold)


def _resolve(incident: Incident, note: str) -> None:
    incident.resolved_at = timezone.now()
    incident.note = one_line(note)
    incident.save(update_fields=["resolved_at", "note"])


def _due_at(incident: Incident, hold: timedelta) -> datetime:
    grouped = incident.run is not None and incident.run.group_id is not None
    return timezone.now() + max(hold, GROUP_GATHER if grouped else GATHER)


def _schedule(incident: Incident, event: Event, hold: timedelta = timedelta()) -> None:
    notice = {"event": event, "due_at": _due_at(incident, hold), "held": bool(hold)}
    Notice.objects.update_or_create(incident=incident, defaults=notice)
