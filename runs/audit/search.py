"""Filter the audit log, and export it."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from django.db.models import Q, QuerySet

from runs.audit.models import AuditEvent
from runs.text import safe_cell, storable

FILENAME = "tailboard-audit.csv"
_COLUMNS = ("at", "actor", "action", "run", "subject", "detail")
_ROWS_A_QUERY = 2000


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
    """Newest first."""
    action, actor, run, text = (
        storable(words).strip() for words in (wanted.action, wanted.actor, wanted.run, wanted.text)
    )
    conditions = [
        (action, Q(action=action) | Q(action__startswith=f"{action}.")),
        (actor, Q(actor__iexact=actor)),
        (run, Q(run=run)),
        (text, Q(subject__icontains=text) | Q(detail__icontains=text)),
        (wanted.since, Q(at__date__gte=wanted.since)),
        (wanted.until, Q(at__date__lte=wanted.until)),
    ]
    return AuditEvent.objects.filter(*(test for given, test in conditions if given)).order_by("-id")


def actions() -> list[str]:
    """Those that have occurred, and their families."""
    occurred = set(AuditEvent.objects.values_list("action", flat=True).distinct())
    return sorted(occurred | {action.partition(".")[0] for action in occurred})


def as_csv(wanted: Filter) -> Iterator[bytes]:
    """Oldest first. A spreadsheet runs none of its cells."""
    # With a byte-order mark, Excel reads it as UTF-8.
    yield ",".join(_COLUMNS).encode("utf-8-sig") + b"\r\n"
    last_id = 0
    while events := list(matching(wanted).filter(id__gt=last_id).order_by("id")[:_ROWS_A_QUERY]):
        text = io.StringIO()
        csv.writer(text).writerows(
            [event.at.isoformat(), *(safe_cell(getattr(event, name)) for name in _COLUMNS[1:])]
            for event in events
        )
        yield text.getvalue().encode()
        last_id = events[-1].pk
