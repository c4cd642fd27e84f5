"""A run's Checkpoints tab."""

from typing import Any, cast, get_args

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from configsync.checkpoints import service
from dashboard.access import get_run, user_of
from dashboard.queries.checkpoints import checkpoints_of
from runs.hosts import grants
from runs.remote.files import HostError
from runs.series import catalog
from runs.series.direction import Direction

_PAGE_CHECKPOINTS = 100


@require_safe
def page(request: HttpRequest, name: str) -> HttpResponse:
    run, asked = get_run(name), request.GET.get("direction")
    direction = cast(Direction, asked) if asked in get_args(Direction) else None
    context: dict[str, Any] = {
        "run": run,
        "tab": "checkpoints",
        "asked_direction": direction,
        "chosen_folder": service.chosen_folder(run),
        "may_manage": grants.may_manage(user_of(request), run),
    }
    try:
        found = checkpoints_of(run, request.GET.get("metric", ""), direction)
    except HostError as error:
        context["error"] = str(error)
    else:
        context |= {
            "found": found,
            "listed_at": timezone.now(),
            "metrics": catalog.names(run),
            "best": next((each.checkpoint for each in found.items if each.is_best), None),
            "total_bytes": sum(each.checkpoint.size_bytes or 0 for each in found.items),
            "is_total_known": all(each.checkpoint.size_bytes is not None for each in found.items),
            "page": Paginator(found.items, _PAGE_CHECKPOINTS).get_page(request.GET.get("page")),
        }
    return render(request, "checkpoints/page.html", context)


@require_POST
def choose_folder(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    service.choose_folder(run, request.POST.get("path", ""), actor=user_of(request))
    return redirect("run_checkpoints", run.name)


urlpatterns = [
    path("runs/<str:name>/checkpoints/", page, name="run_checkpoints"),
    path("runs/<str:name>/checkpoints/folder/", choose_folder, name="checkpoint_folder"),
]
