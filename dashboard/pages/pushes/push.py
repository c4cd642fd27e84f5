"""One push: what it changes, how it went, and what can be done with it."""

from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from configsync.evidence import effects
from configsync.evidence.results import Standing
from configsync.pushes import approvals, expiry, queries, staleness
from configsync.pushes.models import Push
from configsync.pushes.proposals import Offer, offer
from configsync.pushes.states import State
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.audit.models import AuditEvent
from runs.errors import TailboardError

# By audit action: the words on the timeline, and their tone.
_STEPS = {
    "requested": ("Requested", "quiet"),
    "approved": ("Approved", "info"),
    "writing": ("Writing began", "quiet"),
    "interrupted": ("Interrupted", "warn"),
    "written": ("Written", "info"),
    "reloaded": ("Reload step ran", "info"),
    "reload_failed": ("Reload step failed", "bad"),
    "confirmed": ("Confirmed", "good"),
    "contradicted": ("Contradicted", "bad"),
    "awaiting_restart": ("Awaiting restart", "warn"),
    "stale": ("Stale", "warn"),
    "failed": ("Failed", "bad"),
}


def page(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "pushes/push.html", _context(request, number))


def live(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "pushes/push_live.html", _context(request, number))


@require_POST
@role_required(Role.ADMIN)
def approve(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.push_numbered(number)
    approvals.approve(push, digest=request.POST.get("digest", ""), actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.ADMIN)
def reject(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.push_numbered(number)
    approvals.reject(push, reason=request.POST.get("reason", ""), actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.OPERATOR)
def cancel(request: HttpRequest, number: int) -> HttpResponse:
    push = queries.push_numbered(number)
    approvals.cancel(push, actor=user_of(request))
    return redirect(push)


@require_POST
@role_required(Role.OPERATOR)
def roll_back(request: HttpRequest, number: int) -> HttpResponse:
    push, user = queries.push_numbered(number), user_of(request)
    return redirect(approvals.roll_back(push, actor=user, digest=request.POST.get("digest", "")))


def _context(request: HttpRequest, number: int) -> dict[str, Any]:
    push, user = queries.push_numbered(number), user_of(request)
    verdicts = {key: push.verdicts.get(key, {}) for key in push.keys}
    unproven = [key for key, each in verdicts.items() if each.get("state") != Standing.CONFIRMED]
    said = effects.sentences(push.run) if push.state == State.REQUESTED else {}
    return {
        "push": push,
        "gone_quiet": push.busy_until is not None and push.busy_until < timezone.now(),
        "run": push.run,
        "changes": [
            change | {"verdict": verdicts[change["key"]], "evidence": said.get(change["key"])}
            for change in push.changes
        ],
        "unproven": unproven,
        "overdue": any(verdict.get("overdue") for verdict in verdicts.values()),
        "timeline": [_step(event) for event in queries.timeline(push)],
        "outlook": staleness.outlook(push) if push.state == State.REQUESTED else "",
        "expires_at": push.requested_at + expiry.REQUEST_LIFE,
        "may_approve": approvals.may_approve(user, push),
        "may_cancel": approvals.may_cancel(user, push),
        "approves_own": approvals.approves_own(user, push.run),
        "rollback": _rollback(push) if user.is_operator else None,
        "rollbacks": push.rollbacks.only("state", "rolls_back"),
    }


def _step(event: AuditEvent) -> dict[str, Any]:
    action = event.action.removeprefix("push.")
    words, tone = _STEPS.get(action, (action.capitalize(), "quiet"))
    return {"event": event, "action": action, "words": words, "tone": tone}


def _rollback(push: Push) -> Offer | None:
    with suppress(TailboardError):
        return offer(*approvals.rollback_intent(push))
    return None
