"""Lists of pushes: the Pushes page, with the requests that await approval, and a run's tab."""

import re
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from configsync.actions import queries as actions
from configsync.pushes import queries
from configsync.pushes.states import PushState
from dashboard.access import get_run

_PAGE_SIZE = 50
_PANEL_SIZE = 20


def inbox(request: HttpRequest) -> HttpResponse:
    return render(request, "pushes/inbox.html", _inbox(request) | {"states": PushState.choices})


def inbox_live(request: HttpRequest) -> HttpResponse:
    return render(request, "pushes/inbox_live.html", _inbox(request))


def batch(request: HttpRequest) -> HttpResponse:
    """The current states of the pushes that were requested together for several runs."""
    numbers = [int(each) for each in re.findall(r"[0-9]{1,18}", request.GET.get("numbers", ""))]
    pushes = queries.listed().filter(pk__in=numbers).order_by("id")
    return render(request, "pushes/table.html", {"pushes": pushes})


def run_panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    pushes = list(queries.listed(run=run.name)[: _PANEL_SIZE + 1])
    context = {
        "run": run,
        "pushes": pushes[:_PANEL_SIZE],
        "more": len(pushes) > _PANEL_SIZE,
        "configs": run.configs.exclude(path=""),
    }
    return render(request, "pushes/run_panel.html", context)


def _inbox(request: HttpRequest) -> dict[str, Any]:
    state, run = request.GET.get("state", ""), request.GET.get("run", "").strip()
    pushes = queries.listed(run=run, state=state)
    stops = actions.listed(run=run, state=state)
    waits = Q(pk__in=[]) if state else Q(state=PushState.REQUESTED)
    waiting, waiting_actions = (each.filter(waits).order_by("id") for each in (pushes, stops))
    return {
        "waiting": waiting,
        "waiting_actions": waiting_actions,
        "waiting_count": len(waiting) + len(waiting_actions),
        "actions": stops.exclude(waits)[:_PANEL_SIZE],
        "page": Paginator(pushes.exclude(waits), _PAGE_SIZE).get_page(request.GET.get("page")),
        "wanted_state": state,
        "wanted_run": run,
    }
