"""A host's connection state and the gaps in watching it, from the outcome of each poll."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from runs.hosts.leases import Lease, revoke
from runs.hosts.models import DOWN, LATENESS, Connection, GapCause, Host

# A try that fails can itself take this long, on a route with jump hosts.
_LONGEST_FAILURE = timedelta(seconds=60)


def interrupt(host: Host, state: Connection) -> None:
    """Stop the host's follower, and end any open gap. The caller must have locked the row."""
    now = timezone.now()
    if host.is_out_of_reach:
        host.gaps.create(start=host.connection_since, end=now, cause=_gap_cause(host))
    hosts = Host.objects.filter(pk=host.pk)
    revoke(hosts)
    hosts.update(
        connection=state, connection_since=now, error="", attempted_at=now, watched_since=None
    )
    host.refresh_from_db()


def split_outage(host: Host) -> None:
    """Count a host that stays down as down since now. The caller must have locked the row."""
    error = host.error
    interrupt(host, Connection(host.connection))
    Host.objects.filter(pk=host.pk).update(error=error)


def record_attempt(
    host: Host, lease: Lease, state: str, error: str, *, waited_seconds: float
) -> bool:
    """Record how a try ended, in `host` too, and say whether polling resumes after a gap.

    `waited_seconds` is the pause that was planned before the try. Much more than that since the
    previous try means that Tailboard itself was away. A steady state makes no query.
    """
    now = timezone.now()
    connected = state == Connection.CONNECTED
    previous = host.attempted_at or now
    allowed = timedelta(seconds=waited_seconds) + (LATENESS if connected else _LONGEST_FAILURE)
    was_away = now - previous > allowed
    if was_away or (state, error) != (host.connection, host.error):
        fields: dict[str, object] = {"connection": state, "error": error, "attempted_at": now}
        if was_away or state != host.connection:
            # A host went down some time after its last answer, unless Tailboard was down too.
            fields["connection_since"] = now if connected or was_away else previous
            fields["watched_since"] = now if connected else None
        with transaction.atomic():
            lease.write(**fields)
            if host.connection in DOWN and "connection_since" in fields:
                end = now if connected and not was_away else previous
                host.refresh_from_db(fields=["provider_state"])
                host.gaps.create(start=host.connection_since, end=end, cause=_gap_cause(host))
            if was_away:
                host.gaps.create(start=previous, end=now, cause=GapCause.TAILBOARD)
        for name, value in fields.items():
            setattr(host, name, value)
    host.attempted_at = lease.attempted_at = now
    return host.watched_since == now


def _gap_cause(host: Host) -> GapCause:
    if host.is_paused:
        return GapCause.PAUSED
    if host.is_stopped:
        return GapCause.STOPPED
    return GapCause.NEW_KEY if host.state == Connection.NEW_KEY else GapCause.HOST
