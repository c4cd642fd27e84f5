"""The summary of the last hours, and the form for getting it by email each day."""

import zoneinfo

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from dashboard.access import user_of
from dashboard.summary import contents, mailing
from runs.errors import TailboardError
from runs.models import Project

_PERIODS = {12: "12 hours", 24: "24 hours", 72: "3 days", 168: "7 days"}


def summary(request: HttpRequest) -> HttpResponse:
    user, project = user_of(request), request.GET.get("project", "")
    try:
        hours = float(request.GET.get("hours") or 12)
    except ValueError:
        raise TailboardError("Give the summary's hours as a number, such as 12.") from None
    context = {
        "tab": "summary",
        "summary": contents.summarize(user, hours, project=project),
        "hours": hours,
        "periods": ({hours: f"{hours:g} hours"} | _PERIODS).items(),
        "project": project,
        "projects": Project.objects.order_by("name").values_list("name", flat=True),
        "daily": mailing.subscription_of(user),
        "zones": sorted(zoneinfo.available_timezones()),
    }
    return render(request, "summary/page.html", context)


@require_POST
def set_email(request: HttpRequest) -> HttpResponse:
    user, sent = user_of(request), request.POST
    if "stop" in sent:
        mailing.unsubscribe(user)
        messages.success(request, "You no longer get the daily summary.")
        return redirect("summary")
    try:
        at = forms.TimeField().clean(sent.get("at"))
    except forms.ValidationError:
        raise TailboardError("Give a time of day, such as 08:00.") from None
    daily = mailing.subscribe(user, at, sent.get("time_zone", ""), sent.get("project", ""))
    messages.success(request, f"You get the summary each day at {at:%H:%M}, {daily.time_zone}.")
    return redirect("summary")


urlpatterns = [
    path("summary/", summary, name="summary"),
    path("account/summary-email/", set_email, name="summary_email"),
]
