"""The "Watch a run" page, with its file picker and repo picker."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.pages.watch.forms import WatchForm
from dashboard.queries import host_files, repo_files
from runs.accounts.models import Role, User
from runs.attaching import attach
from runs.creating import LogWarning
from runs.errors import TailboardError
from runs.hosts import registry
from runs.spec import page_text


@role_required(Role.OPERATOR)
def watch(request: HttpRequest) -> HttpResponse:
    initial_host = request.GET.get("host") or _newest_granted_host(user_of(request))
    initial = {"host": initial_host, "project": request.GET.get("project")}
    form = WatchForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            host = registry.named(form.cleaned_data["host"])
            name = form.cleaned_data["name"]
            attached = attach(name, host, form.spec(), actor=user_of(request), wait=False)
        except TailboardError as error:
            form.add_error(None, page_text(error))
        else:
            for warning in attached.warnings:
                if attached.group or not isinstance(warning, LogWarning):
                    messages.warning(request, warning)
            if attached.group:
                return redirect(reverse("overview", query={"group": attached.group.name}))
            return redirect(attached.runs[0])
    return render(request, "watch/form.html", {"form": form})


def _newest_granted_host(user: User) -> str | None:
    """None for an admin, who may use any host, so that the form starts on its first choice."""
    if user.is_admin:
        return None
    return user.grants.order_by("-host_id").values_list("host__name", flat=True).first()


@role_required(Role.OPERATOR)
def pick_file(request: HttpRequest) -> HttpResponse:
    """A folder's listing or a file's preview, for the form's picker."""
    query = request.GET
    try:
        host = registry.named(query.get("host", ""))
        context = {
            "listing": host_files.browse(host, query.get("path", ""), actor=user_of(request))
        }
    except TailboardError as error:
        return render(
            request, "watch/picker.html", {"cause": str(error), "path": query.get("path")}
        )
    return render(request, "watch/picker.html", {**context, "path": context["listing"].path})


@require_POST
@role_required(Role.OPERATOR)
def pick_repo(request: HttpRequest) -> HttpResponse:
    """A listing for the form's repo picker. It changes nothing."""
    asked = {name: request.POST.get(name, "").strip() for name in ("repo", "path", "ref")}
    try:
        listing = repo_files.browse(**asked, actor=user_of(request))
    except TailboardError as error:
        return render(request, "watch/repo_picker.html", {**asked, "cause": str(error)})
    # Paths start at the repo's top folder. A URL stays as it was typed, with its credentials.
    repo = listing.repo if listing.repo.startswith("/") else asked["repo"]
    return render(request, "watch/repo_picker.html", {**asked, "repo": repo, "listing": listing})
