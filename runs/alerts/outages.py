"""A host that is unreachable or shows a new key: one incident, for all its runs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from runs.alerts import disks, incidents, turns
from runs.alerts.models import Incident, Kind
from runs.hosts.models import Connection, Gap, GapCause, Host
from runs.models import Run
from runs.text import duration, first_few

_RECONNECT_SECONDS = 3

_LOOK_BACK = timedelta(minutes=1)
_KINDS = (Kind.UNREACHABLE, Kind.NEW_KEY)
_TITLES = {Kind.UNREACHABLE: "The host is unreachable", Kind.NEW_KEY: "The host has a new key"}


def sweep(runs: Sequence[Run], *, not_before: datetime | None) -> None:
    """`not_before` gives the network time to come back after this computer wakes."""
    now = timezone.now()
    watched: defaultdict[Host, list[Run]] = defaultdict(list)
    for run in runs:
        if not run.frozen:
            watched[run.host].append(run)
    still_open = _end_what_is_over()
    if not watched or (not_before and now < not_before):
        return
    for host, its_runs in watched.items():
        if host.connection == Connection.NEW_KEY:
            kind = Kind.NEW_KEY
        elif host.connection == Connection.UNREACHABLE:
            kind = Kind.UNREACHABLE
        else:
            continue
        told = {(host.pk, kind), (host.pk, Kind.NEW_KEY)} & still_open
        if not told and now - host.connection_since >= _least_outage(host):
            _open(kind, host, its_runs)
    ended = Gap.objects.filter(cause=GapCause.HOST, host__in=watched, end__gt=now - _LOOK_BACK)
    for gap in ended.select_related("host"):
        is_outage = gap.end - gap.start >= _least_outage(gap.host)
        if is_outage and (not_before is None or gap.end > not_before):
            _tell_of_missed(gap, watched[gap.host])


def _least_outage(host: Host) -> timedelta:
    """Since its last answer. A dropped connection that comes straight back is no outage."""
    return timedelta(seconds=host.interval_seconds + _RECONNECT_SECONDS)


def _end_what_is_over() -> set[tuple[int, str]]:
    """Returns the host and kind of each incident that goes on."""
    going_on = set()
    of_hosts = Incident.objects.filter(resolved_at=None, host__isnull=False, run=None)
    for incident in of_hosts.select_related("host"):
        host, this = incident.host, Incident.objects.filter(pk=incident.pk)
        assert host is not None
        if host.is_paused:
            incidents.close_quietly(this, "The host was paused.")
        # Asked afresh, since an incident can be newer than the sweep's list of runs.
        elif not host.runs.unfrozen().exists():
            incidents.close_quietly(this, "No run on the host is still going.")
        elif incident.kind in _KINDS and host.connection == Connection.CONNECTED:
            incidents.clear(incident.kind, host=host, note="The host answers again.")
        elif incident.kind == Kind.DISK and not _is_written(incident.key, host):
            incidents.close_quietly(this, "No run that is still going writes there.")
        else:
            going_on.add((host.pk, incident.kind))
    return going_on


def _is_written(folder: str, host: Host) -> bool:
    runs = host.runs.unfrozen().prefetch_related("logs")
    return any(folder in disks.folders_of(run) for run in runs)


@transaction.atomic
def _open(kind: Kind, host: Host, runs: Sequence[Run]) -> None:
    if kind == Kind.NEW_KEY:
        # A pod that restarts is first unreachable and then has a new key: one cause.
        unreachable = host.incidents.filter(kind=Kind.UNREACHABLE)
        incidents.close_quietly(unreachable, "The host came back with a new key.")
    lines = [host.error, f"Until it is back, nothing is known of {_names(runs)}."]
    _report(kind, host, lines, host.connection_since)


@transaction.atomic
def _tell_of_missed(gap: Gap, runs: Sequence[Run]) -> None:
    """An outage can begin and end between two sweeps."""
    known = gap.host.incidents.filter(Q(resolved_at=None) | Q(resolved_at__gt=gap.start))
    if turns.take("outages") and not known.filter(kind__in=_KINDS).exists():
        lines = [f"It gave no answer for {duration(gap.seconds)}.", f"It holds {_names(runs)}."]
        _report(Kind.UNREACHABLE, gap.host, lines, gap.start)
        incidents.clear(Kind.UNREACHABLE, host=gap.host, note="The host answers again.")


def _report(kind: Kind, host: Host, lines: list[str], since: datetime) -> None:
    link = host.get_absolute_url()
    incidents.report(kind, host=host, title=_TITLES[kind], lines=lines, link=link, since=since)


def _names(runs: Sequence[Run]) -> str:
    return first_few(sorted(run.name for run in runs), 5)
