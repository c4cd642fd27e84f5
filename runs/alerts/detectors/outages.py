"""A host that is unreachable or shows a new key: one incident, for all its runs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from runs import locks
from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.hosts.models import Connection, Gap, GapCause, Host
from runs.models import Run
from runs.text import duration, first_few

_RECONNECT_SECONDS = 3

_LOOK_BACK = timedelta(minutes=1)
_STOPPED_AFTER = timedelta(minutes=5)
_KINDS = (Kind.UNREACHABLE, Kind.NEW_KEY)
_TITLES = {Kind.UNREACHABLE: "The host is unreachable", Kind.NEW_KEY: "The host has a new key"}
_ANSWERS = Ending("The host answers again.")


def check_hosts(runs: Sequence[Run], *, not_before: datetime | None) -> None:
    """`not_before` gives the network time to come back after this computer wakes."""
    now = timezone.now()
    watched: defaultdict[Host, list[Run]] = defaultdict(list)
    for run in runs:
        if not run.frozen:
            watched[run.host].append(run)
    still_open = _end_past_incidents()
    if not watched or (not_before and now < not_before):
        return
    for host, its_runs in watched.items():
        if host.connection == Connection.NEW_KEY:
            kind = Kind.NEW_KEY
        elif host.connection == Connection.UNREACHABLE:
            kind = Kind.UNREACHABLE
        else:
            continue
        reported = {(host.pk, kind), (host.pk, Kind.NEW_KEY)} & still_open
        if not reported and now - host.connection_since >= _least_outage(host):
            _open(kind, host, its_runs)
    ended = Gap.objects.filter(cause=GapCause.HOST, host__in=watched, end__gt=now - _LOOK_BACK)
    for gap in ended.select_related("host"):
        is_outage = gap.end - gap.start >= _least_outage(gap.host)
        if is_outage and (not_before is None or gap.end > not_before):
            _report_past_outage(gap, watched[gap.host])


def _least_outage(host: Host) -> timedelta:
    """The shortest silence that is an outage. A connection that comes straight back is none."""
    return timedelta(seconds=host.interval_seconds + _RECONNECT_SECONDS)


def _end_past_incidents() -> set[tuple[int, str]]:
    """End the hosts' incidents that are over. Return the host and kind of each other one."""
    still_open = set()
    of_hosts = Incident.objects.filter(resolved_at=None, host__isnull=False, run=None)
    for incident in of_hosts.select_related("host"):
        host, this = incident.host, Incident.objects.filter(pk=incident.pk)
        assert host is not None
        if host.is_paused:
            incidents.close_quietly(this, "The host was paused.")
        elif incident.kind == Kind.IDLE_HOST:
            if host.is_out_of_reach and timezone.now() - host.connection_since > _STOPPED_AFTER:
                incidents.close_quietly(this, "The host no longer answers, so it may be stopped.")
        # This is queried again, since an incident can be newer than the caller's list of runs.
        elif not host.runs.unfrozen().exists():
            incidents.close_quietly(this, "The host has no unfinished runs.")
        elif incident.kind in _KINDS and host.connection == Connection.CONNECTED:
            incidents.sync(Kind(incident.kind), host, [], _ANSWERS)
        else:
            still_open.add((host.pk, incident.kind))
    return still_open


@transaction.atomic
def _open(kind: Kind, host: Host, runs: Sequence[Run]) -> None:
    if kind == Kind.NEW_KEY:
        # A pod that restarts is first unreachable and then has a new key: one cause.
        replaced = Ending("The host came back with a new key.", fixed=False)
        incidents.sync(Kind.UNREACHABLE, host, [], replaced)
    lines = [host.error, f"Until it is back, Tailboard cannot watch {_names(runs)}."]
    _report(kind, host, lines, host.connection_since)


@transaction.atomic
def _report_past_outage(gap: Gap, runs: Sequence[Run]) -> None:
    """An outage can begin and end between two periodic checks."""
    known = gap.host.incidents.filter(Q(resolved_at=None) | Q(resolved_at__gt=gap.start))
    if locks.try_advisory_lock("outages") and not known.filter(kind__in=_KINDS).exists():
        lines = [
            f"The host gave no answer for {duration(gap.seconds)}.",
            f"During that time, Tailboard could not watch {_names(runs)}.",
        ]
        _report(Kind.UNREACHABLE, gap.host, lines, gap.start, is_over=True)


def _report(
    kind: Kind, host: Host, lines: list[str], since: datetime, *, is_over: bool = False
) -> None:
    problem = Problem(_TITLES[kind], lines, host.get_absolute_url(), since=since, is_over=is_over)
    incidents.sync(kind, host, [problem], _ANSWERS)


def _names(runs: Sequence[Run]) -> str:
    return first_few(sorted(run.name for run in runs), 5)
