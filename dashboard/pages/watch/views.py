from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from dashboard import browsing
from dashboard.access import role_required, user_of
from dashboard.pages.watch.forms import WatchForm
from runs.accounts.models import Role
from runs.attaching import attach
from runs.errors import TailboardError
from runs.hosts import registry


@role_required(Role.OPERATOR)
def watch(request: HttpRequest) -> HttpResponse:
    form = WatchForm(request.POST or None, initial={"host": request.GET.get("host")})
    if form.is_valid():
        try:
            host = registry.named(form.cleaned_data["host"])
            attached = attach(form.cleaned_data["name"], host, form.spec(), actor=user_of(request))
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            for warning in attached.warnings:
                messages.warning(request, warning)
            if attached.group:
                return redirect(reverse("overview", query={"group": attached.group.name}))
            return redirect(attached.runs[0])
    return render(request, "watch/form.html", {"form": form})


@role_required(Role.OPERATOR)
def pick_file(request: HttpRequest) -> HttpResponse:
    """A folder's listing or a file's preview, for the form's picker."""
    query = request.GET
    try:
        host = registry.named(query.get("host", ""))
        context = {"place": browsing.look(host, query.get("path", ""), actor=user_of(request))}
    except TailboardError as error:
        return render(
            request, "watch/picker.html", {"cause": str(error), "path": query.get("path")}
        )
    return render(request, "watch/picker.html", {**context, "path": context["place"].path})
