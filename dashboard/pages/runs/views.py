from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard import comparing
from dashboard.access import run_named, user_of
from dashboard.standing import standing_of
from runs.accounts import grants


def _tab(request: HttpRequest, name: str, tab: str) -> HttpResponse:
    run = run_named(name)
    context = {"run": run, "tab": tab, "may_manage": grants.may_manage(user_of(request), run)}
    return render(request, f"runs/{tab}.html", context)


def charts(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    setup = {
        "runs": [{"name": run.name}],
        "version": comparing.version([run.name]),
        "pinned": run.pinned_metrics,
        "savesPins": grants.may_manage(user_of(request), run),
    }
    return render(request, "runs/charts.html", {"run": run, "tab": "charts", "setup": setup})


def drift(request: HttpRequest, name: str) -> HttpResponse:
    return _tab(request, name, "drift")


def pushes(request: HttpRequest, name: str) -> HttpResponse:
    return _tab(request, name, "pushes")


def incidents(request: HttpRequest, name: str) -> HttpResponse:
    return _tab(request, name, "incidents")


def output(request: HttpRequest, name: str) -> HttpResponse:
    return _tab(request, name, "output")


def header(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    return render(request, "runs/header.html", {"run": run, "standing": standing_of(run)})
