"""The retention settings, and deleting what has outlived them. By default, nothing is deleted."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from dashboard.models import Retention
from dashboard.system.expired import KINDS
from runs.accounts.models import User
from runs.audit.events import readable, record
from runs.errors import TailboardError, log_and_continue

MAX_DAYS = 36_500

# By kind. None keeps that kind for ever.
Days = Mapping[str, int | None]


def current() -> dict[str, int | None]:
    stored = dict(Retention.objects.values_list("kind", "days"))
    return {kind.name: stored.get(kind.name) for kind in KINDS}


def preview(changes: Days) -> dict[str, int]:
    """How many items of each kind would be deleted now, with these changes."""
    days = _with(changes)
    return {kind.name: kind.count(_cutoff(kept)) for kind in KINDS if (kept := days[kind.name])}


@transaction.atomic
def change(changes: Days, *, actor: User) -> None:
    """The kinds that are left out stay as they are."""
    before = current()
    changed = {name: days for name, days in _with(changes).items() if days != before[name]}
    for name, days in changed.items():
        if days is None:
            Retention.objects.filter(kind=name).delete()
        else:
            Retention.objects.update_or_create(kind=name, defaults={"days": days})
    if changed:
        words = {name: f"{days} days" if days else "for ever" for name, days in changed.items()}
        record("retention.set", actor=actor, subject="retention", detail=readable(words))


def apply() -> None:
    days, deleted = current(), {}
    for kind in KINDS:
        with log_and_continue(f"Could not apply the retention setting for {kind.name}"):
            if (kept := days[kind.name]) and (number := kind.delete(_cutoff(kept))):
                deleted[kind.name] = number
    if deleted:
        record("retention.applied", actor=None, subject="retention", detail=readable(deleted))


def _with(changes: Days) -> dict[str, int | None]:
    kinds = {kind.name: kind for kind in KINDS}
    for name, days in changes.items():
        if name not in kinds:
            raise TailboardError(f"{name[:50]!r} is not a kind of data: use {', '.join(kinds)}.")
        if days is not None and not kinds[name].min_days <= days <= MAX_DAYS:
            raise TailboardError(
                f"{kinds[name].label} can be kept for {kinds[name].min_days} to {MAX_DAYS:,} days. "
                "To keep them for ever, give no number."
            )
    return current() | dict(changes)


def _cutoff(days: int) -> datetime:
    """It moves once a day, so that the audit log gets one event a day and not one an hour."""
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days)
