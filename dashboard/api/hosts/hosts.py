"""Hosts: adding and changing them, testing their connections, and browsing their files."""

from datetime import datetime
from enum import StrEnum

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from dashboard.queries import host_files
from dashboard.queries.host_checks import check_host
from runs.accounts.models import Role
from runs.hosts import connections, diagnostics, key_confirmation, registry
from runs.hosts.models import Gap, Host

router = Router(tags=["hosts"])


class HostOut(Schema):
    name: str
    destination: str
    fingerprint: str
    system_ssh: bool
    interval_seconds: float
    connection: str = Field(alias="state")
    connection_since: datetime
    error: str = Field(alias="trouble")
    polled_at: datetime | None
    watched_since: datetime | None
    is_key_confirmed: bool = Field(True, description="While it is false, the host is only read")
    fingerprint_to_confirm: str = Field("", description="Of a new key that waits for an admin")
    provider_state: str = Field("", description="What its provider last reported, if it has one")
    follower: str = Field(description="The worker that polls the host")


class LineIn(Schema):
    name: str
    line: str
    passphrase: str = ""
    system_ssh: bool = False


class HostIn(LineIn):
    trust: str = Field("", description="The host key's fingerprint, `SHA256:…`.")
    interval_seconds: float | None = None


class AddedOut(Schema):
    host: HostOut
    created: bool
    pinned: str
    warnings: list[str]


class Standing(StrEnum):
    # This is `key_confirmation.HostKeyStatus`, under the name that generated clients know.
    PINNED = "pinned"
    KNOWN = "known"
    NEW = "new"
    CHANGED = "changed"


class OfferOut(Schema):
    fingerprint: str
    standing: Standing
    needs_confirmation: bool
    text: str


class IntervalIn(Schema):
    interval_seconds: float


class PathsIn(Schema):
    read: list[str] = []
    write: list[str] = []


class LineTestIn(PathsIn):
    line: str
    system_ssh: bool = False


class CheckOut(Schema):
    step: str
    result: diagnostics.Result
    text: str
    cause: str


class GapOut(Schema):
    start: datetime
    end: datetime
    cause: str


class KeyOut(Schema):
    public_key: str


@router.get("/hosts", response=list[HostOut])
@paginate
def list_hosts(request: HttpRequest) -> QuerySet[Host]:
    return Host.objects.listed()


@router.post("/hosts", response={200: AddedOut, 201: AddedOut})
@role_required(Role.ADMIN)
def add_host(request: HttpRequest, body: HostIn) -> Status:
    """Add a host, or give an existing one a new `line`: an ssh, kubectl or docker command.

    A host key that is seen for the first time is remembered. If the key has changed, the answer is
    409, unless `trust` is the new key's fingerprint.
    """
    added = registry.add(**body.model_dump(), actor=user_of(request))
    return Status(201 if added.created else 200, added)


@router.get("/hosts/{name}", response=HostOut)
def get_host(request: HttpRequest, name: str) -> Host:
    return registry.named(name)


@router.patch("/hosts/{name}", response=HostOut)
@role_required(Role.ADMIN)
def change_host(request: HttpRequest, name: str, body: IntervalIn) -> Host:
    host = registry.named(name)
    registry.set_interval(host, body.interval_seconds, actor=user_of(request))
    return host


@router.delete("/hosts/{name}", response={204: None})
@role_required(Role.ADMIN)
def remove_host(request: HttpRequest, name: str) -> Status:
    registry.remove(registry.named(name), actor=user_of(request))
    return Status(204, None)


@router.post("/hosts/{name}/pause", response=HostOut)
@role_required(Role.ADMIN)
def pause_host(request: HttpRequest, name: str) -> Host:
    host = registry.named(name)
    registry.pause(host, actor=user_of(request))
    return host


@router.post("/hosts/{name}/resume", response=HostOut)
@role_required(Role.ADMIN)
def resume_host(request: HttpRequest, name: str) -> Host:
    host = registry.named(name)
    registry.resume(host, actor=user_of(request))
    return host


@router.post("/hosts/{name}/test", response=list[CheckOut])
@role_required(Role.ADMIN)
def test_host(request: HttpRequest, name: str, body: PathsIn) -> list[diagnostics.Check]:
    """Test the connection, and the given paths or else those of the host's runs."""
    return check_host(registry.named(name), body.read, body.write)


@router.get("/hosts/{name}/gaps", response=list[GapOut])
@paginate
def list_gaps(request: HttpRequest, name: str) -> QuerySet[Gap]:
    """The periods in which the host was not polled, latest first."""
    return registry.named(name).gaps.order_by("-end")


@router.get("/hosts/{name}/files", response=host_files.Place, tags=["runs"])
@role_required(Role.OPERATOR)
def browse(request: HttpRequest, name: str, path: str = "") -> host_files.Place:
    """List a folder on the host, with the logs and configs under it, or preview a file."""
    return host_files.browse(registry.named(name), path, actor=user_of(request))


@router.post("/ssh/scan", response=OfferOut)
@role_required(Role.ADMIN)
def scan_line(request: HttpRequest, body: LineIn) -> key_confirmation.PresentedKey:
    """The host key that Tailboard would remember if this host were added."""
    registry.check_name(body.name)
    return key_confirmation.examine(**body.model_dump())


@router.post("/ssh/test", response=list[CheckOut])
@role_required(Role.ADMIN)
def test_line(request: HttpRequest, body: LineTestIn) -> list[diagnostics.Check]:
    """Test an ssh command, without adding its host."""
    return diagnostics.of_line(**body.model_dump())


@router.get("/ssh/key", response=KeyOut)
def own_key(request: HttpRequest) -> KeyOut:
    """Tailboard's own public SSH key."""
    return KeyOut(public_key=connections.public_key())
