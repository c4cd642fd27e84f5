"""Pushes: previewing, requesting, approving and rolling them back."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Router, Status
from ninja.pagination import paginate

from configsync.pushes import approvals, bulk, policies, queries
from configsync.pushes.models import Policy, Push
from configsync.pushes.proposals import Proposal, propose
from configsync.repo_sync import current_config
from configsync.trials import service as trials
from dashboard.access import get_run, role_required, user_of
from dashboard.api.steering import push_schemas as shapes
from runs.accounts.models import Role

router = Router(tags=["pushes"])


@router.get("/pushes", response=list[shapes.PushSummary])
@paginate
def list_pushes(request: HttpRequest, run: str = "", state: str = "") -> QuerySet[Push]:
    """Newest first. `state=requested` lists the pushes that wait for approval."""
    return queries.listed(run=run, state=state)


@router.get("/runs/{name}/pushes", response=list[shapes.PushSummary])
@paginate
def list_run_pushes(request: HttpRequest, name: str) -> QuerySet[Push]:
    return queries.listed(run=get_run(name).name)


@router.post("/runs/{name}/pushes", response={201: shapes.PushDetail})
@role_required(Role.OPERATOR)
def request_push(request: HttpRequest, name: str, body: shapes.PushRequest) -> Status[Push]:
    """Request a push. An operator's waits for approval, and an admin's is approved at once.

    `values` writes those values in place of the repo's, as an override. Send the `digest` of a
    preview to make sure that the push is the one that you saw. Repeating a request while its push
    is under way returns that push.
    """
    config = current_config(get_run(name), str(body.config))
    push = approvals.request(
        config,
        body.intent(config.run),
        actor=user_of(request),
        reason=body.reason,
        digest=body.digest,
        reuse=True,
    )
    return Status(201, push)


@router.post("/runs/{name}/pushes/preview", response=shapes.PushPreview)
@role_required(Role.OPERATOR)
def preview_push(request: HttpRequest, name: str, body: shapes.PushRequest) -> Proposal:
    """What the same request would change. Nothing is recorded or written."""
    config = current_config(get_run(name), str(body.config))
    return propose(config, body.intent(config.run))


@router.post("/runs/{name}/pushes/all", response=list[shapes.RunResult])
@role_required(Role.OPERATOR)
def push_to_all(request: HttpRequest, name: str, body: shapes.AllRequest) -> list[bulk.Result]:
    """Push to every unfinished, drifted run that shares this run's repo file."""
    config = current_config(get_run(name), str(body.config))
    return bulk.push_all(config, actor=user_of(request), reason=body.reason)


@router.get("/pushes/{number}", response=shapes.PushDetail)
def get_push(request: HttpRequest, number: int) -> Push:
    return queries.get_push(number)


@router.post("/pushes/{number}/approve", response=shapes.PushDetail)
@role_required(Role.ADMIN)
def approve_push(request: HttpRequest, number: int, body: shapes.Approval) -> Push:
    """Approve a push. The answer is 409 if `digest` differs, or it is no longer `requested`."""
    push = queries.get_push(number)
    approvals.approve(push, digest=body.digest, actor=user_of(request))
    return push


@router.post("/pushes/{number}/reject", response=shapes.PushDetail)
@role_required(Role.ADMIN)
def reject_push(request: HttpRequest, number: int, body: shapes.Reason) -> Push:
    push = queries.get_push(number)
    approvals.reject(push, reason=body.reason, actor=user_of(request))
    return push


@router.post("/pushes/{number}/cancel", response=shapes.PushDetail)
@role_required(Role.OPERATOR)
def cancel_push(request: HttpRequest, number: int) -> Push:
    push = queries.get_push(number)
    approvals.cancel(push, actor=user_of(request))
    return push


@router.post("/pushes/{number}/rollback", response={201: shapes.PushDetail})
@role_required(Role.OPERATOR)
def roll_back_push(
    request: HttpRequest, number: int, body: shapes.RollbackRequest | None = None
) -> Status[Push]:
    """Request a push of the old values, whatever the repo holds. It needs the usual approval."""
    body = body or shapes.RollbackRequest()
    push = queries.get_push(number)
    actor = user_of(request)
    return Status(201, approvals.roll_back(push, actor=actor, **body.model_dump()))


@router.post("/pushes/{number}/rollback/preview", response=shapes.PushPreview)
@role_required(Role.OPERATOR)
def preview_rollback(request: HttpRequest, number: int) -> Proposal:
    """What a rollback would change. Nothing is recorded or written."""
    return propose(*approvals.rollback_intent(queries.get_push(number)))


@router.post("/pushes/{number}/keep", response=shapes.PushDetail)
@role_required(Role.ADMIN)
def keep_push(request: HttpRequest, number: int) -> Push:
    """Keep a change that did not pass its trial. A trial that is still open ends, inconclusive."""
    trials.keep(push := queries.get_push(number), actor=user_of(request))
    return push


@router.get("/runs/{name}/push-settings", response=shapes.PushSettings)
@role_required(Role.ADMIN)
def get_push_settings(request: HttpRequest, name: str) -> dict[str, Any]:
    return _settings(policies.policy_of(get_run(name)))


@router.put("/runs/{name}/push-settings", response=shapes.PushSettings)
@role_required(Role.ADMIN)
def set_push_settings(request: HttpRequest, name: str, body: shapes.PushSettings) -> dict[str, Any]:
    """Set how the run's pushes are approved, and how its trainer is told to reload.

    After a write, Tailboard sends `signal` to the process in `pid_file`, or runs `command`.
    """
    fields = body.model_dump()
    return _settings(policies.set_policy(get_run(name), **fields, actor=user_of(request)))


def _settings(policy: Policy) -> dict[str, Any]:
    return {
        "second_person": policy.second_person,
        "pid_file": policy.pid_file,
        "signal": policy.signal,
        "command": policies.command_of(policy),
    }
