"""Accounts at RunPod and Vast.ai, their machines, and new host keys. No reply holds an API key."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from dashboard.api.hosts.hosts import AddedOut
from runs.accounts.models import Role
from runs.hosts import registry
from runs.hosts.models import MachineState
from runs.providers import accounts, checks, restarts
from runs.providers.models import Machine, ProviderAccount, ProviderName

router = Router(tags=["hosts"])

_READ_AFTER_RESTART = (
    "After a restart that the provider reports, read the host under its new key at once. Nothing "
    "on it is changed until an admin confirms the key"
)


class ProviderAccountIn(Schema, extra="forbid"):
    provider: ProviderName
    api_key: str = Field(description="A read-only key is enough")
    name: str = Field("", description="By default, the provider's")
    read_after_restart: bool = Field(False, description=_READ_AFTER_RESTART)


class ProviderAccountChanges(Schema, extra="forbid"):
    """Only the fields that are sent change."""

    api_key: str | None = None
    read_after_restart: bool | None = Field(None, description=_READ_AFTER_RESTART)


class ProviderAccountOut(Schema):
    name: str
    provider: ProviderName
    read_after_restart: bool
    listed_at: datetime = Field(description="When its machines were last listed")
    error: str = Field(description="Why the latest try to list them failed")


class MachineOut(Schema):
    id: str = Field(alias="provider_id")
    name: str
    state: MachineState
    gpus: str
    dollars_per_hour: float | None
    destinations: list[str] = Field(description="Its SSH addresses, the direct one first")
    host: str | None = Field(None, alias="host.name")


class MachineHostIn(Schema, extra="forbid"):
    machine: str = Field(description="Its id or name")
    name: str = Field("", description="The host's name. By default, it is made from the machine's")
    trust: str = Field("", description="Accept only the host key with this fingerprint")


class FingerprintIn(Schema, extra="forbid"):
    fingerprint: str = Field(description="The host's `fingerprint_to_confirm`")


@router.get("/provider-accounts", response=list[ProviderAccountOut])
@role_required(Role.ADMIN)
@paginate
def list_provider_accounts(request: HttpRequest) -> QuerySet[ProviderAccount]:
    return ProviderAccount.objects.order_by("name")


@router.post("/provider-accounts", response={201: ProviderAccountOut})
@role_required(Role.ADMIN)
def add_provider_account(request: HttpRequest, body: ProviderAccountIn) -> Status[ProviderAccount]:
    """The account is saved only if the key can list its machines."""
    return Status(201, accounts.add(**body.dict(), actor=user_of(request)))


@router.patch("/provider-accounts/{name}", response=ProviderAccountOut)
@role_required(Role.ADMIN)
def change_provider_account(
    request: HttpRequest, name: str, body: ProviderAccountChanges
) -> ProviderAccount:
    account, actor = accounts.get_account(name), user_of(request)
    if body.api_key is not None:
        accounts.replace_key(account, body.api_key, actor=actor)
    if body.read_after_restart is not None:
        accounts.set_read_after_restart(account, body.read_after_restart, actor=actor)
    return accounts.get_account(name)


@router.delete("/provider-accounts/{name}", response={204: None})
@role_required(Role.ADMIN)
def remove_provider_account(request: HttpRequest, name: str) -> Status[None]:
    """Forget the account and its key. Its hosts and its machines stay."""
    accounts.remove(accounts.get_account(name), actor=user_of(request))
    return Status(204, None)


@router.post("/provider-accounts/{name}/refresh", response=ProviderAccountOut)
@role_required(Role.ADMIN)
def refresh_provider_account(request: HttpRequest, name: str) -> ProviderAccount:
    """List its machines now."""
    checks.refresh(accounts.get_account(name))
    return accounts.get_account(name)


@router.get("/provider-accounts/{name}/machines", response=list[MachineOut])
@role_required(Role.ADMIN)
@paginate
def list_machines(request: HttpRequest, name: str) -> QuerySet[Machine]:
    """Its machines as they were last listed."""
    return accounts.get_account(name).machines.select_related("host").order_by("name", "pk")


@router.post("/provider-accounts/{name}/hosts", response={200: AddedOut, 201: AddedOut})
@role_required(Role.ADMIN)
def add_machine_as_host(request: HttpRequest, name: str, body: MachineHostIn) -> Status:
    """Add a running machine as a host, which then follows its address and price."""
    account, actor = accounts.get_account(name), user_of(request)
    added = accounts.add_host(account, body.machine, name=body.name, trust=body.trust, actor=actor)
    return Status(201 if added.created else 200, added)


@router.post("/hosts/{name}/confirm-key", response=AddedOut)
@role_required(Role.ADMIN)
def confirm_host_key(request: HttpRequest, name: str, body: FingerprintIn) -> registry.Added:
    """Trust the key that the host has had since its restart."""
    return restarts.confirm_key(registry.named(name), body.fingerprint, actor=user_of(request))
