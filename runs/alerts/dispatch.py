"""Turning the notices that are due into one message for each recipient.

A notice is spent in the transaction that writes its messages, so each is told exactly once.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from runs.accounts.models import User
from runs.alerts import notices, subscriptions, turns, wording
from runs.alerts.incidents import GATHER, GROUP_GATHER
from runs.alerts.models import Channel, Event, Incident, Kind, Message, Notice, Setup, Silence
from runs.alerts.wording import News
from runs.series.summary import summaries

# A group gets this many digests in the window. Further news waits for the next.
GROUP_DIGESTS = 3
GROUP_WINDOW = timedelta(minutes=15)

_SWEEP_GAP = timedelta(seconds=4)
_LOOK_AGAIN = timedelta(seconds=20)
_REMIND_TOGETHER = timedelta(minutes=15)
_KEEP_SENT = timedelta(days=90)
_MAX_REFERENCES = 10

# What a lost connection can cause, or make look true.
_NEEDS_HOST = {Kind.STALLED, Kind.PROCESS, Kind.PUSH, Kind.INVALID_CONFIG, Kind.DISK}


def dispatch(setup: Setup) -> None:
    now = timezone.now()
    if not Notice.objects.filter(due_at__lte=now).exists():
        return
    with transaction.atomic():
        # Two workers at once would split news that belongs in one message.
        if not turns.take("dispatch"):
            return
        ready = _ready(_lock_notices(now), now)
        if not any(notice.due_at <= now for notice in ready):
            return
        news = _news([notice for notice in ready if _worth_saying(notice)])
        for recipient, wanted in subscriptions.audience(
            [n.incident for n in news.values()]
        ).items():
            _write(recipient, [news[incident.pk] for incident in wanted], setup, now)
        for notice in ready:
            _spend(notice, setup, now)
        Message.objects.filter(sent_at__lt=now - _KEEP_SENT).delete()


def due_before_next_sweep() -> datetime | None:
    now = timezone.now()
    soon = Notice.objects.filter(due_at__gt=now, due_at__lt=now + _SWEEP_GAP)
    first: datetime | None = soon.aggregate(first=Min("due_at"))["first"]
    return first


def _lock_notices(now: datetime) -> QuerySet[Notice]:
    """Those that are due, and those about to be that can share their message."""
    due = Notice.objects.filter(due_at__lte=now)
    group = "incident__run__group"
    same_digest = Q(**{f"{group}__in": due.values(group)}, due_at__lte=now + GROUP_GATHER)
    chosen = Q(due_at__lte=now + GATHER) | same_digest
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
    busy = {group for group in groups if group and _digests(group, now) >= GROUP_DIGESTS}
    held: list[int] = []
    dropped: list[int] = []
    ready, queued = [], []
    for notice in candidates:
        incident = notice.incident
        hushed = incident.state == "silenced" or incident.run_id in silenced
        if notice.event != Event.RESOLVED and (hushed or _host_explains(notice)):
            (dropped if incident.resolved_at else held).append(notice.pk)
        elif incident.run and incident.run.group_id in busy:
            queued.append(notice.pk)
        else:
            ready.append(notice)
    Notice.objects.filter(pk__in=dropped).delete()
    Notice.objects.filter(pk__in=held).update(due_at=now + _LOOK_AGAIN, held=True)
    Notice.objects.filter(pk__in=queued).update(due_at=now + _LOOK_AGAIN)
    return ready


def _digests(group_id: int, now: datetime) -> int:
    recent = Message.objects.filter(
        incidents__run__group=group_id, created_at__gt=now - GROUP_WINDOW
    )
    return recent.values("created_at").distinct().count()


def _host_explains(notice: Notice) -> bool:
    incident = notice.incident
    host = incident.run.host if incident.run else incident.host
    if host is None or incident.kind in (Kind.UNREACHABLE, Kind.NEW_KEY):
        return False
    # A reminder would claim to know that the incident still holds.
    return host.is_out_of_reach and (incident.kind in _NEEDS_HOST or notice.event == Event.REMINDER)


def _worth_saying(notice: Notice) -> bool:
    incident = notice.incident
    return notice.event != Event.CHANGED or incident.title not in incident.told_titles


def _news(ready: Sequence[Notice]) -> dict[int, News]:
    runs = {notice.incident.run for notice in ready}
    found = summaries([run for run in runs if run])
    steps: dict[int | None, float | None] = {pk: summary.step for pk, summary in found.items()}
    return {n.pk: News(n.incident, n.event, steps.get(n.incident.run_id)) for n in ready}


def _write(to: User | Channel, news: list[News], setup: Setup, now: datetime) -> None:
    theirs = Message.objects.filter(Q(user=to) if isinstance(to, User) else Q(channel=to))
    # Reminders do not pile up behind a message that has yet to arrive.
    unheard = set(theirs.filter(sent_at=None).values_list("incidents", flat=True))
    news = [n for n in news if n.event != Event.REMINDER or n.incident.pk not in unheard]
    if not news:
        return
    incidents = [item.incident for item in news]
    subject, sections = wording.subject(news), wording.sections(news, now)
    if setup.away_from and setup.away_until:
        sections.insert(0, wording.absence(setup.away_from, setup.away_until))
    openings = theirs.filter(incidents__in=incidents).values("incidents").annotate(first=Min("pk"))
    follows = list(theirs.filter(pk__in=openings.values("first")).order_by("pk")[:_MAX_REFERENCES])
    thread = follows[-1].thread if follows else f"incident {incidents[0].pk}"
    message = notices.write(to, subject, sections, follows=follows, thread=thread, created_at=now)
    message.incidents.add(*incidents)


def _spend(notice: Notice, setup: Setup, now: datetime) -> None:
    incident = notice.incident
    if incident.title not in incident.told_titles:
        incident.told_titles.append(incident.title)
        if notice.event == Event.CHANGED:
            # Whoever acknowledged it had not seen this.
            incident.acknowledged_at, incident.acknowledged_by = None, ""
        incident.save(update_fields=["told_titles", "acknowledged_at", "acknowledged_by"])
    if incident.resolved_at or incident.acknowledged_at or not setup.reminder_hours:
        Notice.objects.filter(pk=notice.pk).delete()
    else:
        due_at = now + timedelta(hours=setup.reminder_hours)
        Notice.objects.filter(pk=notice.pk).update(event=Event.REMINDER, due_at=due_at, held=False)
