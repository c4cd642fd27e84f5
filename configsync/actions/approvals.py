"""What people do with a stop or a restart: request, approve, reject and cancel it.

The roles, the second person and the time limits are those of a push.
"""

from typing import Any

from django.db import transaction
from django.utils import timezone

from configsync.actions import plans, queries, transitions
from configsync.actions.models import CANCELLABLE, UNDER_WAY, Action, ActionState
from configsync.actions.plans import Options, Plan
from configsync.actions.transitions import DESCRIPTIONS, transition
from configsync.models import lock_watch
from configsync.pushes import approvals as pushes
from configsync.pushes import policies
from configsync.pushes.preconditions import REQUEST_LIFE
from configsync.pushes.proposals import Intent, Offer, Proposal, host_digest, propose
from configsync.pushes.transitions import summary
from runs.accounts.models import User
from runs.errors import Conflict, Forbidden, TailboardError
from runs.models import Run
from runs.text import sanitize
from runs.trainers import queries as trainers
from runs.trainers.models import State, Trainer


class PlanChanged(Conflict):
    """The request's digest is not that of what would be done now."""


def request(
    run: Run, kind: str, options: Options, *, actor: User, reason: str = "", digest: str = ""
) -> Action:
    """An admin's request is also its approval. `digest` ties it to a preview, if one was seen.

    Repeated while the actor's own is under way, it returns that action. It reads the host.
    """
    if not actor.is_operator:
        raise Forbidden(f"You need the operator role to request a {kind}. Ask an admin for it.")
    reason = pushes.clean_reason(run, reason, options.push)
    if digest and (same := _under_way(run, digest, actor)):
        return same
    plan = plans.plan(run, kind, options, actor=actor)
    if digest and digest != plan.digest:
        raise PlanChanged(f"This {kind} is not the one in the preview. Review it again.")
    with transaction.atomic():
        # The lock makes the second of two requests at once see the first.
        list(Trainer.objects.select_for_update(no_key=True).filter(pk=plan.trainer.pk).only("pk"))
        if same := _under_way(run, plan.digest, actor):
            return same
        action = record_request(plan, requested_by=actor, reason=reason)
        if may_approve(actor, action):
            approve(action, digest=action.digest, actor=actor)
        else:
            transitions.ask_for_approval(action, _changes(options.push))
    return action


def record_request(plan: Plan, *, requested_by: User | None, reason: str, **fields: Any) -> Action:
    push = plan.options.push
    action = Action.objects.create(
        run=plan.run,
        kind=plan.kind,
        trainer=plan.trainer,
        slurm_job=plan.trainer.slurm_job,
        host_digest=host_digest(plan.run),
        wait_seconds=plan.options.wait_seconds,
        kill=plan.options.kill,
        sealed_launch=plan.launch.seal() if plan.launch else None,
        config=push.config if push else None,
        sealed_intent=push.intent.seal() if push else None,
        push_digest=push.digest if push else "",
        steps=plan.steps,
        warnings=plan.warnings,
        digest=plan.digest,
        reason=reason,
        requested_by=requested_by,
        **fields,
    )
    lines = [reason, *_changes(push), *transitions.summary(action)]
    actor = None if action.is_automatic else requested_by
    transitions.audit(action, ActionState.REQUESTED, "\n".join(filter(None, lines)), actor)
    return action


def second_person_run(trainer: Trainer | None, path: str = "") -> Run | None:
    """The run whose rule keeps a requester from approving, among all that the process trains."""
    runs = [each.run for each in trainers.of_same_process(trainer)] if trainer else []
    return next(filter(None, (policies.second_person_run(run, path) for run in runs)), None)


def needs_second_person(action: Action) -> Run | None:
    return second_person_run(action.trainer, action.config.path if action.config else "")


def may_approve(user: User, action: Action) -> bool:
    return user.is_admin and (action.requested_by_id != user.pk or not needs_second_person(action))


def may_cancel(user: User, action: Action) -> bool:
    is_own = user.is_operator and action.requested_by_id == user.pk
    return action.state in CANCELLABLE and (user.is_admin or is_own)


@transaction.atomic
def approve(action: Action, *, digest: str, actor: User) -> None:
    """For "Push and restart", this also requests and approves the push."""
    if not actor.is_admin:
        raise Forbidden(f"Only an admin can approve a {action.kind}.")
    if action.requested_by_id == actor.pk and (run := needs_second_person(action)):
        raise Forbidden(f"{run.name} needs a second person: another admin must approve this.")
    if digest != action.digest:
        raise Conflict(
            f"This is not the {action.kind} that you reviewed: its digest differs. Open it again."
        )
    if action.state != ActionState.REQUESTED:
        raise _too_late(action, "approved")
    if why := stale_reason(action):
        raise Conflict(f"{action.title} is out of date. {why}")
    proposal = proposal_of(action) if action.push_digest else None
    if not record_approval(action, actor, actor=actor):
        raise _too_late(action, "approved")
    if proposal:
        lock_watch(action.run_id)
        reason = action.reason or f"With {action.subject}."
        requester = action.requested_by
        action.push = pushes.record_request(proposal, requester, reason, actor=requester)
        pushes.record_approval(action.push, actor, actor=actor)
        action.save(update_fields=["push"])


def record_approval(
    action: Action, approver: User | None, note: str = "", *, actor: User | None = None
) -> bool:
    fields: dict[str, Any] = {"approved_by": approver, "approved_at": timezone.now()}
    # If the broker is down, the periodic task finds the approved action later.
    transaction.on_commit(lambda: transitions.queue(action.pk), robust=True)
    return transition(action, ActionState.APPROVED, note, actor=actor, **fields)


def reject(action: Action, *, reason: str, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden(f"Only an admin can reject a {action.kind}.")
    if not reason.strip():
        raise TailboardError("Give a reason, so that whoever asked knows what to change.")
    note = pushes.clean_reason(action.run, reason)
    if action.state != ActionState.REQUESTED or not transition(
        action, ActionState.REJECTED, note, actor=actor
    ):
        raise _too_late(action, "rejected")


@transaction.atomic
def cancel(action: Action, *, actor: User) -> None:
    """A signal cannot be taken back, but SIGKILL and the start can still be left out."""
    if action.state not in CANCELLABLE:
        raise _too_late(action, "cancelled")
    if not may_cancel(actor, action):
        raise Forbidden(f"Only an admin, or whoever requested a {action.kind}, can cancel it.")
    if not transition(action, ActionState.CANCELLED, actor=actor):
        raise _too_late(action, "cancelled")
    if action.push and action.push.can_be_stopped:
        pushes.cancel(action.push, actor=actor)


def stale_reason(action: Action) -> str:
    """Why an action that has not begun is out of date, going by what was last read."""
    if action.host_digest != host_digest(action.run):
        return "The host's address or key changed after the request."
    if action.run.archived:
        return "The run was archived after the request."
    trainer = trainers.latest(action.run)
    if trainer is None or trainer.pk != action.trainer_id or trainer.superseded_at:
        return "Another trainer has taken the place of the one that this was requested for."
    if action.run.trainers.living().count() > 1:
        return "A second trainer has appeared since the request."
    if trainer.ended_at and not action.is_restart:
        return f"{trainer.label} is already gone."
    has_ended_since = trainer.ended_at and trainer.ended_at > action.requested_at
    if has_ended_since and trainer.state == State.COMPLETED:
        return "The trainer has completed since the request."
    return ""


def end_if_outdated(action: Action) -> None:
    """End a request that nobody can approve any more."""
    if action.requested_at + REQUEST_LIFE < timezone.now():
        transition(action, ActionState.EXPIRED, "Nobody approved it within 24 hours.")
    elif why := stale_reason(action):
        transition(action, ActionState.STALE, why)


def proposal_of(action: Action) -> Proposal:
    """The push that goes with a restart, unless it is no longer the one that was requested."""
    if action.config and action.sealed_intent:
        proposal = propose(action.config, Intent.unseal(action.sealed_intent))
        if proposal.digest == action.push_digest:
            return proposal
    raise Conflict("The config or its settings changed after the request.")


def pending_push(action: Action) -> Offer | None:
    """The push that approving the action would write, or why it no longer can."""
    if action.state != ActionState.REQUESTED or action.config is None:
        return None
    try:
        return Offer(action.config, proposal_of(action))
    except TailboardError as refusal:
        return Offer(action.config, refusal=refusal)


def _changes(push: Proposal | None) -> list[str]:
    return [*summary(push), *push.trial_terms] if push else []


def _under_way(run: Run, digest: str, actor: User) -> Action | None:
    same = queries.detailed().filter(run=run, digest=sanitize(digest), requested_by=actor)
    return same.filter(state__in=UNDER_WAY).first()


def _too_late(action: Action, verb: str) -> Conflict:
    action.refresh_from_db(fields=["state"])
    return Conflict(f"{action.title} can no longer be {verb}: it {DESCRIPTIONS[action.state]}.")
