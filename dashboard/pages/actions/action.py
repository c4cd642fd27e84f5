"""One stop or restart, with what can be done about it, and a run's list of them."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from configsync.actions import approvals, queries, triggers
from configsync.actions.models import ActionState
from configsync.actions.transitions import DESCRIPTIONS
from configsync.pushes.preconditions import REQUEST_LIFE
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role
from runs.trainers import queries as trainers

_PANEL_SIZE = 20
# The colour of each state and audit event. The others are quiet.
_TONES = {
    **dict.fromkeys(("requested", "approved", "stopping", "starting", "started"), "info"),
    **dict.fromkeys(("stopped", "confirmed"), "good"),
    **dict.fromkeys(("interrupted", "signalled", "stale", "unconfirmed"), "warn"),
    "failed": "bad",
}
_LABELS = {"stale": "Out of date", "signalled": "Another signal"}


def page(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "actions/action.html", _context(request, number))


def live(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "actions/action_live.html", _context(request, number))


@require_POST
@role_required(Role.ADMIN)
def approve(request: HttpRequest, number: int) -> HttpResponse:
    action = queries.get_action(number)
    approvals.approve(action, digest=request.POST.get("digest", ""), actor=user_of(request))
    return redirect(action)


@require_POST
@role_required(Role.ADMIN)
def reject(request: HttpRequest, number: int) -> HttpResponse:
    action = queries.get_action(number)
    approvals.reject(action, reason=request.POST.get("reason", ""), actor=user_of(request))
    return redirect(action)


@require_POST
@role_required(Role.OPERATOR)
def cancel(request: HttpRequest, number: int) -> HttpResponse:
    approvals.cancel(action := queries.get_action(number), actor=user_of(request))
    return redirect(action)


def run_panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    context = {
        "run": run,
        "actions": queries.listed(run=run.name)[:_PANEL_SIZE],
        "armings": triggers.open_armings(run),
    }
    return render(request, "actions/run_panel.html", context)


def _context(request: HttpRequest, number: int) -> dict[str, Any]:
    action, user = queries.get_action(number), user_of(request)
    events = [(event, event.action.partition(".")[2]) for event in queries.timeline(action)]
    is_requested = action.state == ActionState.REQUESTED
    return {
        "action": action,
        "run": action.run,
        "status": DESCRIPTIONS[action.state],
        "tone": "warn" if action.resumed is False else _TONES.get(action.state, "quiet"),
        "launch": queries.launch_text(action),
        "trainer": trainers.masked(action.run, filter(None, [action.trainer])),
        "offer": approvals.pending_push(action),
        "may_approve": is_requested and approvals.may_approve(user, action),
        "may_cancel": approvals.may_cancel(user, action),
        "expires_at": action.requested_at + REQUEST_LIFE,
        "timeline": [
            (event, _LABELS.get(name, name.capitalize()), _TONES.get(name, "quiet"))
            for event, name in events
        ],
    }
