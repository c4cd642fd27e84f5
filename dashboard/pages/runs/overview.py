from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard import standing
from dashboard.access import role_required, user_of
from runs import groups
from runs.accounts.models import Role
from runs.hosts.models import Host
from runs.models import Group, Match, Run
from runs.text import storable

_PAGE_SIZE = 50


def _table(request: HttpRequest) -> dict[str, Any]:
    query = request.GET
    found = standing.find(
        text=query.get("q", ""),
        tag=query.get("tag", ""),
        group=query.get("group", ""),
        archived=bool(query.get("archived")),
        sort=query.get("sort", ""),
    )
    page = Paginator(found, _PAGE_SIZE).get_page(query.get("page"))
    standing.with_summaries(page)
    shown_group = Group.objects.filter(name=storable(query.get("group", "")))
    quiet_groups = Group.objects.filter(
        ~Exists(Match.objects.filter(group=OuterRef("pk"))), scan_after__isnull=False
    )
    empty = not found and not Run.objects.exists()
    return {
        "page": page,
        "attention": sum(one.needs_attention for one in found),
        "active": sum(one.activity == "active" for one in found),
        "groups": shown_group | quiet_groups | Group.objects.exclude(error=""),
        "empty": empty,
        "has_hosts": empty and Host.objects.exclude(name="local").exists(),
    }


def overview(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/overview.html", {**_table(request), "sorts": standing.SORTS})


def table(request: HttpRequest) -> HttpResponse:
    return render(request, "runs/table.html", _table(request))


@require_POST
@role_required(Role.OPERATOR)
def stop_group(request: HttpRequest, name: str) -> HttpResponse:
    groups.stop(groups.named(name), actor=user_of(request))
    messages.success(request, f"{name} takes no new runs. Those that it has are still watched.")
    return redirect("overview")
