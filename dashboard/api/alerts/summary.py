"""A summary of the last hours, and the daily email with it."""

from datetime import datetime, time

from django.http import HttpRequest
from ninja import Field, Router, Schema

from dashboard.access import user_of
from dashboard.models import DailySummary
from dashboard.summary import contents, mailing
from runs.alerts.backends import mail
from runs.errors import NotFound

router = Router(tags=["summary"])


class DailySummaryIn(Schema, extra="forbid"):
    at: time = Field(description="The time of day, such as `08:00`")
    time_zone: str = Field("UTC", description="Such as `Europe/Paris`")
    project: str = Field("", description="Empty for all projects")


class DailySummaryOut(Schema):
    at: time
    time_zone: str
    project: str = Field("", alias="project.name")
    email: str = Field(alias="user.email")
    due_at: datetime
    is_email_set_up: bool

    @staticmethod
    def resolve_is_email_set_up(daily: DailySummary) -> bool:
        return mail.is_set_up()


@router.get("/summary", response=contents.Summary)
def get_summary(
    request: HttpRequest, hours: float = 12, project: str = "", group: str = ""
) -> contents.Summary:
    """What ended in the last `hours` and why, what is best, and what waits for a person."""
    return contents.summarize(user_of(request), hours, project=project, group=group)


@router.get("/me/summary-email", response=DailySummaryOut)
def get_summary_email(request: HttpRequest) -> DailySummary:
    if daily := mailing.subscription_of(user_of(request)):
        return daily
    raise NotFound("You get no daily summary.")


@router.put("/me/summary-email", response=DailySummaryOut)
def set_summary_email(request: HttpRequest, body: DailySummaryIn) -> DailySummary:
    """Get the summary by email each day. Each one covers the time since the one before."""
    return mailing.subscribe(user_of(request), body.at, body.time_zone, body.project)


@router.delete("/me/summary-email", response={204: None})
def stop_summary_email(request: HttpRequest) -> None:
    mailing.unsubscribe(user_of(request))
