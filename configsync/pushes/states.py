"""The states of a push, and which state can follow which."""

from django.db import models


class PushState(models.TextChoices):
    REQUESTED = "requested"
    APPROVED = "approved"
    WRITING = "writing"
    WRITTEN = "written"
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    AWAITING_RESTART = "awaiting_restart", "Awaiting restart"
    UNCONFIRMED = "unconfirmed"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    STALE = "stale", "Out of date"
    FAILED = "failed"


BEFORE_WRITING = (PushState.REQUESTED, PushState.APPROVED)
UNDER_WAY = (*BEFORE_WRITING, PushState.WRITING)
# In these states the file has been replaced. New evidence can move a push between any two of them.
LANDED = (
    PushState.WRITTEN,
    PushState.CONFIRMED,
    PushState.CONTRADICTED,
    PushState.AWAITING_RESTART,
    PushState.UNCONFIRMED,
)

# For each state, those from which it can be reached.
SOURCES: dict[PushState, tuple[PushState, ...]] = {
    PushState.REQUESTED: (PushState.APPROVED,),
    PushState.APPROVED: (PushState.REQUESTED,),
    PushState.WRITING: (PushState.APPROVED,),
    PushState.REJECTED: BEFORE_WRITING,
    PushState.CANCELLED: BEFORE_WRITING,
    PushState.EXPIRED: BEFORE_WRITING,
    PushState.STALE: UNDER_WAY,
    PushState.FAILED: (PushState.WRITING,),
    **{state: tuple(other for other in LANDED if other != state) for state in LANDED},
}
SOURCES[PushState.WRITTEN] += (PushState.WRITING,)

_DESCRIPTIONS: dict[str, str] = {
    PushState.REQUESTED: "is still waiting for approval",
    PushState.APPROVED: "is approved and waiting to be written",
    PushState.WRITING: "is being written to the host right now",
    PushState.REJECTED: "was rejected",
    PushState.CANCELLED: "was cancelled",
    PushState.EXPIRED: "expired before it was written",
    PushState.STALE: "is out of date and was not written",
    PushState.FAILED: "failed",
    **dict.fromkeys(LANDED, "has already been written"),
}


def described(state: str) -> str:
    """The state as the rest of a sentence that begins with "Push 3"."""
    return _DESCRIPTIONS[state]
