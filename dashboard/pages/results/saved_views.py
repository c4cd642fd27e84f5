"""Saving the overview's view by name, and deleting one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from dashboard import saved_views
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.projects import get_project


@require_POST
@role_required(Role.OPERATOR)
def save(request: HttpRequest) -> HttpResponse:
    name, query, project = (request.POST.get(field, "") for field in ("name", "query", "project"))
    view = saved_views.save(
        name, query, get_project(project) if project else None, actor=user_of(request)
    )
    messages.success(request, f"The view {view.name} is saved.")
    return redirect(view)


@require_POST
@role_required(Role.OPERATOR)
def delete(request: HttpRequest, view_id: int) -> HttpResponse:
    view = saved_views.delete(view_id, actor=user_of(request))
    messages.success(request, f"The view {view.name} is deleted. It is still shown below.")
    return redirect(view)
