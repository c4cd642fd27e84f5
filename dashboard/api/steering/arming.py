"""Approvals in advance: listing, confirming and disarming them."""

from datetime import datetime

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from configsync.arming import service
from configsync.arming.models import Arming
from configsync.arming.service import Limits
from dashboard.access import get_run, role_required, user_of
from dashboard.api.steering.push_schemas import Strict
from runs.accounts.models import Role

router = Router(tags=["arming"])
_USUAL = Limits()


class ArmRequest(Strict):
    digest: str = Field(description="The digest of the gate or the action, as you saw it")
    max_firings: int = _USUAL.max_firings
    cooldown_minutes: float = _USUAL.cooldown_minutes
    expires_in_hours: float = _USUAL.expires_in_hours

    def limits(self) -> Limits:
        return Limits(self.max_firings, self.cooldown_minutes, self.expires_in_hours)


class ArmingOut(Schema):
    id: int
    run: str = Field(alias="run.name")
    kind: str
    name: str
    description: list[str]
    state: str = Field(description="`pending` (it awaits a second admin), `armed` or `ended`")
    note: str
    armed_by: str | None = Field(None, alias="armed_by.name")
    approved_by: str | None = Field(None, alias="approved_by.name")
    limits: str
    bounds: dict[str, list[float]]
    firings: int
    max_firings: int
    cooldown_minutes: float
    expires_at: datetime

    @staticmethod
    def resolve_cooldown_minutes(arming: Arming) -> float:
        return arming.cooldown.total_seconds() / 60


class Disarmed(Schema):
    disarmed: int


@router.get("/armings", response=list[ArmingOut])
@paginate
def list_armings(request: HttpRequest, run: str = "", ended: bool = False) -> QuerySet[Arming]:
    """What is armed or awaits a second admin, newest first. `ended=true` adds the rest."""
    found = service.detailed() if ended else service.detailed().open()
    return found.filter(run=get_run(run)) if run else found


@router.post("/armings/disarm", response=Disarmed)
@role_required(Role.ADMIN)
def disarm_everything(request: HttpRequest) -> dict[str, int]:
    """Disarm every gate and action, and withdraw the approvals of trials' reverts."""
    return {"disarmed": service.disarm_all(actor=user_of(request))}


@router.post("/armings/{number}/confirm", response=ArmingOut)
@role_required(Role.ADMIN)
def confirm_arming(request: HttpRequest, number: int) -> Arming:
    """Give the second admin's approval, on a run that requires a second person."""
    service.confirm(arming := service.get(number), actor=user_of(request))
    return arming


@router.post("/armings/{number}/disarm", response=ArmingOut)
@role_required(Role.OPERATOR)
def disarm(request: HttpRequest, number: int) -> Arming:
    service.disarm(arming := service.get(number), actor=user_of(request))
    return arming
