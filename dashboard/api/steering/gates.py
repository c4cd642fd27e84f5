"""A run's gates: how near each is to holding, and arming or resetting one."""

from dataclasses import replace

from django.http import HttpRequest
from ninja import Field, Router, Schema, Status

from configsync.arming.models import Arming
from configsync.gates import queries, service
from configsync.gates.queries import GateStatus
from configsync.gates.streaks import RowReadings
from dashboard.access import get_run, role_required, user_of
from dashboard.api.steering.arming import ArmingOut, ArmRequest
from dashboard.api.steering.push_schemas import Strict
from runs.accounts.models import Role

router = Router(tags=["gates"])


class GateOut(Schema):
    name: str
    state: str = Field(description="`counting`, `requested`, `on_trial`, `done` or `paused`")
    note: str
    when: str
    streak: int = Field(description="For how many rows in a row it has held, of `rows`")
    rows: int
    latest: RowReadings | None
    last_failure: RowReadings | None
    changes: list[str]
    computed_keys: list[str]
    trial_terms: list[str]
    push_id: int | None
    digest: str
    arming: ArmingOut | None


class GateName(Strict):
    gate: str


class ArmGate(GateName, ArmRequest):
    bounds: dict[str, tuple[float, float]] = Field(
        {}, description="For each key that the gate computes: the lowest and the highest value"
    )


@router.get("/runs/{name}/gates", response=list[GateOut])
def list_gates(request: HttpRequest, name: str) -> list[GateStatus]:
    """The run's gates, in the order of its rules."""
    return queries.of_run(get_run(name))


@router.post("/runs/{name}/gates/arm", response={201: ArmingOut})
@role_required(Role.ADMIN)
def arm_gate(request: HttpRequest, name: str, body: ArmGate) -> Status[Arming]:
    """Approve a gate's pushes in advance. The answer is 409 if `digest` is not the gate's."""
    limits, actor = replace(body.limits(), bounds=body.bounds), user_of(request)
    return Status(
        201, service.arm(get_run(name), body.gate, limits, digest=body.digest, actor=actor)
    )


@router.post("/runs/{name}/gates/reset", response=list[GateOut])
@role_required(Role.OPERATOR)
def reset_gate(request: HttpRequest, name: str, body: GateName) -> list[GateStatus]:
    """Let a gate that is paused or done count again."""
    service.reset(run := get_run(name), body.gate, actor=user_of(request))
    return queries.of_run(run)
