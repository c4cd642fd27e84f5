"""The vitals on a host's page and on a run's Vitals tab, and the form for a host's price."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from dashboard.access import get_run, role_required, user_of
from dashboard.queries.vitals import cost_of
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.hosts import registry
from runs.vitals import prices, queries


def host_panel(request: HttpRequest, name: str) -> HttpResponse:
    host = registry.named(name)
    return render(request, "vitals/latest.html", {"host": host, "vitals": queries.latest(host)})


def run_tab(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    return render(request, "vitals/run.html", {"run": run, "host": run.host, "tab": "vitals"})


def run_panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    vitals = queries.latest(run.host, run)
    context = {"run": run, "host": run.host, "vitals": vitals, "spent": cost_of(run)}
    return render(request, "vitals/run_panel.html", context)


@require_POST
@role_required(Role.ADMIN)
def set_price(request: HttpRequest, name: str) -> HttpResponse:
    host = registry.named(name)
    try:
        dollars = float(request.POST.get("dollars", "").strip() or 0)
    except ValueError:
        raise TailboardError("“Dollars an hour” must be a number, such as 2.49.") from None
    replace_earlier = "replace_earlier" in request.POST
    prices.set_price(host, dollars, actor=user_of(request), replace_earlier=replace_earlier)
    messages.success(request, prices.describe(host))
    return redirect("host", name)


urlpatterns = [
    path("hosts/<str:name>/vitals/", host_panel, name="host_vitals"),
    path("hosts/<str:name>/price/", set_price, name="host_price"),
    path("runs/<str:name>/vitals/", run_tab, name="run_vitals"),
    path("runs/<str:name>/vitals/panel/", run_panel, name="run_vitals_panel"),
]
