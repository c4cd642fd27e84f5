"""The page on which a group, with its folder or pattern, is edited or deleted."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.pages.watch.forms import GroupForm
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.groups import service
from runs.hosts import registry
from runs.spec import page_text


@role_required(Role.OPERATOR)
def edit(request: HttpRequest, name: str) -> HttpResponse:
    group, user = service.get_group(name), user_of(request)
    service.require_manager(user, group)
    form = GroupForm(group, request.POST or None)
    if form.is_valid():
        try:
            host = registry.named(form.cleaned_data["host"])
            _, warnings = service.edit(group, form.spec(), host=host, actor=user, wait=False)
        except TailboardError as error:
            form.add_error(None, page_text(error))
        else:
            messages.success(request, f"The group {group.name} is saved.")
            for warning in warnings:
                messages.warning(request, warning)
            return redirect(reverse("overview", query={"group": group.name}))
    context = {"form": form, "group": group, "run_count": group.runs.count()}
    return render(request, "watch/group.html", context)


@require_POST
@role_required(Role.OPERATOR)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    with_runs = "confirm" in request.POST
    service.delete(
        service.get_group(name),
        actor=user_of(request),
        with_runs=with_runs,
        confirmation=request.POST.get("confirm", ""),
    )
    what = f"The group {name} and its runs are" if with_runs else f"The group {name} is"
    messages.success(request, f"{what} deleted. The files on the host were not touched.")
    return redirect("overview")
