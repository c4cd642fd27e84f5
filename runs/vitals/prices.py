"""A host's price an hour. A change leaves the cost of the time before it as it was."""

from django.db import transaction
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts import incidents
from runs.alerts.models import Kind
from runs.audit.events import record
from runs.errors import Forbidden, TailboardError
from runs.hosts import follower
from runs.hosts.models import Host
from runs.text import dollars
from runs.vitals.models import Price

MAX_DOLLARS = 100_000


def current(host: Host) -> float | None:
    latest = Price.objects.filter(host=host).last()
    return (latest and latest.dollars_per_hour) or None


@transaction.atomic
def set_price(
    host: Host, dollars_per_hour: float | None, *, actor: User | None, replace_earlier: bool = False
) -> None:
    """None or zero removes the price. A host's first price also covers its past."""
    if actor and not actor.is_admin:
        raise Forbidden("Only an admin can set a host's price.")
    price = dollars_per_hour or 0
    if not 0 <= price <= MAX_DOLLARS:
        raise TailboardError(f"The price must be from 0 to {MAX_DOLLARS:,} dollars an hour.")
    # This locks the host, so that two changes take turns.
    follower.refresh_host(host.pk)
    earlier = Price.objects.filter(host=host)
    if replace_earlier:
        earlier.delete()
    elif price == (current(host) or 0):
        return
    if (has_earlier := earlier.exists()) or price:
        since = timezone.now() if has_earlier else None
        Price.objects.create(host=host, since=since, dollars_per_hour=price)
    if not price:
        incidents.close_quietly(incidents.open_of(Kind.IDLE_HOST, host), "The price was removed.")
    detail = f"priced at {dollars(price)} an hour" if price else "price removed"
    detail += ", for its past too" if replace_earlier else ""
    record("host.changed", actor=actor, subject=f"host {host.name}", detail=detail)


def describe(host: Host) -> str:
    price = current(host)
    return f"{host.name} costs {dollars(price)} an hour." if price else f"{host.name} has no price."
