"""The record of who changed what."""

from typing import Protocol

from runs.audit.models import AuditEvent
from runs.text import figure, sanitize


class Actor(Protocol):
    """Whoever makes a change, such as a user."""

    @property
    def name(self) -> str: ...


def record(
    action: str, *, actor: Actor | None, run: str = "", subject: str = "", detail: str = ""
) -> AuditEvent:
    """Note an action such as `push.approved` on a subject such as `push 7`.

    Call it in the transaction that makes the change. No actor means Tailboard itself.
    """
    event = new_event(action, actor=actor, run=run, subject=subject, detail=detail)
    event.save()
    return event


def new_event(
    action: str, *, actor: Actor | None, run: str = "", subject: str = "", detail: str = ""
) -> AuditEvent:
    """As `record`, but the event is not saved yet."""
    if token := getattr(actor, "request_only_token", ""):
        detail = f"{detail}\nMade with the request-only token “{token}”.".lstrip()
    return AuditEvent(
        action=action,
        actor=actor.name if actor else "",
        run=run,
        subject=subject[:200],
        detail=sanitize(detail),
    )


def readable(value: object) -> str:
    """A value as an event's detail spells it, which is not as Python prints it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name} {readable(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(readable, value)) or "none"
    if isinstance(value, float):
        return figure(value)
    return "none" if value is None or value == "" else str(value)
