from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard.access import role_required, user_of
from dashboard.host_checks import check_host
from runs.accounts.models import Role
from runs.hosts import checkup, connections, registry, trust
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
    follower: str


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


class OfferOut(Schema):
    fingerprint: str
    standing: trust.Standing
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
    result: checkup.Result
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
    """Add a host, or give one a new line.

    A key seen for the first time is pinned. A changed one answers 409 unless `trust` names it.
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
def test_host(request: HttpRequest, name: str, body: PathsIn) -> list[checkup.Check]:
    """Test the connection, and the given paths or else those of the host's runs."""
    return check_host(registry.named(name), body.read, body.write)


@router.get("/hosts/{name}/gaps", response=list[GapOut])
@paginate
def list_gaps(request: HttpRequest, name: str) -> QuerySet[Gap]:
    """The times in which the host was not polled, latest first."""
    return registry.named(name).gaps.order_by("-end")


@router.post("/ssh/scan", response=OfferOut)
@role_required(Role.ADMIN)
def scan_line(request: HttpRequest, body: LineIn) -> trust.Offer:
    """The key that adding this host would pin."""
    registry.check_name(body.name)
    return trust.examine(**body.model_dump())


@router.post("/ssh/test", response=list[CheckOut])
@role_required(Role.ADMIN)
def test_line(request: HttpRequest, body: LineTestIn) -> list[checkup.Check]:
    """Test an ssh line, without adding it."""
    return checkup.of_line(**body.model_dump())


@router.get("/ssh/key", response=KeyOut)
def own_key(request: HttpRequest) -> KeyOut:
    """The public half of the instance's own SSH key."""
    return KeyOut(public_key=connections.public_key())
