"""The Runs page, which lists the runs with their status."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.queries import run_status
from runs.accounts.models import Role
from runs.groups import service
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.text import sanitize

_PAGE_SIZE = 50


def _table(request: HttpRequest) -> dict[str, Any]:
    query = request.GET
    found = run_status.find(
        text=query.get("q", ""),
        tag=query.get("tag", ""),
        group=query.get("group", ""),
        archived=bool(query.get("archived")),
        sort=query.get("sort", ""),
    )
    page = Paginator(found, _PAGE_SIZE).get_page(query.get("page"))
    run_status.with_summaries(page)
    shown_group = Group.objects.filter(name=sanitize(query.get("group", "")))
    # A group without runs has no row that links to it, so it is listed above the table.
    empty_groups = Group.objects.filter(~Exists(Run.objects.filter(group=OuterRef("pk"))))
    empty = not found and not Run.objects.exists()
    named = Run.objects.filter(name__in=[sanitize(name) for name in query.getlist("run")])
    ticked = list(named.order_by("name").values_list("name", flat=True))
    shown = {one.run.name for one in page}
    return {
        "page": page,
        "ticked": ticked,
        "ticked_elsewhere": [name for name in ticked if name not in shown],
        "attention": sum(one.needs_attention for one in found),
        "active": sum(one.activity == "active" for one in found),
        "groups": shown_group | empty_groups | Group.objects.exclude(error=""),
        "empty": empty,
        "newest_host": empty and Host.objects.exclude(name="local").order_by("pk").last(),
    }


def overview(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/overview.html", {**_table(request), "sorts": run_status.SORTS})


def table(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/table.html", _table(request))


@require_POST
@role_required(Role.OPERATOR)
def stop_group(request: HttpRequest, name: str) -> HttpResponse:
    service.stop(service.get_group(name), actor=user_of(request))
    messages.success(
        request, f"No new runs will be added to {name}. Its existing runs are still watched."
    )
    return redirect("overview")
