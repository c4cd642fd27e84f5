"""An admin's changes to provider accounts, and adding one of an account's machines as a host."""

import re
from itertools import chain, count

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.text import slugify

from runs import crypto
from runs.accounts.models import User
from runs.audit.events import readable, record
from runs.errors import Conflict, Forbidden, NotFound, TailboardError
from runs.hosts import registry
from runs.hosts.models import LOCAL, Host, MachineState
from runs.providers import checks, fetching, machines
from runs.providers.models import Machine, ProviderAccount, ProviderName
from runs.providers.restarts import line_to
from runs.text import one_line, sanitize


def get_account(name: str) -> ProviderAccount:
    if (account := ProviderAccount.objects.filter(name=sanitize(name)).first()) is None:
        raise NotFound(f"There is no provider account named {name!r}.")
    return account


def get_machine(account: ProviderAccount, id_or_name: str) -> Machine:
    wanted, listed = sanitize(id_or_name), account.machines
    found = list(listed.filter(provider_id=wanted) or listed.filter(name=wanted).exclude(name=""))
    if not found:
        raise NotFound(f"The account {account.name} lists no machine {id_or_name!r}.")
    if len(found) > 1:
        ids = ", ".join(machine.provider_id for machine in found)
        raise TailboardError(f"Several machines are named {id_or_name!r}. Give an id: {ids}.")
    return found[0]


def add(
    provider: str, api_key: str, *, actor: User, name: str = "", read_after_restart: bool = False
) -> ProviderAccount:
    """Nothing is saved unless the key can list the machines. The default name is the provider's."""
    _require_admin(actor)
    if provider not in ProviderName.values:
        raise TailboardError(f"The provider must be {' or '.join(ProviderName.values)}.")
    name, api_key = name.strip() or str(provider), _checked_key(api_key)
    if not re.fullmatch(r"\w[\w-]{0,49}", name):
        raise TailboardError(
            f"{one_line(name, 60)!r} cannot name an account: use up to 50 letters, digits, _ and -."
        )
    listed = fetching.list_machines(provider, api_key)
    account = ProviderAccount(name=name, provider=provider, read_after_restart=read_after_restart)
    account.sealed_api_key, account.listed_at = crypto.encrypt(api_key.encode()), timezone.now()
    with transaction.atomic():
        try:
            with transaction.atomic():
                account.save()
        except IntegrityError:
            raise Conflict(f"There is already an account named {name!r}; give a name.") from None
        _record("provider.added", account, actor, _restart_setting(read_after_restart))
        machines.store(account, listed)
    return account


def replace_key(account: ProviderAccount, api_key: str, *, actor: User) -> None:
    """The old key stays unless the new one can list the machines."""
    _require_admin(actor)
    api_key = _checked_key(api_key)
    listed = fetching.list_machines(account.provider, api_key)
    with transaction.atomic():
        this = ProviderAccount.objects.filter(pk=account.pk)
        this.update(sealed_api_key=crypto.encrypt(api_key.encode()), busy_until=None)
        machines.store(account, listed)
        _record("provider.changed", account, actor, "new API key")


@transaction.atomic
def set_read_after_restart(account: ProviderAccount, is_on: bool, *, actor: User) -> None:
    _require_admin(actor)
    other = ProviderAccount.objects.filter(pk=account.pk).exclude(read_after_restart=is_on)
    if other.update(read_after_restart=is_on):
        _record("provider.changed", account, actor, _restart_setting(is_on))


@transaction.atomic
def remove(account: ProviderAccount, *, actor: User) -> None:
    """Its hosts stay, at the addresses that they have now."""
    _require_admin(actor)
    if account.lock():
        machines.forget_states(Host.objects.filter(machine__account=account))
        _record("provider.removed", account, actor)
        account.delete()


def add_host(
    account: ProviderAccount, id_or_name: str, *, actor: User, name: str = "", trust: str = ""
) -> registry.Added:
    """Add a machine as a host. A host that has this name keeps its runs, and moves to it."""
    _require_admin(actor)
    # An address from an old list may be someone else's machine by now.
    checks.refresh(account)
    machine = get_machine(account, id_or_name)
    if machine.host:
        raise Conflict(f"{machine.label} is already the host {machine.host.name}.")
    if machine.state != MachineState.RUNNING:
        raise Conflict(f"{machine.label} is {machine.state}. It can be added while it is running.")
    if not machine.destinations:
        raise Conflict(
            f"{account.get_provider_display()} lists no SSH address for {machine.label}."
        )
    line = line_to(machine.destinations[0])
    added = registry.add(name or host_name_for(machine), line, actor=actor, trust=trust)
    with transaction.atomic():
        if account.lock():
            machines.link(get_machine(account, machine.provider_id), added.host)
    added.host.refresh_from_db()
    return added


def host_name_for(machine: Machine) -> str:
    """A name that no host has."""
    stem = (slugify(machine.name) or slugify(f"{machine.account.provider} {machine.provider_id}"))[
        :80
    ]
    taken = {LOCAL, *Host.objects.values_list("name", flat=True)}
    choices = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in choices if name not in taken)


def _checked_key(api_key: str) -> str:
    if not re.fullmatch(r"[!-~]{1,500}", api_key := api_key.strip()):
        raise TailboardError("Paste the API key alone: one word, as the provider showed it.")
    return api_key


def _require_admin(actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can use provider accounts.")


def _restart_setting(is_on: bool) -> str:
    return f"read on after a restart: {readable(is_on)}"


def _record(action: str, account: ProviderAccount, actor: User, detail: str = "") -> None:
    record(action, actor=actor, subject=f"provider account {account.name}", detail=detail)
