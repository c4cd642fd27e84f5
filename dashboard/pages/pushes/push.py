"""One push: what it changes, how it went, and what can be done with it."""

from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from configsync.evidence.queries import sentences
from configsync.evidence.results import EvidenceStatus
from configsync.pushes import approvals, preconditions, queries
from configsync.pushes.models import Push
from configsync.pushes.proposals import Offer, offer
from configsync.pushes.states import PushState
from configsync.trials import service as trials
from configsync.trials.queries import status_of
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.audit.models import AuditEvent
from runs.errors import TailboardError
from runs.secrets import mask_secrets

# The label and the colour of each audit action on the push's timeline.
_STEPS = {
    "requested": ("Requested", "quiet"),
    "first_approval": ("First of two approvals", "info"),
    "approved": ("Approved", "info"),
    "returned": ("Returned for a second person's approval", "warn"),
    "writing": ("Writing began", "quiet"),
    "interrupted": ("Interrupted", "warn"),
    "written": ("Written", "info"),
    "reloaded": ("Reload step ran", "info"),
    "reload_failed": ("Reload step failed", "bad"),
    "confirmed": ("Confirmed: the trainer applied the push", "good"),
    "contradicted": ("Contradicted: the trainer is not using the push", "bad"),
    "awaiting_restart": ("Awaiting restart", "warn"),
    "stale": ("Out of date", "warn"),
    "failed": ("Failed", "bad"),
    "trial_started": ("The trial began", "info"),
    "trial_passed": ("The trial passed", "good"),
    "trial_failed": ("The trial failed", "bad"),
    "trial_inconclusive": ("The trial was inconclusive", "warn"),
    "trial_kept": ("The change was kept", "quiet"),
}


def page(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "pushes/push.html", _context(request, number))


def live(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "pushes/push_live.html", _context(request, number))


@require_POST
@role_required(Role.ADMIN)
def approve(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.get_push(number)
    approvals.approve(push, digest=request.POST.get("digest", ""), actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.ADMIN)
def reject(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.get_push(number)
    approvals.reject(push, reason=request.POST.get("reason", ""), actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.OPERATOR)
def cancel(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.get_push(number)
    approvals.cancel(push, actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.OPERATOR)
def roll_back(request: HttpRequest, number: int) -> HttpResponse:
    push, user = queries.get_push(number), user_of(request)
    return redirect(approvals.roll_back(push, actor=user, digest=request.POST.get("digest", "")))


@require_POST
@role_required(Role.ADMIN)
def keep(request: HttpRequest, number: int) -> HttpResponse:
    trials.keep(push := queries.get_push(number), actor=user_of(request))
    return redirect(push)


def _context(request: HttpRequest, number: int) -> dict[str, Any]:
    push, user = queries.get_push(number), user_of(request)
    results = {key: push.verdicts.get(key) for key in push.keys}
    unconfirmed_keys = [
        key for key, each in results.items() if not each or each.state != EvidenceStatus.CONFIRMED
    ]
    evidence = sentences(push.run) if push.state == PushState.REQUESTED else {}
    second_person_run = approvals.second_person_run(push)
    events = queries.timeline(push)
    held = [event for event in events if event.action == "push.gate_held"]
    rollbacks = push.rollbacks.only("state", "rolls_back")
    return {
        "push": push,
        "gate_evidence": held[0].detail.splitlines() if held else [],
        "trial": status_of(push),
        "is_undecided": trials.is_undecided(push),
        "is_interrupted": push.busy_until is not None and push.busy_until < timezone.now(),
        "run": push.run,
        "changes": [
            change | {"result": results[change["key"]], "evidence": evidence.get(change["key"])}
            for change in push.changes
        ],
        "unconfirmed_keys": unconfirmed_keys,
        # Output that release 0.1.0 stored has only the config's own secrets masked.
        "reload_output": mask_secrets(push.reload_output),
        "overdue": any(result and result.overdue for result in results.values()),
        "timeline": [_step(event) for event in events if event not in held],
        "stale_reason": preconditions.stale_reason(push)
        if push.state == PushState.REQUESTED
        else "",
        "expires_at": push.requested_at + preconditions.REQUEST_LIFE,
        "may_approve": approvals.may_approve(user, push),
        "may_cancel": approvals.may_cancel(user, push),
        "approves_own": user.is_admin and not second_person_run,
        "second_person_run": second_person_run,
        "rollback": _rollback(push) if user.is_operator else None,
        "rollbacks": rollbacks,
        "undone_by": next((each for each in rollbacks if each.has_landed), None),
    }


def _step(event: AuditEvent) -> dict[str, Any]:
    action = event.action.removeprefix("push.")
    label, tone = _STEPS.get(action, (action.capitalize(), "quiet"))
    return {"event": event, "action": action, "label": label, "tone": tone}


def _rollback(push: Push) -> Offer | None:
    with suppress(TailboardError):
        return offer(*approvals.rollback_intent(push))
    return None
