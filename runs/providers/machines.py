"""Stores a provider's list of machines, and tells each machine's host its state and price."""

from dataclasses import asdict, replace
from functools import partial

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs.audit.events import record
from runs.errors import NotFound
from runs.hosts import connection_state, follower
from runs.hosts.models import DOWN, Connection, Host, MachineState
from runs.providers.listing import ListedMachine
from runs.providers.models import Machine, ProviderAccount
from runs.text import one_line
from runs.vitals import prices

_MAX_TEXT_LENGTH = 200
_NOT_STARTED = (MachineState.STOPPED, MachineState.STARTING)


@transaction.atomic
def store(account: ProviderAccount, listed: list[ListedMachine]) -> None:
    if not account.lock():
        raise NotFound(f"The account {account.name} has been removed.")
    ProviderAccount.objects.filter(pk=account.pk).update(listed_at=timezone.now(), error="")
    known = {each.provider_id: each for each in account.machines.select_related("host")}
    connected = Host.objects.filter(
        machine=None, connection=Connection.CONNECTED, is_key_confirmed=True
    )
    unlinked_hosts = {host.destination: host for host in connected if host.is_current}
    for provider_id, new in {each.provider_id: each for each in map(_tidy, listed)}.items():
        machine = known.pop(provider_id, None) or Machine(account=account)
        price_before = machine.dollars_per_hour
        _update(machine, new)
        if machine.host:
            _update_host(machine, machine.host, price_before)
        elif machine.state == MachineState.RUNNING:
            # A host that answers at a running machine's address is that machine.
            found = (unlinked_hosts.pop(each, None) for each in machine.destinations)
            if host := next(filter(None, found), None):
                link(machine, host)
    for machine in known.values():
        if machine.host:
            machine.state = MachineState.UNLISTED
            machine.save(update_fields=["state"])
            _update_host(machine, machine.host, machine.dollars_per_hour)
        else:
            machine.delete()


@transaction.atomic
def link(machine: Machine, host: Host) -> None:
    """From now on, the host follows this machine, and no other."""
    Machine.objects.filter(host=host).update(host=None)
    machine.host, machine.host_destination = host, host.destination
    machine.save(update_fields=["host", "host_destination"])
    _update_host(machine, host, price_before=None)
    detail = f"follows the machine {machine.label} of the account {machine.account.name}"
    record("host.changed", actor=None, subject=f"host {host.name}", detail=detail)


def forget_states(hosts: QuerySet[Host]) -> None:
    """What their provider last said of these hosts may no longer be so."""
    hosts.update(provider_state="", new_fingerprint="")


def _shows_restart(before: Machine, now: ListedMachine) -> bool:
    was_down = before.state in _NOT_STARTED
    has_changed = (before.started, before.direct) != (now.started, now.direct)
    return now.state == MachineState.RUNNING and (was_down or has_changed)


def _tidy(listed: ListedMachine) -> ListedMachine:
    text = partial(one_line, limit=_MAX_TEXT_LENGTH)
    price = listed.dollars_per_hour
    return replace(
        listed,
        dollars_per_hour=round(price, 4) if price and 0 < price <= prices.MAX_DOLLARS else None,
        provider_id=text(listed.provider_id),
        name=text(listed.name),
        gpus=text(listed.gpus),
        started=text(listed.started),
    )


def _update(machine: Machine, new: ListedMachine) -> None:
    fields = asdict(new)
    if machine.pk and _shows_restart(machine, new):
        fields["restarted_at"] = timezone.now()
    if machine.pk and not (new.dollars_per_hour and new.state == MachineState.RUNNING):
        del fields["dollars_per_hour"]
    changed = [name for name, value in fields.items() if getattr(machine, name) != value]
    for name in changed:
        setattr(machine, name, fields[name])
    machine.save(update_fields=changed if machine.pk else None)


def _update_host(machine: Machine, host: Host, price_before: float | None) -> None:
    hosts = Host.objects.filter(pk=host.pk)
    if host.destination != machine.host_destination:
        if host.destination not in machine.destinations:
            Machine.objects.filter(pk=machine.pk).update(host=None)
            forget_states(hosts)
            return
        Machine.objects.filter(pk=machine.pk).update(host_destination=host.destination)
    if host.provider_state != machine.state:
        # The time that a machine was off must not use up the time that it has to answer.
        was_off = hosts.filter(connection__in=DOWN, provider_state__in=_NOT_STARTED)
        if locked := was_off.select_for_update().first():
            connection_state.split_outage(locked)
            follower.refresh(host.pk)
        hosts.update(provider_state=machine.state)
    # Only a change is taken over, so a price that an admin has set stays until then.
    if machine.dollars_per_hour not in (None, price_before):
        prices.set_price(host, machine.dollars_per_hour, actor=None)
