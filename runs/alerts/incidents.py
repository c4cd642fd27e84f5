"""Opening and ending incidents. A detector hands `sync` the problems that it finds.

Each call is idempotent, and joins the caller's transaction.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from runs.alerts.models import Event, Incident, Kind, Notice
from runs.audit.events import record
from runs.hosts.models import Host
from runs.models import Activity, Run
from runs.text import one_line, tidy_lines

# Wait this long before sending, so that incidents that open together share one message.
BATCH_DELAY = timedelta(seconds=2)
GROUP_BATCH_DELAY = timedelta(seconds=15)

# An incident is flapping once it has come back this often, each time within the window. It is then
# sent only if it lasts for the hold time.
FLAP_REPEATS = 3
FLAP_WINDOW = timedelta(hours=1)
FLAP_HOLD = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that a detector finds wrong with a run or a host.

    A changed title is sent as a new message, and changed lines are not. So keep numbers that
    change out of the title. Messages add the run's name, the start and the steps since then.
    """

    title: str
    lines: list[str]
    link: str
    # Tells apart the problems of one kind that a run or host has at the same time.
    key: str = ""
    since: datetime | None = None
    since_step: float | None = None
    # Nobody is notified unless the incident lasts this long.
    delay_seconds: float = 0
    # It came and went between two checks, so its incident is opened and ended at once.
    is_over: bool = False


@dataclass(frozen=True, slots=True)
class Ending:
    note: str = ""
    # A recovery is sent only for a problem that was fixed, not for one that stopped mattering.
    fixed: bool = True
    # The recovery waits this long, since more may soon be known. See `revise_recovery`.
    delay_seconds: float = 0


def sync(
    kind: Kind,
    about: Run | Host,
    problems: Sequence[Problem],
    ending: Ending | Callable[[Incident], Ending | None] | None = Ending(),
) -> None:
    """Open or revise an incident for each problem, and end the run's or host's others of the kind.

    `ending` says how those end, and may be a function of the incident. With None an incident
    stays open, which is for a detector that cannot tell now whether the problem is over.
    """
    run, host = (about, None) if isinstance(about, Run) else (None, about)
    for problem in problems:
        report(
            kind,
            run=run,
            host=host,
            key=problem.key,
            title=problem.title,
            lines=problem.lines,
            link=problem.link,
            since=problem.since,
            since_step=problem.since_step,
            delay_seconds=problem.delay_seconds,
        )
    lasting = [_cause(kind, run, host, each.key) for each in problems if not each.is_over]
    for incident in open_of(kind, about).exclude(cause__in=lasting).order_by("pk"):
        if how := ending(incident) if callable(ending) else ending:
            _end(_open().filter(pk=incident.pk), how)


def open_of(kind: Kind, about: Run | Host) -> QuerySet[Incident]:
    where = Q(run=about) if isinstance(about, Run) else Q(host=about, run=None)
    return _open().filter(where, kind=kind)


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
    """Open one incident, or bring its text up to date. The arguments are those of `Problem`."""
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
        # The run may have finished since the caller loaded it.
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
                "repeats": _repeats(kind, cause, one_line(title)),
                **text,
            },
        )
        if created:
            _schedule(incident, Event.OPENED, _hold(incident, delay_seconds))
            _record("incident.opened", incident)
        return incident


def close_quietly(incidents: QuerySet[Incident], note: str) -> None:
    """End incidents that no longer matter. Nothing was fixed, so no recovery is sent."""
    _end(incidents.filter(resolved_at=None), Ending(note, fixed=False))


def with_unsent_recovery(kind: Kind, run: Run) -> list[Incident]:
    waiting = Notice.objects.filter(event=Event.RESOLVED, held=True).values("incident")
    return list(Incident.objects.filter(run=run, kind=kind, pk__in=waiting))


@transaction.atomic
def revise_recovery(incident: Incident, ending: Ending) -> None:
    """Change a recovery that was delayed. It is not sent if the problem proves not to be fixed."""
    fields = {"note": one_line(ending.note), "is_unfixed": not ending.fixed}
    Incident.objects.filter(pk=incident.pk).update(**fields)
    notice = Notice.objects.filter(incident=incident, event=Event.RESOLVED)
    if ending.fixed:
        hold = timedelta(seconds=ending.delay_seconds)
        due_at = (incident.resolved_at or timezone.now()) + hold
        notice.update(due_at=max(due_at, _due_at(incident, timedelta())), held=bool(hold))
    else:
        notice.delete()


def close_for_frozen_runs() -> None:
    """Close the incidents of runs that were archived, or that finished just as one opened."""
    frozen = _open().filter(Q(run__archived=True) | Q(run__activity=Activity.FINISHED))
    if frozen.exists():
        close_quietly(frozen, "The run was finished or archived.")


def open_titles(runs: Iterable[Run]) -> dict[int, list[str]]:
    """Run id → the titles of its open incidents, newest first, for the runs that have any."""
    titles: dict[int, list[str]] = {}
    for run_id, title in _open().filter(run__in=runs).order_by("-pk").values_list("run", "title"):
        titles.setdefault(run_id, []).append(title)
    return titles


def open_for(run: Run) -> QuerySet[Incident]:
    """The run's open incidents, and its host's unless the run is over, oldest first."""
    of_host = Q() if run.frozen else Q(host=run.host_id, run=None)
    return _open().filter(Q(run=run) | of_host).order_by("pk")


def open_by_run(runs: Sequence[Run]) -> dict[int, list[Incident]]:
    """What `open_for` gives for each of the runs, with only their kinds and titles."""
    of_hosts = Q(host__in={run.host_id for run in runs}, run=None)
    found = defaultdict(list)
    for each in _open().filter(Q(run__in=runs) | of_hosts).only("run", "host", "kind", "title"):
        found[each.run_id, None if each.run_id else each.host_id].append(each)
    return {
        run.pk: sorted(
            found[run.pk, None] + ([] if run.frozen else found[None, run.host_id]),
            key=lambda incident: incident.pk,
        )
        for run in runs
    }


def open_total() -> int:
    return _open().count()


def _open() -> QuerySet[Incident]:
    return Incident.objects.filter(resolved_at=None)


def _cause(kind: str, run: Run | None, host: Host | None, key: str) -> str:
    where = f"run {run.pk}" if run else f"host {host.pk if host else ''}"
    return hashlib.sha256(f"{kind} {where} {key}".encode(errors="surrogatepass")).hexdigest()


def _repeats(kind: str, cause: str, title: str) -> int:
    recent = Incident.objects.filter(cause=cause, resolved_at__gt=timezone.now() - FLAP_WINDOW)
    # The title of a NaN holds its step, and so differs each time that the problem returns.
    if kind != Kind.NON_FINITE:
        recent = recent.filter(title=title)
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
        # The caller now asks for a shorter delay, so the alert is brought forward.
        _schedule(incident, event, hold)


@transaction.atomic
def _end(incidents: QuerySet[Incident], ending: Ending) -> None:
    for incident in incidents.select_for_update(no_key=True, of=["self"]):
        incident.resolved_at = timezone.now()
        incident.note, incident.is_unfixed = one_line(ending.note), not ending.fixed
        incident.save(update_fields=["resolved_at", "note", "is_unfixed"])
        _record("incident.resolved" if ending.fixed else "incident.closed", incident)
        if not ending.fixed:
            Notice.objects.filter(incident=incident).delete()
        elif incident.told_titles:
            _schedule(incident, Event.RESOLVED, timedelta(seconds=ending.delay_seconds))
        else:
            # An alert that was not held back is still sent, and says that it is already over.
            Notice.objects.filter(incident=incident, held=True).delete()


def _record(action: str, incident: Incident) -> None:
    run = incident.run.name if incident.run else ""
    title = incident.title if run else f"Host {incident.place}: {incident.title}"
    detail = f"{title}. {incident.note}" if incident.note else title
    record(action, actor=None, run=run, subject=f"incident {incident.pk}", detail=detail)


def _due_at(incident: Incident, hold: timedelta) -> datetime:
    grouped = incident.run is not None and incident.run.group_id is not None
    return timezone.now() + max(hold, GROUP_BATCH_DELAY if grouped else BATCH_DELAY)


def _schedule(incident: Incident, event: Event, hold: timedelta = timedelta()) -> None:
    notice = {"event": event, "due_at": _due_at(incident, hold), "held": bool(hold)}
    Notice.objects.update_or_create(incident=incident, defaults=notice)
