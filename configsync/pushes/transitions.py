"""Every change of a push's state: a compare-and-swap, an audit event, and word to its people."""

from typing import Any

from django.db import transaction

from configsync import overrides
from configsync.pushes.models import Kind, Push
from configsync.pushes.states import SOURCES, State
from runs.accounts.models import User
from runs.alerts.notices import notify
from runs.audit.events import record
from runs.text import storable

_ENDINGS = {
    State.REJECTED: "was rejected",
    State.CANCELLED: "was cancelled",
    State.EXPIRED: "expired",
    State.STALE: "is stale",
    State.FAILED: "failed",
}
_SUMMARY_KEYS = 20


@transaction.atomic
def move(
    push: Push,
    state: State,
    *,
    note: str = "",
    actor: User | None = None,
    only_from: State | None = None,
    **fields: Any,
) -> bool:
    """False if the push has meanwhile gone where `state` cannot be reached from."""
    note = storable(note)
    movable = Push.objects.filter(pk=push.pk, state__in=SOURCES[state])
    if only_from:
        movable = movable.filter(state=only_from)
    if not movable.update(state=state, note=note, **fields):
        return False
    for name, value in {"state": state, "note": note, **fields}.items():
        setattr(push, name, value)
    audit(push, state, note, actor)
    if state in _ENDINGS:
        if push.kind == Kind.OVERRIDE and push.outcome and push.config:
            overrides.withdraw(push.config, push.keys)
        people = {push.requested_by, push.approved_by} - {actor}
        tell([user for user in people if user], push, _ENDINGS[state], [note])
    return True


def audit(push: Push, action: str, detail: str, actor: User | None = None) -> None:
    record(f"push.{action}", actor=actor, run=push.run.name, subject=push.subject, detail=detail)


def tell(users: list[User], push: Push, news: str, lines: list[str]) -> None:
    if not users:
        return
    notify(
        users,
        subject=f"Push {push.pk} to {push.run.name} {news}",
        lines=[*filter(None, lines), f"{push.host.name}:{push.path}", *summary(push)],
        link=push.get_absolute_url(),
        thread=f"push-{push.pk}",
    )


def summary(push: Push) -> list[str]:
    """One line a key: `max_turns: 70 → 30 (hot)`."""
    lines = [
        f"{change['key']}: {shown(change['old'])} → {shown(change['new'])}"
        + ("" if change["reload"] == "unknown" else f" ({change['reload']})")
        for change in push.changes[:_SUMMARY_KEYS]
    ]
    more = len(push.changes) - _SUMMARY_KEYS
    return [*lines, f"and {more} more keys"] if more > 0 else lines


def shown(value: str | None) -> str:
    return "absent" if value is None else value
