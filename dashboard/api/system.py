"""Tailboard's own state, its retention settings, and its audit log."""

from datetime import date

from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema
from ninja.pagination import paginate
from pydantic import StrictInt

from dashboard.access import role_required, user_of
from dashboard.api.steering.push_schemas import Event
from dashboard.responses import download
from dashboard.system import retention
from dashboard.system.report import Report, report
from runs.accounts.models import Role
from runs.audit import search
from runs.audit.models import AuditEvent

router = Router(tags=["system"])


@router.get("/system", response=Report)
def system(request: HttpRequest) -> Report:
    """The workers, the queues, how far behind reading is and, for an admin, the last errors."""
    return report(with_errors=user_of(request).is_admin)


class RetentionDays(Schema):
    days: dict[str, StrictInt | None] = Field(description="By kind of data. `null` is for ever.")


@router.get("/system/retention", response=RetentionDays)
@role_required(Role.ADMIN)
def get_retention(request: HttpRequest) -> RetentionDays:
    return RetentionDays(days=retention.current())


@router.patch("/system/retention", response=RetentionDays)
@role_required(Role.ADMIN)
def change_retention(request: HttpRequest, body: RetentionDays) -> RetentionDays:
    """Change the kinds that are given. What is older is deleted within an hour."""
    retention.change(body.days, actor=user_of(request))
    return RetentionDays(days=retention.current())


@router.post("/system/retention/preview", response=dict[str, int])
@role_required(Role.ADMIN)
def preview_retention(request: HttpRequest, body: RetentionDays) -> dict[str, int]:
    """At most how many items of each kind would be deleted now, with these changes."""
    return retention.preview(body.days)


class AuditFilter(Schema):
    action: str = ""
    actor: str = ""
    run: str = ""
    text: str = ""
    since: date | None = None
    until: date | None = None


@router.get("/audit", response=list[Event], tags=["audit"])
@paginate
def list_audit_events(request: HttpRequest, wanted: Query[AuditFilter]) -> QuerySet[AuditEvent]:
    """Newest first. `action` is one such as `push.approved`, or a family such as `push`."""
    return search.matching(search.Filter(**wanted.model_dump()))


@router.get("/audit/export", tags=["audit"])
def export_audit_events(request: HttpRequest, wanted: Query[AuditFilter]) -> StreamingHttpResponse:
    """The audit log as CSV, oldest first."""
    return download(search.as_csv(search.Filter(**wanted.model_dump())), search.FILENAME)
