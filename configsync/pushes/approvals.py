"""What people do with a push: request, approve, reject, cancel and roll back."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from configsync.comparison.secrets import text_masker
from configsync.models import ConfigFile, lock_watch
from configsync.pushes import policies, preconditions, queries, transitions
from configsync.pushes.models import Push, PushKind, Trial
from configsync.pushes.proposals import Intent, Proposal, propose
from configsync.pushes.states import PushState, described
from configsync.pushes.transitions import ask_for_approval, audit, summary, transition
from configsync.snapshots.secret_values import masker
from runs.accounts.models import User
from runs.errors import Conflict, Forbidden, TailboardError
from runs.models import Run
from runs.text import sanitize

MAX_REASON_CHARACTERS = 1000
# The periodic task waits this long before it queues an approved push again.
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
    reuse: bool = False,
) -> Push:
    """An admin's request is also its approval. `digest` ties it to a preview, if one was seen.

    Repeated with the digest of the actor's own push that is under way, it returns that push.
    With `reuse`, it does so even where no digest is given.
    """
    if not actor.is_operator:
        raise Forbidden("You need the operator role to request a push. Ask an admin for it.")
    if digest and (same := queries.under_way(config, digest, actor)):
        return same
    proposal = propose(config, intent)
    if digest and digest != proposal.digest:
        raise Conflict("The config or its settings changed after the preview. Review it again.")
    # The lock makes the second of two requests at once see the first.
    lock_watch(config.run_id)
    if (digest or reuse) and (same := queries.under_way(config, proposal.digest, actor)):
        return same
    push = record_request(proposal, actor, reason, actor=actor, rolls_back=rolls_back)
    if may_approve(actor, push):
        approve(push, digest=push.digest, actor=actor)
    else:
        ask_for_approval(push)
    return push


def approves_own(user: User, run: Run, path: str = "") -> bool:
    """Whether the user may approve their own push. With `path`, other runs of that file count."""
    return user.is_admin and policies.second_person_run(run, path) is None


def second_person_run(push: Push) -> Run | None:
    """The run whose rule keeps the push's requester from approving it."""
    found = push.second_person_run
    if found and policies.policy_of(found).second_person:
        return found
    return policies.second_person_run(push.run, push.path)


def may_approve(user: User, push: Push) -> bool:
    return user.is_admin and (push.requested_by_id != user.pk or not second_person_run(push))


def may_cancel(user: User, push: Push) -> bool:
    return user.is_admin or (user.is_operator and push.requested_by_id == user.pk)


@transaction.atomic
def approve(push: Push, *, digest: str, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can approve a push.")
    if push.requested_by_id == actor.pk and (run := second_person_run(push)):
        raise Forbidden(f"{run.name} needs a second person: another admin must approve this.")
    # A push's digest never changes, so matching it ties the approval to what the approver saw.
    if digest != push.digest:
        raise Conflict("This is not the push that you reviewed: its digest differs. Open it again.")
    if push.is_unclaimed and second_person_run(push):
        _claim_request(push, actor)
    elif not record_approval(push, actor, actor=actor):
        raise _too_late(push, "approved")


def _claim_request(push: Push, actor: User) -> None:
    """A gate is no person, and an admin can write one. So the first admin only asks for it."""
    unclaimed = Push.objects.filter(pk=push.pk, state=PushState.REQUESTED, requested_by=None)
    note = f"{actor.name} has approved it. It now needs the approval of a second admin."
    if not unclaimed.update(requested_by=actor, note=note):
        raise Conflict(f"Push {push.pk} has changed meanwhile. Open it again.")
    push.requested_by, push.note = actor, note
    audit(push, "first_approval", "", actor)
    ask_for_approval(push)


def record_approval(
    push: Push, approver: User | None, *, actor: User | None = None, note: str = ""
) -> bool:
    """Checks nobody's role. With no `actor`, the approval was given in advance, as `note` says."""
    fields: dict[str, Any] = {"approved_by": approver, "approved_at": timezone.now()}
    fields["busy_until"] = Now() + _QUEUE_TIME
    if not transition(push, PushState.APPROVED, actor=actor, note=note, **fields):
        return False
    # If the broker is down, the periodic task finds the approved push later.
    transaction.on_commit(lambda: transitions.queue_write(push.pk), robust=True)
    return True


def reject(push: Push, *, reason: str, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can reject a push.")
    if not reason.strip():
        raise TailboardError("Give a reason, so that whoever asked knows what to change.")
    if not transition(push, PushState.REJECTED, actor=actor, note=clean_reason(push.run, reason)):
        raise _too_late(push, "rejected")


def cancel(push: Push, *, actor: User) -> None:
    if not may_cancel(actor, push):
        raise Forbidden("Only an admin, or the person who requested a push, can cancel it.")
    if not transition(push, PushState.CANCELLED, actor=actor):
        raise _too_late(push, "cancelled")


def rollback_intent(push: Push) -> tuple[ConfigFile, Intent]:
    if not push.has_landed:
        advice = (
            "It can be rolled back once it has been written."
            if push.is_under_way
            else "Only a push that was written can be rolled back."
        )
        raise TailboardError(f"Push {push.pk} {described(push.state)}. {advice}")
    if push.config is None or push.config.path != push.path:
        raise TailboardError(
            f"Push {push.pk} cannot be rolled back: {push.run.name} no longer watches {push.path}."
        )
    whole = Intent.unseal(push.sealed_intent).keys is None and push.kind != PushKind.OVERRIDE
    keys = None if whole and not hasattr(push, "trial") else push.keys
    return push.config, Intent(PushKind.ROLLBACK, keys, snapshot_id=push.based_on_id)


def roll_back(push: Push, *, actor: User, reason: str = "", digest: str = "") -> Push:
    """Repeated while the actor's rollback is under way, it returns that rollback."""
    config, intent = rollback_intent(push)
    return request(
        config, intent, actor=actor, reason=reason, digest=digest, rolls_back=push, reuse=True
    )


def record_request(
    proposal: Proposal,
    requested_by: User | None,
    reason: str = "",
    *,
    actor: User | None = None,
    **fields: Any,
) -> Push:
    """Checks nobody's role, and asks nobody. The caller holds the lock on the run's watch."""
    config = proposal.config
    preconditions.end_outdated(config, [change.key for change in proposal.plan.changes])
    push = Push.objects.create(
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
        reason=clean_reason(config.run, reason, proposal),
        requested_by=requested_by,
        **fields,
    )
    if proposal.intent.trial:
        Trial.objects.create(push=push, plan=proposal.intent.trial)
    lines = [push.reason, *summary(push), *proposal.trial_terms]
    audit(push, PushState.REQUESTED, "\n".join(filter(None, lines)), actor)
    return push


def clean_reason(run: Run, reason: str, proposal: Proposal | None = None) -> str:
    """A reason is mailed and audited, so a secret pasted into it is masked."""
    if len(reason) > MAX_REASON_CHARACTERS:
        raise TailboardError(f"Keep the reason to {MAX_REASON_CHARACTERS} characters.")
    reason = " ".join(sanitize(reason).split())
    if reason and proposal:
        reason = text_masker(proposal.plan.result.secret_texts)(reason)
    return masker(run)(reason) if reason else ""


def _too_late(push: Push, verb: str) -> Conflict:
    push.refresh_from_db(fields=["state"])
    return Conflict(f"Push {push.pk} can no longer be {verb}: it {described(push.state)}.")
