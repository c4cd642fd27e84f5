"""Turning the notices that are due into one message for each recipient.

A notice is used up in the transaction that writes its messages, so it is written exactly once.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from runs import locks
from runs.accounts.models import User
from runs.alerts import message_wording, outbox, subscriptions
from runs.alerts.incidents import BATCH_DELAY, GROUP_BATCH_DELAY
from runs.alerts.message_wording import IncidentUpdate
from runs.alerts.models import Channel, Event, Incident, Kind, Message, Notice, Setup, Silence
from runs.series.summary import summaries

# A group gets this many digests in the window. Further notices wait until the window has room.
GROUP_DIGESTS = 3
GROUP_WINDOW = timedelta(minutes=15)

_CHECK_INTERVAL = timedelta(seconds=4)
_RETRY_DELAY = timedelta(seconds=20)
_REMIND_TOGETHER = timedelta(minutes=15)
_KEEP_SENT = timedelta(days=90)
_MAX_REFERENCES = 10

# A lost connection can cause these incidents, or make them look true.
_NEEDS_HOST = {
    Kind.STALLED,
    Kind.PROCESS,
    Kind.PUSH,
    Kind.INVALID_CONFIG,
    Kind.DISK,
    Kind.IDLE_HOST,
}


def write_due_messages(setup: Setup) -> None:
    now = timezone.now()
    if not Notice.objects.filter(due_at__lte=now).exists():
        return
    with transaction.atomic():
        # Two workers at once would split notices that belong in one message.
        if not locks.try_advisory_lock("dispatch"):
            return
        ready = _ready(_lock_notices(now), now)
        if not any(notice.due_at <= now for notice in ready):
            return
        updates = _updates_by_incident([notice for notice in ready if _should_send(notice)])
        for recipient, wanted in subscriptions.audience(
            [update.incident for update in updates.values()]
        ).items():
            _write(recipient, [updates[incident.pk] for incident in wanted], setup, now)
        for notice in ready:
            _mark_sent(notice, setup, now)
        Message.objects.filter(sent_at__lt=now - _KEEP_SENT).delete()


def due_before_next_check() -> datetime | None:
    now = timezone.now()
    soon = Notice.objects.filter(due_at__gt=now, due_at__lt=now + _CHECK_INTERVAL)
    first: datetime | None = soon.aggregate(first=Min("due_at"))["first"]
    return first


def _lock_notices(now: datetime) -> QuerySet[Notice]:
    """Lock the notices that are due, and those that are due soon enough to share a message."""
    due = Notice.objects.filter(due_at__lte=now)
    group = "incident__run__group"
    same_digest = Q(**{f"{group}__in": due.values(group)}, due_at__lte=now + GROUP_BATCH_DELAY)
    chosen = Q(due_at__lte=now + BATCH_DELAY) | same_digest
    if due.filter(event=Event.REMINDER, held=False).exists():
        chosen |= Q(event=Event.REMINDER, due_at__lte=now + _REMIND_TOGETHER)
    incidents = Incident.objects.filter(pk__in=Notice.objects.filter(chosen).values("pk"))
    locked = [
        *incidents.select_for_update(skip_locked=True, no_key=True).values_list("pk", flat=True)
    ]
    # Read only now, since a notice can change until its incident is locked.
    return (
        Notice.objects.filter(chosen, pk__in=locked)
        .select_related("incident__run__host", "incident__run__group", "incident__host")
        .order_by("pk")
    )


def _ready(candidates: QuerySet[Notice], now: datetime) -> list[Notice]:
    """Put off the notices that must wait, and return the rest."""
    silenced = set(Silence.objects.filter(until__gt=now).values_list("run", flat=True))
    groups = {notice.incident.run.group_id for notice in candidates if notice.incident.run}
    busy = {
        group for group in groups if group and _recent_digest_count(group, now) >= GROUP_DIGESTS
    }
    held: list[int] = []
    dropped: list[int] = []
    ready, queued = [], []
    for notice in candidates:
        incident = notice.incident
        is_silenced = incident.state == "silenced" or incident.run_id in silenced
        if notice.event != Event.RESOLVED and (is_silenced or _is_explained_by_outage(notice)):
            (dropped if incident.resolved_at else held).append(notice.pk)
        elif incident.run and incident.run.group_id in busy:
            queued.append(notice.pk)
        else:
            ready.append(notice)
    Notice.objects.filter(pk__in=dropped).delete()
    Notice.objects.filter(pk__in=held).update(due_at=now + _RETRY_DELAY, held=True)
    Notice.objects.filter(pk__in=queued).update(due_at=now + _RETRY_DELAY)
    return ready


def _recent_digest_count(group_id: int, now: datetime) -> int:
    recent = Message.objects.filter(
        incidents__run__group=group_id, created_at__gt=now - GROUP_WINDOW
    )
    return recent.values("created_at").distinct().count()


def _is_explained_by_outage(notice: Notice) -> bool:
    incident = notice.incident
    host = incident.run.host if incident.run else incident.host
    if host is None or incident.kind in (Kind.UNREACHABLE, Kind.NEW_KEY, Kind.STOPPED):
        return False
    # A reminder would claim to know that the incident still holds.
    return host.is_out_of_reach and (incident.kind in _NEEDS_HOST or notice.event == Event.REMINDER)


def _should_send(notice: Notice) -> bool:
    incident = notice.incident
    return notice.event != Event.CHANGED or incident.title not in incident.told_titles


def _updates_by_incident(ready: Sequence[Notice]) -> dict[int, IncidentUpdate]:
    runs = {notice.incident.run for notice in ready}
    found = summaries([run for run in runs if run])
    steps: dict[int | None, float | None] = {pk: summary.step for pk, summary in found.items()}
    return {n.pk: IncidentUpdate(n.incident, n.event, steps.get(n.incident.run_id)) for n in ready}


def _write(to: User | Channel, updates: list[IncidentUpdate], setup: Setup, now: datetime) -> None:
    theirs = Message.objects.filter(Q(user=to) if isinstance(to, User) else Q(channel=to))
    # Reminders do not pile up behind a message that has yet to arrive.
    undelivered = set(theirs.filter(sent_at=None).values_list("incidents", flat=True))
    updates = [n for n in updates if n.event != Event.REMINDER or n.incident.pk not in undelivered]
    if not updates:
        return
    incidents = [item.incident for item in updates]
    subject, sections = message_wording.subject(updates), message_wording.sections(updates, now)
    if setup.away_from and setup.away_until:
        sections.insert(0, message_wording.absence(setup.away_from, setup.away_until))
    openings = theirs.filter(incidents__in=incidents).values("incidents").annotate(first=Min("pk"))
    follows = list(theirs.filter(pk__in=openings.values("first")).order_by("pk")[:_MAX_REFERENCES])
    thread = follows[-1].thread if follows else f"incident {incidents[0].pk}"
    message = outbox.write(to, subject, sections, follows=follows, thread=thread, created_at=now)
    message.incidents.add(*incidents)


def _mark_sent(notice: Notice, setup: Setup, now: datetime) -> None:
    incident = notice.incident
    if incident.title not in incident.told_titles:
        incident.told_titles.append(incident.title)
        if notice.event == Event.CHANGED:
            # Whoever acknowledged it had not seen this.
            incident.acknowledged_at, incident.acknowledged_by = None, ""
        incident.save(update_fields=["told_titles", "acknowledged_at", "acknowledged_by"])
    is_often_intended = incident.kind in (Kind.ENDED, Kind.STOPPED)
    is_settled = incident.resolved_at or incident.acknowledged_at or is_often_intended
    if is_settled or not setup.reminder_hours:
        Notice.objects.filter(pk=notice.pk).delete()
    else:
        due_at = now + timedelta(hours=setup.reminder_hours)
        Notice.objects.filter(pk=notice.pk).update(event=Event.REMINDER, due_at=due_at, held=False)
