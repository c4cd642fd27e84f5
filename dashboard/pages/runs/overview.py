"""The Runs page, which lists the runs with their status or with their results."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard import saved_views
from dashboard.access import role_required, user_of
from dashboard.pages.results.grid import Grid
from dashboard.queries import run_status
from dashboard.queries.run_status import RunStatus
from dashboard.queries.selection import Selection, write_ids
from dashboard.queries.table import filters, rows
from runs.accounts.models import Role, User
from runs.errors import TailboardError
from runs.groups import service
from runs.hosts.models import Host
from runs.models import Group, Project, Run
from runs.projects import get_project
from runs.text import first_few, sanitize

_PAGE_SIZE = 50
_TICKED_NAMED = 10


def _shows_results(query: QueryDict) -> bool:
    if layout := query.get("layout"):
        return layout == "results"
    is_by_column = query.get("sort", "") not in ("", *run_status.SORTS)
    return is_by_column or any(query.get(option) for option in ("group", "column", "by"))


def _statuses(selection: Selection, sort: str) -> list[RunStatus]:
    conditions, words = filters.parse(selection.text)
    if conditions:
        return [row.status for row in rows.select(selection, sort=sort).rows]
    return run_status.in_order(selection.runs(words), sort)


def _list(selection: Selection, query: QueryDict) -> dict[str, Any]:
    """The runs that fit the filters, and one page of them."""
    sort, number = query.get("sort", ""), query.get("page")
    if _shows_results(query):
        grid = Grid(rows.select(selection, sort=sort), selection, query)
        found = [row.status for row in grid.table.rows]
        page: Any = Paginator(grid.sets, _PAGE_SIZE).get_page(number)
        listed = {"grid": grid, "lines": grid.lines(page)}
        shown = [row.status for runs in page for row in runs.rows]
    else:
        found = _statuses(selection, sort)
        page = Paginator(found, _PAGE_SIZE).get_page(number)
        shown = list(run_status.with_summaries(page))
        listed = {}
    all_ids = write_ids(one.run.pk for one in found)
    options = {name: query.getlist(name) for name in ("column", "by", "sort") if listed}
    return listed | {
        "page": page,
        "count": len(found),
        "all_ids": all_ids,
        "compare_url": reverse(
            "compare", query=(selection.as_query() or {"ids": all_ids}) | options
        ),
        "attention": sum(one.needs_attention for one in found),
        "active": sum(one.activity == "active" for one in found),
        **_ticked(query, shown),
    }


def _ticked(query: QueryDict, shown: Sequence[RunStatus]) -> dict[str, str]:
    picked = Selection(names=query.getlist("run"), ids=query.get("ids", ""))
    ticked = dict(picked.picked().order_by("name").values_list("pk", "name"))
    listed = {one.run.pk for one in shown}
    elsewhere = [name for pk, name in ticked.items() if pk not in listed]
    return {"ticked": write_ids(ticked), "ticked_elsewhere": first_few(elsewhere, _TICKED_NAMED)}


def _groups(name: str, project: Project | None) -> QuerySet[Group]:
    """The group that is shown, and those that have an error or no run that links to them."""
    runs = Run.objects.filter(group=OuterRef("pk"))
    troubled = Group.objects.exclude(error="")
    if project:
        others = troubled.filter(Exists(runs.filter(project=project)))
    else:
        others = troubled | Group.objects.filter(~Exists(runs))
    return Group.objects.filter(name=sanitize(name)) | others


def _views(query: QueryDict, project: Project | None, user: User) -> dict[str, Any]:
    options, views = saved_views.options_of(query.urlencode()), saved_views.of_project(project)
    current = next((view for view in views if view.query == options), None)
    return {
        "views": views,
        "current_view": current,
        "may_delete_view": current and saved_views.may_change(user, current),
        "may_save_view": options and not current and user.is_operator,
    }


def _table(request: HttpRequest) -> dict[str, Any]:
    query = request.GET
    project = get_project(query["project"]) if query.get("project") else None
    text, tag, group = (query.get(option, "") for option in ("q", "tag", "group"))
    selection = Selection(text, tag, group, query.get("project", ""), bool(query.get("archived")))
    try:
        listed = _list(selection, query)
    except TailboardError as error:
        listed = {"problem": str(error), "ticked": query.get("ids", "")}
    empty = not listed.get("count") and not Run.objects.exists()
    return {
        **listed,
        **_views(query, project, user_of(request)),
        "project": project,
        "shows_results": _shows_results(query),
        "sorts": run_status.SORTS,
        "groups": _groups(group, project),
        "empty": empty,
        "newest_host": empty and Host.objects.exclude(name="local").order_by("pk").last(),
    }


def overview(request: HttpRequest) -> HttpResponse:
    projects = Project.objects.order_by("name").values_list("name", flat=True)
    return render(request, "runs/overview.html", {**_table(request), "project_names": projects})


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
