"""Changes a push's state by compare-and-swap, audits the change, and notifies those involved."""

from collections.abc import Iterable, Sequence
from typing import Any

from celery import current_app
from django.db import transaction

from configsync.drift import deliberate_overrides
from configsync.pushes import trial_plans
from configsync.pushes.asking import ask_admins, drop_unsent_requests, push_channels
from configsync.pushes.models import Push, PushKind, Trial, TrialState
from configsync.pushes.proposals import Proposal
from configsync.pushes.states import SOURCES, PushState, described
from runs.accounts.models import User
from runs.alerts.models import Channel
from runs.alerts.outbox import notify
from runs.audit.events import record
from runs.text import sanitize

# A push in one of these states has ended without being written.
_ENDINGS = (
    PushState.REJECTED,
    PushState.CANCELLED,
    PushState.EXPIRED,
    PushState.STALE,
    PushState.FAILED,
)
_RELOAD_LABELS = {"hot": " (no restart needed)", "restart": " (needs a restart)"}
_SUMMARY_KEYS = 20


@transaction.atomic
def transition(
    push: Push,
    state: PushState,
    *,
    note: str = "",
    actor: User | None = None,
    only_from: PushState | None = None,
    **fields: Any,
) -> bool:
    """Returns False if the push has meanwhile entered a state that `state` cannot follow."""
    note = sanitize(note)
    movable = Push.objects.filter(pk=push.pk, state__in=SOURCES[state])
    if only_from:
        movable = movable.filter(state=only_from)
    if not movable.update(state=state, note=note, **fields):
        return False
    for name, value in {"state": state, "note": note, **fields}.items():
        setattr(push, name, value)
    audit(push, "returned" if state == PushState.REQUESTED else state, note, actor)
    if PushState.REQUESTED in SOURCES[state]:
        drop_unsent_requests(push.get_absolute_url())
    if state in _ENDINGS:
        if push.kind in (PushKind.OVERRIDE, PushKind.ROLLBACK) and push.outcome and push.config:
            deliberate_overrides.withdraw(push.config, push.keys)
        Trial.objects.filter(push=push).update(
            state=TrialState.INCONCLUSIVE, note="The push was not written, so nothing was tried."
        )
        people = {push.requested_by, push.approved_by} - {actor}
        said = f"{actor.name} gave this reason: {note}" if actor and note else note
        line = said if state == PushState.REJECTED else note
        notify_users([user for user in people if user], push, described(state), [line])
    return True


def queue_write(push_id: int) -> None:
    """Ask a worker to write the push. The task is sent by name, since it lies in a higher layer."""
    current_app.send_task("configsync.pushes.tasks.write", [push_id])


def audit(push: Push, action: str, detail: str, actor: User | None = None) -> None:
    record(f"push.{action}", actor=actor, run=push.run.name, subject=push.subject, detail=detail)


def ask_for_approval(push: Push, evidence: Sequence[str] = ()) -> None:
    if push.gate:
        asks = f"{push.reason} It asks for this push."
    else:
        requester = push.requested_by.name if push.requested_by else "A former user"
        asks = f"{requester} asks for this push" + (f": “{push.reason}”." if push.reason else ".")
    terms = trial_plans.describe(push.trial.plan) if hasattr(push, "trial") else []
    lines = [asks, *evidence, push.note, *push.warnings, *terms]
    ask_admins(push.run, push.requested_by, lines, lambda to, *text: notify_users(to, push, *text))


def notify_involved(push: Push, event: str, lines: list[str]) -> None:
    """Tell of something that Tailboard did or found by itself."""
    people = {push.requested_by, push.approved_by, push.run.owner}
    notify_users([*filter(None, people), *push_channels(push.run)], push, event, lines)


def notify_users(
    recipients: Iterable[User | Channel], push: Push, event: str, lines: list[str]
) -> None:
    if not (recipients := list(recipients)):
        return
    notify(
        recipients,
        subject=f"Push {push.pk} to {push.run.name} {event}",
        lines=[*filter(None, lines), f"{push.host.name}:{push.path}", *summary(push)],
        link=push.get_absolute_url(),
        thread=f"push-{push.pk}",
    )


def summary(push: Push | Proposal) -> list[str]:
    """One line a key: `max_turns: 70 → 30 (no restart needed)`."""
    lines = [
        f"{change['key']}: {shown(change['old'])} → {shown(change['new'])}"
        + _RELOAD_LABELS.get(change["reload"], "")
        for change in push.changes[:_SUMMARY_KEYS]
    ]
    more = len(push.changes) - _SUMMARY_KEYS
    return [*lines, f"and {more} more keys"] if more > 0 else lines


def shown(value: str | None) -> str:
    return "absent" if value is None else value
