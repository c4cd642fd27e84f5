"""Changes an action's state by compare-and-swap, audits the change, and notifies those involved."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from celery import current_app
from django.db import transaction

from configsync.actions import queries
from configsync.actions.models import ACTING, Action, ActionState
from configsync.pushes import asking
from runs.accounts.models import User
from runs.alerts.models import Channel
from runs.alerts.outbox import notify
from runs.audit.events import record
from runs.masking import output_masker
from runs.status import trainer_endings
from runs.text import sanitize
from runs.trainers import queries as trainers

# Each finishes a sentence that begins with "Restart 3".
DESCRIPTIONS: dict[str, str] = {
    ActionState.REQUESTED: "is still waiting for approval",
    ActionState.APPROVED: "is approved",
    ActionState.STOPPING: "is waiting for the trainer to exit",
    ActionState.STOPPED: "has stopped the trainer",
    ActionState.STARTING: "is starting the trainer",
    ActionState.STARTED: "has started the trainer, and is waiting for its first row",
    ActionState.CONFIRMED: "is confirmed",
    ActionState.UNCONFIRMED: "was not confirmed",
    ActionState.REJECTED: "was rejected",
    ActionState.CANCELLED: "was cancelled",
    ActionState.EXPIRED: "has expired",
    ActionState.STALE: "is out of date and was not carried out",
    ActionState.FAILED: "failed",
}
# An action in one of these states has ended without doing all that was asked.
_SETBACKS = (
    *(ActionState.REJECTED, ActionState.CANCELLED, ActionState.EXPIRED),
    *(ActionState.STALE, ActionState.FAILED, ActionState.UNCONFIRMED),
)


@transaction.atomic
def transition(
    action: Action,
    state: ActionState,
    note: str = "",
    *,
    actor: User | None = None,
    event: str = "",
    **fields: Any,
) -> bool:
    """Returns False if the action has left the state in which it was loaded."""
    was, note = action.state, output_masker(action.run)(sanitize(note)) if note else ""
    if (was, state) == (ActionState.STOPPING, ActionState.CANCELLED):
        note = f"{note} The trainer had already been told to stop.".strip()
    # A start that is tried again comes back to an earlier state, with another ticket.
    unchanged = Action.objects.filter(pk=action.pk, state=was, ticket=action.ticket)
    if not unchanged.update(state=state, note=note, **fields):
        return False
    for name, value in {"state": state, "note": note, **fields}.items():
        setattr(action, name, value)
    audit(action, event or state, note, actor)
    if was == ActionState.REQUESTED:
        asking.drop_unsent_requests(action.get_absolute_url())
    if state in _SETBACKS:
        if was in ACTING and action.trainer:
            trainer_endings.stop_expecting(trainers.of_same_process(action.trainer))
        said = f"{actor.name} gave this reason: {note}" if actor and note else note
        line = said if state == ActionState.REJECTED else note
        notify_involved(action, DESCRIPTIONS[state], [line], actor)
    return True


def queue(action_id: int) -> None:
    """Ask a worker to carry the action on. The task is named, since it lies in a higher layer."""
    current_app.send_task("configsync.actions.tasks.advance", [action_id], expires=30)


def audit(action: Action, event: str, detail: str, actor: User | None = None) -> None:
    name, run = f"{action.kind}.{event}", action.run.name
    record(name, actor=actor, run=run, subject=action.subject, detail=detail)


def summary(action: Action) -> list[str]:
    return [*action.steps, *facts(action)]


def facts(action: Action) -> list[str]:
    """What it starts, with secrets masked."""
    if (text := queries.launch_text(action)) is None:
        return []
    variables = " ".join((text.variables or "none").split("\n"))
    return [
        f"Command: {text.command}",
        f"Folder: {text.folder}",
        f"Variables: {variables}",
        f"Output: {text.output}",
    ]


def ask_for_approval(action: Action, changes: list[str]) -> None:
    person = None if action.is_automatic else action.requested_by
    warnings = [each for each in action.warnings if each not in action.note]
    lines = [_request_line(action, "asks"), action.note, *changes, *warnings, *summary(action)]
    asking.ask_admins(action.run, person, lines, partial(send, action))


def _request_line(action: Action, verb: str) -> str:
    request = f"{action.requester} {verb} for this {action.kind}"
    if action.is_automatic:
        return f"{request}. {action.reason}"
    return f"{request}: “{action.reason.rstrip('.')}”." if action.reason else f"{request}."


def notify_involved(
    action: Action, event: str, lines: list[str], actor: User | None = None
) -> None:
    """More people hear of what Tailboard does by itself."""
    people = {action.requested_by, action.approved_by, action.run.owner if action.arming else None}
    channels = asking.push_channels(action.run) if action.arming else []
    lines = [*lines, _request_line(action, "asked"), *facts(action)]
    send(action, [*filter(None, people - {actor}), *channels], event, lines)


def send(
    action: Action, recipients: Iterable[User | Channel], event: str, lines: list[str]
) -> None:
    if recipients := list(recipients):
        notify(
            recipients,
            subject=f"{action.title} of {action.run.name} {event}",
            lines=list(filter(None, lines)),
            link=action.get_absolute_url(),
            thread=f"action-{action.pk}",
        )
