"""Follows a host to its new address after a restart, and handles the host key that it shows there.

No provider vouches for a host key. So a new key is only ever trusted by an admin.
"""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, TailboardError
from runs.hosts import connection_state, follower, key_confirmation, registry
from runs.hosts.key_confirmation import HostKeyStatus
from runs.hosts.models import DOWN, Connection, Host, MachineState
from runs.providers.models import Machine, ProviderAccount
from runs.remote.line import SshLine, parse

# A direct address can be listed some time after the proxy's. Moving twice would cost two keys.
_DIRECT_ADDRESS_DELAY = timedelta(minutes=3)


def follow_hosts(account: ProviderAccount) -> None:
    """Call it just after the account's machines were listed. A host that answers is left alone."""
    running = account.machines.filter(state=MachineState.RUNNING, host__connection__in=DOWN)
    for machine in running.select_related("host", "account"):
        assert machine.host is not None
        _follow(machine, machine.host)


def confirm_key(host: Host, fingerprint: str, *, actor: User) -> registry.Added:
    """Trust the key with this fingerprint, if it is the one that the host shows now."""
    if not actor.is_admin:
        raise Forbidden("Only an admin can confirm a host key.")
    if not host.fingerprint_to_confirm:
        raise Conflict(f"{host.name} has no new host key that waits for confirmation.")
    if not fingerprint.strip():
        raise TailboardError("Give the fingerprint of the key to confirm.")
    return registry.add(
        host.name, host.line, actor=actor, trust=fingerprint, system_ssh=host.system_ssh
    )


def line_to(destination: str, host: Host | None = None) -> str:
    """An ssh line for the destination. It keeps the key file and other options of the host's."""
    user, _, place = destination.rpartition("@")
    address, _, port = place.rpartition(":")
    options = [("User", user), ("Port", port)]
    if host is None:
        return str(SshLine(address, tuple(options)))
    old = parse(host.line)
    options += [pair for pair in old.options if pair[0] not in ("User", "Port", "HostName")]
    if f"@{old.host}:" in host.destination:
        return str(SshLine(address, tuple(options)))
    # An alias is kept for the settings that the SSH config gives it.
    return str(SshLine(old.host, (*options, ("HostName", address))))


def _follow(machine: Machine, host: Host) -> None:
    destination = _destination_for(machine, host)
    has_moved = destination != host.destination
    if not destination or not (has_moved or host.connection == Connection.NEW_KEY):
        return
    line = line_to(destination, host) if has_moved else host.line
    shown = _with_new_key(host, line)
    fields: dict[str, object] = {"new_fingerprint": shown.fingerprint if shown else ""}
    changes = []
    if has_moved:
        fields |= {"line": line, "destination": destination}
        changes.append(f"moved to {destination}, as {machine.account.name} reports")
    if shown and _may_read_on(machine, host):
        fields |= {"key": shown.key, "is_key_confirmed": False}
        changes.append(f"read under the unconfirmed key {shown.fingerprint}")
    with transaction.atomic():
        # An admin may have changed or paused the host while its key was fetched.
        same = Host.objects.filter(pk=host.pk, line=host.line, key=host.key, connection__in=DOWN)
        if not machine.account.lock() or (locked := same.select_for_update().first()) is None:
            return
        same.update(**fields)
        if changes:
            Machine.objects.filter(pk=machine.pk).update(host_destination=destination)
            connection_state.interrupt(locked, Connection.CONNECTING)
            follower.refresh(host.pk)
            detail = "; ".join(changes)
            record("host.changed", actor=None, subject=f"host {host.name}", detail=detail)


def _destination_for(machine: Machine, host: Host) -> str:
    """Empty while the machine has no address that is worth moving to."""
    if host.destination in machine.destinations:
        return host.destination
    restarted_at = machine.restarted_at
    is_early = restarted_at and timezone.now() - restarted_at < _DIRECT_ADDRESS_DELAY
    return machine.direct or ("" if is_early else machine.proxy)


def _with_new_key(host: Host, line: str) -> Host | None:
    """The host with the key that it shows on this line, if it answers and only that key is new."""
    with suppress(TailboardError):
        offer = key_confirmation.examine(host.name, line, system_ssh=host.system_ssh)
        is_new = offer.standing == HostKeyStatus.CHANGED and offer.host.key != host.key
        if is_new and offer.host.jump_keys == host.jump_keys:
            return offer.host
    return None


def _may_read_on(machine: Machine, host: Host) -> bool:
    """Only a restart since the host last answered can explain a new key."""
    if not (machine.account.read_after_restart and machine.restarted_at):
        return False
    return host.polled_at is None or host.polled_at < machine.restarted_at
