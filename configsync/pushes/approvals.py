"""What people do with a push: request, approve, reject, cancel and roll back."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from configsync.comparison.secrets import text_masker
from configsync.models import ConfigFile
from configsync.pushes import policies, queries, tasks
from configsync.pushes.models import Kind, Push
from configsync.pushes.proposals import Intent, Proposal, propose
from configsync.pushes.states import State
from configsync.pushes.transitions import audit, move, summary, tell
from configsync.secrets import masker
from runs.accounts.models import Role, User
from runs.errors import Conflict, Forbidden, TailboardError
from runs.models import Run
from runs.text import storable

MAX_REASON_CHARACTERS = 1000
# How soon the sweep may queue an approved push again.
_QUEUE_TIME = timedelta(seconds=5)


@transaction.atomic
def request(
    config: ConfigFile,
    intent: Intent,
    *,
    actor: User,
    reason: str = "",
    digest: str = "",
    rolls_back: Push | None = None,
) -> Push:
    """An admin's request is also its approval. `digest` ties it to a preview, if one was seen.

    Repeated with the digest of the actor's own push that is under way, it returns that push.
    """
    if not actor.is_operator:
        raise Forbidden("Requesting a push takes the operator role.")
    if digest and (same := queries.under_way(config, digest, actor)):
        return same
    proposal = propose(config, intent)
    if digest and digest != proposal.digest:
        raise Conflict("The config or its settings changed after the preview. Review it again.")
    push = _create(proposal, actor, _said(config.run, reason, proposal), rolls_back)
    audit(push, State.REQUESTED, "\n".join(filter(None, [push.reason, *summary(push)])), actor)
    if approves_own(actor, config.run):
        approve(push, digest=push.digest, actor=actor)
    else:
        admins = User.objects.filter(role=Role.ADMIN, is_active=True).exclude(pk=actor.pk)
        asks = f"{actor.name} asks for this push" + (f": {push.reason}" if push.reason else ".")
        tell(list(admins), push, "awaits your approval", [asks, *push.warnings])
    return push


def approves_own(user: User, run: Run) -> bool:
    return user.is_admin and not policies.policy_of(run).second_person


def may_approve(user: User, push: Push) -> bool:
    return user.is_admin and (push.requested_by_id != user.pk or approves_own(user, push.run))


def may_cancel(user: User, push: Push) -> bool:
    return user.is_admin or (user.is_operator and push.requested_by_id == user.pk)


@transaction.atomic
def approve(push: Push, *, digest: str, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin approves a push.")
    if not may_approve(actor, push):
        raise Forbidden(f"{push.run.name} needs a second person: another admin must approve this.")
    # A push's digest never changes, so matching it ties the approval to what the approver saw.
    if digest != push.digest:
        raise Conflict("This is not the push that you reviewed: its digest differs. Open it again.")
    now = timezone.now()
    soon = now + _QUEUE_TIME
    if not move(
        push, State.APPROVED, actor=actor, approved_by=actor, approved_at=now, busy_until=soon
    ):
        raise _too_late(push, "approved")
    # If the broker is down, the sweep finds the approved push later.
    transaction.on_commit(lambda: tasks.write.delay(push.pk), robust=True)


def reject(push: Push, *, reason: str, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin rejects a push.")
    if not reason.strip():
        raise TailboardError("Give a reason, so that whoever asked knows what to change.")
    if not move(push, State.REJECTED, actor=actor, note=_said(push.run, reason)):
        raise _too_late(push, "rejected")


def cancel(push: Push, *, actor: User) -> None:
    if not may_cancel(actor, push):
        raise Forbidden("Only an admin, or whoever asked for a push, cancels it.")
    if not move(push, State.CANCELLED, actor=actor):
        raise _too_late(push, "cancelled")


def rollback_intent(push: Push) -> tuple[ConfigFile, Intent]:
    if not push.has_landed:
        raise TailboardError(f"Push {push.pk} is {push.state}, so there is nothing to roll back.")
    if push.config is None or push.config.path != push.path:
        raise TailboardError(f"{push.run.name} no longer watches {push.path}.")
    whole = Intent.unseal(push.sealed_intent).keys is None and push.kind != Kind.OVERRIDE
    keys = None if whole else push.keys
    return push.config, Intent(Kind.ROLLBACK, keys, snapshot_id=push.based_on_id)


def roll_back(push: Push, *, actor: User, reason: str = "", digest: str = "") -> Push:
    config, intent = rollback_intent(push)
    return request(config, intent, actor=actor, reason=reason, digest=digest, rolls_back=push)


def _create(proposal: Proposal, actor: User, reason: str, rolls_back: Push | None) -> Push:
    config = proposal.config
    return Push.objects.create(
        run=config.run,
        config=config,
        host=config.run.host,
        path=config.path,
        kind=proposal.intent.kind,
        sealed_intent=proposal.intent.seal(),
        terms=proposal.terms,
        digest=proposal.digest,
        changes=proposal.changes,
        lines=proposal.lines,
        warnings=proposal.warnings,
        masked_keys=proposal.secret_keys,
        reload_step=proposal.reload_step,
        based_on=proposal.sides.live_snapshot if proposal.sides.live else None,
        rolls_back=rolls_back,
        reason=reason,
        requested_by=actor,
    )


def _said(run: Run, reason: str, proposal: Proposal | None = None) -> str:
    """A reason is mailed and audited, so a secret pasted into it is masked."""
    if len(reason) > MAX_REASON_CHARACTERS:
        raise TailboardError(f"Keep the reason to {MAX_REASON_CHARACTERS} characters.")
    reason = " ".join(storable(reason).split())
    if reason and proposal:
        reason = text_masker(proposal.plan.result.secret_texts)(reason)
    return masker(run)(reason) if reason else ""


def _too_late(push: Push, verb: str) -> Conflict:
    push.refresh_from_db(fields=["state"])
    state = push.get_state_display().lower()
    return Conflict(f"Push {push.pk} can no longer be {verb}: it is {state}.")
