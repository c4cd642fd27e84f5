"""Mails each user who asked for it a summary, once a day at their own time."""

import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from dashboard.models import DailySummary
from dashboard.summary.contents import MAX_HOURS, Summary, summarize
from runs.accounts.models import User
from runs.alerts import downtime, outbox
from runs.alerts.models import Section
from runs.errors import TailboardError, log_and_continue
from runs.projects import get_project
from runs.text import did_you_mean, nearest, tidy_lines

# Each request and incident gets a section of its own, with its own link, up to this many.
_OWN_SECTIONS = 10


def next_time(after: datetime, at: time, zone: str) -> datetime:
    """The first moment after `after` that is `at` in the zone. Each day has exactly one."""
    today = after.astimezone(zoneinfo.ZoneInfo(zone))
    moments = (datetime.combine(today + timedelta(days), at, today.tzinfo) for days in range(3))
    return next(utc for each in moments if (utc := each.astimezone(UTC)) > after)


def subscribe(user: User, at: time, zone: str, project: str = "") -> DailySummary:
    if not user.email:
        raise TailboardError(f"{user.name} has no email address. Add one on the account's page.")
    at, zone = at.replace(second=0, microsecond=0, tzinfo=None), _zone_named(zone)
    chosen = {
        "at": at,
        "time_zone": zone,
        "project": get_project(project) if project else None,
        "due_at": next_time(timezone.now(), at, zone),
    }
    return DailySummary.objects.update_or_create(user=user, defaults=chosen)[0]


def unsubscribe(user: User) -> None:
    DailySummary.objects.filter(user=user).delete()


def subscription_of(user: User) -> DailySummary | None:
    return DailySummary.objects.filter(user=user).select_related("project").first()


def _zone_named(name: str) -> str:
    zones = {zone.casefold(): zone for zone in zoneinfo.available_timezones()}
    if zone := zones.get(name.strip().replace(" ", "_").casefold()):
        return zone
    hint = did_you_mean(nearest(name[:100], zones.values()))
    raise TailboardError(f"{name[:100]!r} is not a time zone, such as Europe/Paris or UTC.{hint}")


def send_due() -> None:
    """After days asleep, one summary covers them all, once the logs have been read."""
    due = DailySummary.objects.filter(due_at__lte=timezone.now(), user__is_active=True)
    if not (user_ids := list(due.values_list("pk", flat=True))):
        return
    if downtime.is_catching_up(downtime.record_awake()):
        return
    for user_id in user_ids:
        with log_and_continue("Could not write a daily summary"), transaction.atomic():
            for daily in due.select_for_update(skip_locked=True, of=["self"]).filter(pk=user_id):
                _send(daily)


def _send(daily: DailySummary) -> None:
    now = timezone.now()
    since = daily.covered_until or min(now, daily.due_at) - timedelta(days=1)
    hours = min(max((now - since) / timedelta(hours=1), 0.01), MAX_HOURS)
    project = daily.project.name if daily.project else ""
    summary = summarize(daily.user, hours, project=project)
    if summary.parts and daily.user.email:
        link = reverse("summary", query={"hours": f"{hours:.4g}", "project": project})
        subject = f"Summary{f' of {project}' if project else ''}: {summary.headline}"
        # The periodic check of alerts delivers it.
        outbox.write(daily.user, subject, list(_sections(summary, link)))
    daily.covered_until, daily.due_at = now, next_time(now, daily.at, daily.time_zone)
    daily.save()


def _sections(summary: Summary, link: str) -> Iterator[Section]:
    footer = "To change or stop this daily email, open the summary in Tailboard."
    yield Section("Your daily summary", [summary.headline, footer], link)
    for request in summary.waiting[:_OWN_SECTIONS]:
        whom = "you" if request.may_decide else "someone else"
        yield Section(f"Waiting for {whom}", [request.line], request.link)
    for incident in summary.incidents[:_OWN_SECTIONS]:
        yield Section("Open incident", [incident.line], incident_link=incident.link)
    for heading, entries in summary.parts:
        if entries is not summary.waiting and entries is not summary.incidents:
            yield Section(heading, tidy_lines([entry.line for entry in entries]))
        elif len(entries) > _OWN_SECTIONS:
            yield Section(
                heading, [f"The summary lists {len(entries) - _OWN_SECTIONS:,} more."], link
            )
