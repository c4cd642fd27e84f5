"""A run's header, and its Charts, Drift, Pushes, Incidents and Output tabs."""

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.access import get_run, user_of
from dashboard.queries import comparisons
from dashboard.queries.run_status import status_of
from runs.hosts import grants
from runs.series import catalog
from runs.series.summary import summaries


def _panels_tab(request: HttpRequest, name: str, tab: str, *panels: str) -> HttpResponse:
    """A tab that is made of other views' live panels, which are given by their URL names."""
    context = {"run": get_run(name), "tab": tab, "panels": panels}
    return render(request, "runs/panels.html", context)


def charts(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    setup = {
        "runs": [{"name": run.name}],
        "version": comparisons.version([run]),
        # With these in the page, its first request can be for the charts.
        "metrics": orjson.loads(orjson.dumps(catalog.metrics(run))),
        "pinned": run.pinned_metrics,
        "savesPins": grants.may_manage(user_of(request), run),
    }
    unit = summaries([run])[run.pk].step_unit
    context = {"run": run, "tab": "charts", "setup": setup, "step_unit": unit}
    return render(request, "runs/charts.html", context)


def drift(request: HttpRequest, name: str) -> HttpResponse:
    return _panels_tab(request, name, "drift", "drift_panel", "evidence_panel")


def pushes(request: HttpRequest, name: str) -> HttpResponse:
    return _panels_tab(request, name, "pushes", "run_pushes_panel", "run_actions_panel")


def incidents(request: HttpRequest, name: str) -> HttpResponse:
    return _panels_tab(request, name, "incidents", "run_incidents_panel")


def output(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    context = {"run": run, "tab": "output", "may_manage": grants.may_manage(user_of(request), run)}
    return render(request, "runs/output.html", context)


def header(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    context = {"run": run, "status": status_of(run), "tab": request.GET.get("tab")}
    return render(request, "runs/header.html", context)
