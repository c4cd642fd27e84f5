"""A host that is unreachable, is stopped or shows a new key: one incident, for all its runs."""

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
from runs.hosts.models import DOWN, Connection, Gap, GapCause, Host, MachineState
from runs.models import Run
from runs.text import duration, first_few

_RECONNECT_SECONDS = 3

_LOOK_BACK = timedelta(minutes=1)
_STOPPED_AFTER = timedelta(minutes=5)
# A machine that its provider has started needs this long before it counts as unreachable.
_START_TIME = timedelta(minutes=3)
# An alert about a provider's machine waits this long for the provider to tell the cause.
_PROVIDER_SECONDS = 10
_TITLES = {
    Kind.UNREACHABLE: "The host is unreachable",
    Kind.STOPPED: "The machine is stopped",
    Kind.NEW_KEY: "The host has a new key",
}
_KINDS = tuple(_TITLES)
_ANSWERS = Ending("The host answers again.")
_REPLACED = {
    Kind.UNREACHABLE: "The machine is no longer known to be stopped, and does not answer.",
    Kind.STOPPED: "Its provider reports that the machine is stopped.",
    Kind.NEW_KEY: "The host came back with a new key.",
}


def check_hosts(*, not_before: datetime | None) -> None:
    """`not_before` gives the network time to come back after this computer wakes."""
    now = timezone.now()
    watched: defaultdict[Host, list[Run]] = defaultdict(list)
    for run in Run.objects.unfrozen().only("name", "host").prefetch_related("host"):
        watched[run.host].append(run)
    still_open = _end_past_incidents()
    if not watched or (not_before and now < not_before):
        return
    for host, its_runs in watched.items():
        reported = still_open.get(host.pk)
        if kind := _kind_to_report(host, reported.kind if reported else "", now):
            problem = _problem(kind, host, its_runs)
            # What a provider tells of the machine can change while the incident lasts.
            is_revised = host.provider_state and reported and reported.lines != problem.lines
            if reported is None or reported.kind != kind or is_revised:
                _open(kind, host, problem)
    causes = (GapCause.HOST, GapCause.NEW_KEY)
    ended = Gap.objects.filter(cause__in=causes, host__in=watched, end__gt=now - _LOOK_BACK)
    for gap in ended.select_related("host"):
        is_outage = gap.end - gap.start >= _least_outage(gap.host)
        if is_outage and (not_before is None or gap.end > not_before):
            _report_past_outage(gap, watched[gap.host])


def _kind_to_report(host: Host, reported_kind: str, now: datetime) -> Kind | None:
    """None leaves the host's incident, if it has one, as it is."""
    lasted = now - host.connection_since
    if host.is_stopped:
        return Kind.STOPPED
    if host.fingerprint_to_confirm:
        return Kind.NEW_KEY
    if host.connection not in DOWN or lasted < _least_outage(host):
        return None
    if host.connection == Connection.NEW_KEY and not host.provider_report:
        return Kind.NEW_KEY
    is_starting = host.provider_state == MachineState.STARTING or lasted < _START_TIME
    # A pod that restarts goes through several of these states, with one cause.
    if reported_kind == Kind.NEW_KEY or (reported_kind == Kind.STOPPED and is_starting):
        return None
    return Kind.UNREACHABLE


def _least_outage(host: Host) -> timedelta:
    """The shortest silence that is an outage. A connection that comes straight back is none."""
    return timedelta(seconds=host.interval_seconds + _RECONNECT_SECONDS)


def _end_past_incidents() -> dict[int, Incident]:
    """End the hosts' incidents that are over. Return the outages that last, by host."""
    still_open = {}
    of_hosts = Incident.objects.filter(resolved_at=None, host__isnull=False, run=None)
    for incident in of_hosts.select_related("host"):
        host, this = incident.host, Incident.objects.filter(pk=incident.pk)
        assert host is not None
        if host.is_paused:
            incidents.close_quietly(this, "The host was paused.")
        elif incident.kind == Kind.IDLE_HOST:
            if host.is_out_of_reach and timezone.now() - host.connection_since > _STOPPED_AFTER:
                incidents.close_quietly(this, "The host no longer answers, so it may be stopped.")
        # This is queried again, since an incident can be newer than that list of runs.
        elif not host.runs.unfrozen().exists():
            incidents.close_quietly(this, "The host has no unfinished runs.")
        elif incident.kind not in _KINDS:
            continue
        elif host.connection == Connection.CONNECTED and host.is_key_confirmed:
            incidents.sync(Kind(incident.kind), host, [], _ANSWERS)
        else:
            still_open[host.pk] = incident
    return still_open


def _problem(kind: Kind, host: Host, runs: Sequence[Run]) -> Problem:
    if host.connection in DOWN:
        until = "Until then" if kind == Kind.NEW_KEY else "Until it is back"
        lines = [host.why_down, f"{until}, Tailboard cannot watch {_names(runs)}."]
    else:
        lines = [host.why_read_only, f"The new key is {host.fingerprint}."]
    is_explained = host.provider_report or host.fingerprint_to_confirm
    return Problem(
        _TITLES[kind],
        lines,
        host.get_absolute_url(),
        since=host.connection_since,
        delay_seconds=_PROVIDER_SECONDS if host.provider_state and not is_explained else 0,
    )


@transaction.atomic
def _open(kind: Kind, host: Host, problem: Problem) -> None:
    for other in _KINDS:
        if other != kind:
            incidents.sync(other, host, [], Ending(_REPLACED[kind], fixed=False))
    incidents.sync(kind, host, [problem])


@transaction.atomic
def _report_past_outage(gap: Gap, runs: Sequence[Run]) -> None:
    """An outage can begin and end between two periodic checks."""
    known = gap.host.incidents.filter(Q(resolved_at=None) | Q(resolved_at__gt=gap.start))
    if locks.try_advisory_lock("outages") and not known.filter(kind__in=_KINDS).exists():
        lines = [
            f"The host gave no answer for {duration(gap.seconds)}.",
            f"During that time, Tailboard could not watch {_names(runs)}.",
        ]
        title, link = _TITLES[Kind.UNREACHABLE], gap.host.get_absolute_url()
        problem = Problem(title, lines, link, since=gap.start, is_over=True)
        incidents.sync(Kind.UNREACHABLE, gap.host, [problem], _ANSWERS)


def _names(runs: Sequence[Run]) -> str:
    return first_few(sorted(run.name for run in runs), 5)
