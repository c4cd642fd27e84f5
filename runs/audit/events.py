"""The record of who changed what."""

from runs.accounts.models import User
from runs.audit.models import AuditEvent
from runs.text import storable


def record(
    action: str, *, actor: User | None, run: str = "", subject: str = "", detail: str = ""
) -> AuditEvent:
    """Note an action such as `push.approved` on a subject such as `push 7`.

    Call it in the transaction that makes the change. No actor means Tailboard itself.
    """
    return AuditEvent.objects.create(
        action=action,
        actor=actor.name if actor else "",
        run=run,
        subject=subject[:200],
        detail=storable(detail),
    )
