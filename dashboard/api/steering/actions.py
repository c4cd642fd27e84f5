"""Stops and restarts of trainers: previewing, requesting, approving and arming them."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync.actions import approvals, plans, queries, triggers
from configsync.actions.launch import LaunchText
from configsync.actions.models import Action, ActionKind, Trigger
from configsync.actions.plans import Options, Plan
from configsync.arming.models import Arming
from configsync.arming.service import Target
from configsync.pushes.proposals import Proposal, propose
from configsync.repo_sync import current_config
from dashboard.access import get_run, role_required, user_of
from dashboard.api.steering import push_schemas as pushes
from dashboard.api.steering.arming import ArmingOut, ArmRequest
from runs.accounts.models import Role
from runs.models import Run
from runs.trainers import queries as trainers

router = Router(tags=["actions"])


class StopRequest(pushes.Strict):
    wait_seconds: int = Field(plans.USUAL_WAIT_SECONDS, description="How long it has to exit")
    kill: bool = Field(False, description="Send SIGKILL if it has not exited by then")
    reason: str = ""
    digest: str = Field("", description="That of a preview, to make sure that nothing has changed")

    def options(self, run: Run) -> Options:
        return Options(self.wait_seconds, self.kill)


class RestartRequest(StopRequest):
    command: str | None = Field(None, description="Quoted as for a shell. Admins only")
    folder: str | None = Field(None, description="Admins only")
    variables: dict[str, str] = Field({}, description="Added to the trainer's own. Admins only")
    output: str | None = Field(None, description="The file to append to. Admins only")
    push: pushes.PushRequest | None = Field(
        None,
        description="A push to write first, under the same approval. `{}` is the repo's values",
    )

    def options(self, run: Run) -> Options:
        more = "\n".join(f"{name}={value}" for name, value in self.variables.items()) or None
        edits = LaunchText(self.command, self.folder, output=self.output, more_variables=more)
        push = None
        if self.push:
            push = propose(current_config(run, str(self.push.config)), self.push.intent(run))
        return Options(self.wait_seconds, self.kill, edits, push=push)


class LaunchOut(Schema):
    command: str = Field(description="With secrets masked")
    folder: str
    variables: str = Field(description="A `NAME=value` on each line")
    output: str


class ActionPreview(Schema):
    kind: str
    run: str = Field(alias="run.name")
    digest: str
    pid: int | None = Field(None, alias="trainer.pid")
    trainer_command: str = Field(description="The present trainer's command, with secrets masked")
    steps: list[str]
    launch: LaunchOut | None = Field(None, alias="text")
    push: pushes.PushPreview | None = Field(None, alias="options.push")
    warnings: list[str]

    @staticmethod
    def resolve_trainer_command(plan: Plan) -> str:
        return trainers.masked(plan.run, [plan.trainer])[0].command


class ActionSummary(Schema):
    id: int
    kind: str = Field(description="`stop` or `restart`")
    state: str
    note: str
    digest: str
    run: str = Field(alias="run.name")
    pid: int | None = Field(None, alias="trainer.pid")
    slurm_job: str
    wait_seconds: int
    kill: bool
    steps: list[str]
    reason: str
    requested_by: str | None = Field(description="Null if Tailboard requested it")
    requested_at: datetime
    approved_by: str | None = Field(None, alias="approved_by.name")
    approved_at: datetime | None
    is_automatic: bool = Field(description="Tailboard requested it, because of a NaN or a crash")
    arming_id: int | None
    push_id: int | None
    new_pid: int | None = Field(None, alias="new_trainer.pid")
    resumed: bool | None = Field(description="Null until it is confirmed, or if steps cannot tell")

    @staticmethod
    def resolve_requested_by(action: Action) -> str | None:
        return action.requested_by.name if action.requested_by and not action.is_automatic else None


class ActionDetail(ActionSummary):
    launch: LaunchOut | None
    push: pushes.PushPreview | None = Field(description="What approving it would also write")
    warnings: list[str]
    timeline: list[pushes.Event]

    @staticmethod
    def resolve_launch(action: Action) -> LaunchText | None:
        return queries.launch_text(action)

    @staticmethod
    def resolve_push(action: Action) -> Proposal | None:
        offer = approvals.pending_push(action)
        return offer.proposal if offer else None

    @staticmethod
    def resolve_timeline(action: Action) -> list[Any]:
        return queries.timeline(action)


class NanSettings(Schema):
    metric: str = Field("", description="By default, the run's main metric")
    rows: int = Field(triggers.USUAL_ROWS, description="In a row")
    kill: bool = False

    def trigger(self, run: Run) -> Trigger:
        return triggers.stop_on_nan(run, self.metric, self.rows, self.kill)


class ArmNanRequest(ArmRequest, NanSettings):
    pass


class ArmPreview(Schema):
    digest: str
    description: list[str]


@router.get("/actions", response=list[ActionSummary])
@paginate
def list_actions(request: HttpRequest, run: str = "", state: str = "") -> QuerySet[Action]:
    """Stops and restarts, newest first. `state=requested` lists those that wait for approval."""
    return queries.listed(run=run, state=state)


@router.post("/runs/{name}/stop/preview", response=ActionPreview)
@role_required(Role.OPERATOR)
def preview_stop(request: HttpRequest, name: str, body: StopRequest) -> Plan:
    """What the same request would do. Nothing is recorded or signalled."""
    return _preview(request, name, ActionKind.STOP, body)


@router.post("/runs/{name}/stop", response={201: ActionDetail})
@role_required(Role.OPERATOR)
def request_stop(request: HttpRequest, name: str, body: StopRequest) -> Status[Action]:
    """Request a stop. An operator's waits for approval, and an admin's is approved at once."""
    return _request(request, name, ActionKind.STOP, body)


@router.post("/runs/{name}/restart/preview", response=ActionPreview)
@role_required(Role.OPERATOR)
def preview_restart(request: HttpRequest, name: str, body: RestartRequest) -> Plan:
    """What the same request would do. Nothing is recorded, signalled or started."""
    return _preview(request, name, ActionKind.RESTART, body)


@router.post("/runs/{name}/restart", response={201: ActionDetail})
@role_required(Role.OPERATOR)
def request_restart(request: HttpRequest, name: str, body: RestartRequest) -> Status[Action]:
    """Request a restart. What is left out is taken from the trainer's process."""
    return _request(request, name, ActionKind.RESTART, body)


@router.get("/actions/{number}", response=ActionDetail)
def get_action(request: HttpRequest, number: int) -> Action:
    return queries.get_action(number)


@router.post("/actions/{number}/approve", response=ActionDetail)
@role_required(Role.ADMIN)
def approve_action(request: HttpRequest, number: int, body: pushes.Approval) -> Action:
    """The answer is 409 if `digest` differs, or it is out of date or no longer `requested`."""
    action = queries.get_action(number)
    approvals.approve(action, digest=body.digest, actor=user_of(request))
    return action


@router.post("/actions/{number}/reject", response=ActionDetail)
@role_required(Role.ADMIN)
def reject_action(request: HttpRequest, number: int, body: pushes.Reason) -> Action:
    action = queries.get_action(number)
    approvals.reject(action, reason=body.reason, actor=user_of(request))
    return action


@router.post("/actions/{number}/cancel", response=ActionDetail)
@role_required(Role.OPERATOR)
def cancel_action(request: HttpRequest, number: int) -> Action:
    """After SIGTERM has been sent, this still prevents SIGKILL and the start."""
    approvals.cancel(action := queries.get_action(number), actor=user_of(request))
    return action


@router.get("/runs/{name}/stop-on-nan", response=ArmPreview)
def preview_stop_on_nan(request: HttpRequest, name: str, settings: Query[NanSettings]) -> Target:
    """What "stop on NaN" would do with these settings, and the digest to arm it with."""
    return triggers.target_of(run := get_run(name), settings.trigger(run))


@router.post("/runs/{name}/stop-on-nan/arm", response={201: ArmingOut})
@role_required(Role.ADMIN)
def arm_stop_on_nan(request: HttpRequest, name: str, body: ArmNanRequest) -> Status[Arming]:
    return _arm(request, run := get_run(name), body.trigger(run), body)


@router.get("/runs/{name}/restart-after-crash", response=ArmPreview)
def preview_restart_after_crash(request: HttpRequest, name: str) -> Target:
    """What it would do. The answer is 422 until a restart has been seen to resume."""
    return triggers.target_of(run := get_run(name), triggers.restart_after_crash(run))


@router.post("/runs/{name}/restart-after-crash/arm", response={201: ArmingOut})
@role_required(Role.ADMIN)
def arm_restart_after_crash(request: HttpRequest, name: str, body: ArmRequest) -> Status[Arming]:
    """`max_firings` is the most times that the trainer is restarted."""
    return _arm(request, run := get_run(name), triggers.restart_after_crash(run), body)


def _preview(request: HttpRequest, name: str, kind: str, body: StopRequest) -> Plan:
    return plans.plan(run := get_run(name), kind, body.options(run), actor=user_of(request))


def _request(request: HttpRequest, name: str, kind: str, body: StopRequest) -> Status[Action]:
    run, actor = get_run(name), user_of(request)
    action = approvals.request(
        run, kind, body.options(run), actor=actor, reason=body.reason, digest=body.digest
    )
    return Status(201, action)


def _arm(request: HttpRequest, run: Run, trigger: Trigger, body: ArmRequest) -> Status[Arming]:
    actor = user_of(request)
    return Status(201, triggers.arm(run, trigger, body.limits(), digest=body.digest, actor=actor))
