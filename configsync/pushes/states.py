"""The states of a push, and the moves between them."""

from django.db import models


class State(models.TextChoices):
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
    STALE = "stale"
    FAILED = "failed"


BEFORE_WRITING = (State.REQUESTED, State.APPROVED)
UNDER_WAY = (*BEFORE_WRITING, State.WRITING)
# The file was replaced. Evidence moves a push freely among these.
LANDED = (
    State.WRITTEN,
    State.CONFIRMED,
    State.CONTRADICTED,
    State.AWAITING_RESTART,
    State.UNCONFIRMED,
)

# For each state, those from which it can be reached.
SOURCES: dict[State, tuple[State, ...]] = {
    State.APPROVED: (State.REQUESTED,),
    State.WRITING: (State.APPROVED,),
    State.REJECTED: BEFORE_WRITING,
    State.CANCELLED: BEFORE_WRITING,
    State.EXPIRED: BEFORE_WRITING,
    State.STALE: UNDER_WAY,
    State.FAILED: (State.WRITING,),
    **{state: tuple(other for other in LANDED if other != state) for state in LANDED},
}
SOURCES[State.WRITTEN] += (State.WRITING,)
