"""The page that every email links to: a user's choice of which alerts to get."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import get_run, user_of
from dashboard.pages.alerts.incidents import redirect_back
from runs.alerts import subscriptions
from runs.alerts.models import Kind, Scope
from runs.errors import TailboardError

_FOLLOW = {"follow": True, "mute": False, "default": None}


def choices(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if request.method == "POST":
        scope, kinds = request.POST.get("scope", ""), request.POST.getlist("kinds")
        subscriptions.choose(user, scope=scope, kinds=kinds)
        messages.success(request, "Your choices are saved.")
        return redirect("alert_choices")
    context = {
        "tab": "choices",
        "preference": subscriptions.preference_of(user),
        "scopes": Scope.choices,
        "kinds": Kind.choices,
        "run_choices": user.run_choices.select_related("run").order_by("run__name"),
    }
    return render(request, "alerts/choices.html", context)


@require_POST
def choose_run(request: HttpRequest, name: str) -> HttpResponse:
    if (choice := request.POST.get("choice", "")) not in _FOLLOW:
        raise TailboardError(f"Choose one of {', '.join(_FOLLOW)}.")
    subscriptions.choose_run(user_of(request), get_run(name), _FOLLOW[choice])
    return redirect_back(request, "alert_choices")
