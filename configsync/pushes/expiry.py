"""How long a request and an approval last."""

from datetime import datetime, timedelta

from configsync.pushes.models import Push
from configsync.pushes.states import State

REQUEST_LIFE = timedelta(hours=24)
APPROVAL_LIFE = timedelta(minutes=15)


def why_lapsed(push: Push, now: datetime) -> str:
    """Empty while it has not."""
    if push.state == State.REQUESTED and push.requested_at + REQUEST_LIFE < now:
        return "Nobody approved it within 24 hours."
    approved = push.approved_at if push.state == State.APPROVED else None
    if approved and approved + APPROVAL_LIFE < now:
        return f"It could not be written within 15 minutes of its approval. {push.note}".strip()
    return ""
