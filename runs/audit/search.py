"""Filtering the audit log, masking the secrets in it, and exporting it."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from django.db.models import Q, QuerySet

from runs import masking
from runs.audit.models import AuditEvent, MaskedDetail
from runs.masking import masked_on_load
from runs.text import safe_cell, sanitize

FILENAME = "tailboard-audit.csv"
_COLUMNS = ("at", "actor", "action", "run", "subject", "detail")
_ROWS_PER_QUERY = 2000


@dataclass(frozen=True, slots=True)
class Filter:
    # A whole action such as `push.approved`, or its family, `push`.
    action: str = ""
    actor: str = ""
    run: str = ""
    text: str = ""
    # Whole days in UTC, both included.
    since: date | None = None
    until: date | None = None


def matching(wanted: Filter) -> QuerySet[AuditEvent]:
    """Newest first, with secrets masked."""
    action, actor, run, text = (
        sanitize(words).strip() for words in (wanted.action, wanted.actor, wanted.run, wanted.text)
    )
    conditions = [
        (action, Q(action=action) | Q(action__startswith=f"{action}.")),
        (actor, Q(actor__iexact=actor)),
        (run, _events_of_run(run) if run else Q()),
        (text, Q(subject__icontains=text) | Q(detail__icontains=text) | Q(run=text)),
        (wanted.since, Q(at__date__gte=wanted.since)),
        (wanted.until, Q(at__date__lte=wanted.until)),
    ]
    events = AuditEvent.objects.filter(*(test for given, test in conditions if given))
    if text:
        events = events.exclude(pk__in=_matching_only_secrets(events, text))
    return masked_on_load(events.order_by("-id"), mask_events)


def _events_of_run(name: str) -> Q:
    """The events of the run that has this name, or had it last, under all of its names.

    An event holds only the name that its run had at the time, and a name can pass to another run.
    So this follows the renames backwards, and takes each name only while the run had it.
    """
    found, until = Q(), Q()
    while True:
        added = Q(action="run.added", run=name) | Q(action="run.split", subject=f"run {name}")
        # `runs.editing` records a rename under the old name, with the new name first in the detail.
        renamed = Q(detail=f"name: {name}") | Q(detail__startswith=f"name: {name}; ")
        naming = AuditEvent.objects.filter(until, added | Q(renamed, action="run.edited")).last()
        if naming is None:
            return found | Q(until, run=name)
        # A new run's first events come before `run.added`, so its history starts where that of the
        # name's previous run ends.
        gave_up_name = Q(action="run.deleted") | Q(action="run.edited", detail__startswith="name: ")
        previous = AuditEvent.objects.filter(gave_up_name, run=name, pk__lt=naming.pk).last()
        found |= Q(until, run=name, pk__gt=previous.pk if previous else 0)
        if naming.action != "run.edited":
            return found
        found |= Q(pk=naming.pk)
        name, until = naming.run, Q(pk__lt=naming.pk)


def _matching_only_secrets(events: QuerySet[AuditEvent], text: str) -> list[int]:
    """Finding these events would confirm a guess at a masked value."""
    by_detail = list(events.exclude(run__in=["", text]).exclude(subject__icontains=text))
    stored = {event.pk: event.detail for event in by_detail}
    mask_events(by_detail)
    masked = [event for event in by_detail if event.detail != stored[event.pk]]
    return [event.pk for event in masked if text.casefold() not in event.detail.casefold()]


def actions() -> list[str]:
    """The actions that the log holds, and their families, such as `push`."""
    occurred = set(AuditEvent.objects.values_list("action", flat=True).distinct())
    return sorted(occurred | {action.partition(".")[0] for action in occurred})


def as_csv(wanted: Filter) -> Iterator[bytes]:
    """Oldest first. A spreadsheet runs none of its cells."""
    # With a byte-order mark, Excel reads it as UTF-8.
    yield ",".join(_COLUMNS).encode("utf-8-sig") + b"\r\n"
    last_id = 0
    found = matching(wanted)
    while events := list(found.filter(id__gt=last_id).order_by("id")[:_ROWS_PER_QUERY]):
        text = io.StringIO()
        csv.writer(text).writerows(
            [event.at.isoformat(), *(safe_cell(getattr(event, name)) for name in _COLUMNS[1:])]
            for event in events
        )
        yield text.getvalue().encode()
        last_id = events[-1].pk


def mask_events(events: Sequence[AuditEvent]) -> None:
    """Mask the secrets in the events' details. The stored events do not change."""
    about_runs = [event for event in events if event.run]
    kept = dict(MaskedDetail.objects.filter(event__in=about_runs).values_list("event", "detail"))
    maskers = masking.maskers({_subject(event.run, event.subject) for event in about_runs})
    for event in about_runs:
        event.detail = kept.get(event.pk, event.detail)
        if mask := maskers.get(_subject(event.run, event.subject)):
            event.detail = mask(event.detail)


def keep_masked(run_name: str) -> None:
    """Call this before a run is deleted, since its secrets are unknown afterwards."""
    subjects = AuditEvent.objects.exclude(run="").values_list("run", "subject").distinct()
    maskers = masking.subjects_of_run(run_name, {_subject(*pair) for pair in subjects})
    if not maskers:
        return
    masked = []
    for event in AuditEvent.objects.filter(Q(run=run_name) | Q(subject__in=maskers)):
        mask = maskers.get(_subject(event.run, event.subject))
        if mask and (detail := mask(event.detail)) != event.detail:
            masked.append(MaskedDetail(event=event, detail=detail))
    MaskedDetail.objects.bulk_create(masked, ignore_conflicts=True)


def _subject(run_name: str, subject: str) -> str:
    """A push's or an incident's number still leads to its run after the run has been renamed."""
    kind, _, number = subject.partition(" ")
    return subject if kind in ("push", "incident") and number.isdecimal() else f"run {run_name}"
