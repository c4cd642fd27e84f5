from datetime import date
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Query, Router, Schema, Status
from ninja.pagination import paginate

from configsync.pushes import approvals, policies, queries, siblings
from configsync.pushes.catching_up import current_config
from configsync.pushes.models import Policy, Push
from configsync.pushes.proposals import Proposal, propose
from dashboard.access import role_required, run_named, user_of
from dashboard.api import push_schemas as shapes
from dashboard.responses import download
from runs.accounts.models import Role
from runs.audit import search
from runs.audit.models import AuditEvent

router = Router(tags=["pushes"])


@router.get("/pushes", response=list[shapes.PushSummary])
@paginate
def list_pushes(request: HttpRequest, run: str = "", state: str = "") -> QuerySet[Push]:
    """Newest first. `state=requested` is the approvals inbox."""
    return queries.listed(run=run, state=state)


@router.get("/runs/{name}/pushes", response=list[shapes.PushSummary])
@paginate
def list_run_pushes(request: HttpRequest, name: str) -> QuerySet[Push]:
    return queries.listed(run=run_named(name).name)


@router.post("/runs/{name}/pushes", response={201: shapes.PushDetail})
@role_required(Role.OPERATOR)
def request_push(request: HttpRequest, name: str, body: shapes.PushRequest) -> Status[Push]:
    """An operator's push is `requested`, and an admin's is approved at once.

    `values` proposes an override. `digest`, from a preview, makes sure that this is that push.
    """
    config = current_config(run_named(name), str(body.config))
    push = approvals.request(
        config, body.intent(), actor=user_of(request), reason=body.reason, digest=body.digest
    )
    return Status(201, push)


@router.post("/runs/{name}/pushes/preview", response=shapes.PushPreview)
@role_required(Role.OPERATOR)
def preview_push(request: HttpRequest, name: str, body: shapes.PushRequest) -> Proposal:
    """What the same request would change. Nothing is recorded or written."""
    return propose(current_config(run_named(name), str(body.config)), body.intent())


@router.post("/runs/{name}/pushes/all", response=list[shapes.RunResult])
@role_required(Role.OPERATOR)
def push_to_all(request: HttpRequest, name: str, body: shapes.AllRequest) -> list[siblings.Result]:
    """Push to every unfinished, drifted run that shares this run's repo file."""
    config = current_config(run_named(name), str(body.config))
    return siblings.push_all(config, actor=user_of(request), reason=body.reason)


@router.get("/pushes/{number}", response=shapes.PushDetail)
def get_push(request: HttpRequest, number: int) -> Push:
    return queries.push_numbered(number)


@router.post("/pushes/{number}/approve", response=shapes.PushDetail)
@role_required(Role.ADMIN)
def approve_push(request: HttpRequest, number: int, body: shapes.Approval) -> Push:
    """409 if the digest differs, or the push is no longer `requested`."""
    push = queries.push_numbered(number)
    approvals.approve(push, digest=body.digest, actor=user_of(request))
    return push


@router.post("/pushes/{number}/reject", response=shapes.PushDetail)
@role_required(Role.ADMIN)
def reject_push(request: HttpRequest, number: int, body: shapes.Reason) -> Push:
    push = queries.push_numbered(number)
    approvals.reject(push, reason=body.reason, actor=user_of(request))
    return push


@router.post("/pushes/{number}/cancel", response=shapes.PushDetail)
@role_required(Role.OPERATOR)
def cancel_push(request: HttpRequest, number: int) -> Push:
    push = queries.push_numbered(number)
    approvals.cancel(push, actor=user_of(request))
    return push


@router.post("/pushes/{number}/rollback", response={201: shapes.PushDetail})
@role_required(Role.OPERATOR)
def roll_back_push(
    request: HttpRequest, number: int, body: shapes.RollbackRequest | None = None
) -> Status[Push]:
    """A new push of the old values, whatever the repo holds. It is approved like any other."""
    body = body or shapes.RollbackRequest()
    push = queries.push_numbered(number)
    actor = user_of(request)
    return Status(201, approvals.roll_back(push, actor=actor, **body.model_dump()))


@router.get("/runs/{name}/push-settings", response=shapes.PushSettings)
@role_required(Role.ADMIN)
def get_push_settings(request: HttpRequest, name: str) -> dict[str, Any]:
    return _settings(policies.policy_of(run_named(name)))


@router.put("/runs/{name}/push-settings", response=shapes.PushSettings)
@role_required(Role.ADMIN)
def set_push_settings(request: HttpRequest, name: str, body: shapes.PushSettings) -> dict[str, Any]:
    """The reload step is `signal` to the process in `pid_file`, or `command`."""
    fields = body.model_dump()
    return _settings(policies.set_policy(run_named(name), **fields, actor=user_of(request)))


def _settings(policy: Policy) -> dict[str, Any]:
    return {
        "second_person": policy.second_person,
        "pid_file": policy.pid_file,
        "signal": policy.signal,
        "command": policies.command_of(policy),
    }


class AuditFilter(Schema):
    action: str = ""
    actor: str = ""
    run: str = ""
    text: str = ""
    since: date | None = None
    until: date | None = None


@router.get("/audit", response=list[shapes.Event], tags=["audit"])
@paginate
def list_audit_events(request: HttpRequest, wanted: Query[AuditFilter]) -> QuerySet[AuditEvent]:
    """Newest first. `action` is one such as `push.approved`, or a family such as `push`."""
    return search.matching(search.Filter(**wanted.model_dump()))


@router.get("/audit/export", tags=["audit"])
def export_audit_events(request: HttpRequest, wanted: Query[AuditFilter]) -> StreamingHttpResponse:
    """As CSV, oldest first."""
    return download(search.as_csv(search.Filter(**wanted.model_dump())), search.FILENAME)
