"""The part of a host's page that lists its trainers, and the buttons that watch them."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from configsync.scanning import automatic, scan, watching
from dashboard.access import role_required, user_of
from runs.accounts.models import Role
from runs.creating import LogWarning
from runs.errors import TailboardError
from runs.hosts import registry
from runs.spec import WatchSpec, page_text


class WatchTrainerForm(forms.Form):
    name = forms.CharField()
    pid = forms.IntegerField(required=False)
    start_ticks = forms.IntegerField(required=False)
    slurm_job = forms.CharField(required=False)
    # The remote that the button named.
    remote = forms.CharField(required=False)


@role_required(Role.OPERATOR)
def trainers(request: HttpRequest, name: str) -> HttpResponse:
    host = registry.named(name)
    try:
        context = {"scan": scan.scan(host, actor=user_of(request))}
    except TailboardError as error:
        return render(request, "hosts/trainers.html", {"host": host, "cause": str(error)})
    return render(request, "hosts/trainers.html", {"host": host, **context})


@require_POST
@role_required(Role.OPERATOR)
def watch(request: HttpRequest, name: str) -> HttpResponse:
    host, form = registry.named(name), WatchTrainerForm(request.POST)
    try:
        if not form.is_valid():
            raise TailboardError("Give the run a name, and choose one of the listed trainers.")
        given = form.cleaned_data
        attached = watching.watch(
            given["name"],
            host,
            WatchSpec(logs=[], slurm_job=given["slurm_job"]),
            actor=user_of(request),
            pid=given["pid"],
            start_ticks=given["start_ticks"],
            confirmed_remote=given["remote"],
        )
    except TailboardError as error:
        messages.error(request, page_text(error))
        return redirect(host)
    for warning in attached.warnings:
        if not isinstance(warning, LogWarning | watching.ScanNote):
            messages.warning(request, warning)
    return redirect(attached.runs[0])


@require_POST
@role_required(Role.ADMIN)
def folders(request: HttpRequest, name: str) -> HttpResponse:
    host, actor = registry.named(name), user_of(request)
    try:
        if path := request.POST.get("remove"):
            automatic.remove_folder(host, path, actor=actor)
            messages.success(request, f"New trainers in {path} are no longer watched.")
        else:
            path, project, tags = (request.POST.get(key, "") for key in ("path", "project", "tags"))
            folder = automatic.add_folder(
                host, path, actor=actor, project=project.strip(), tags=tags.split(",")
            )
            messages.success(request, f"Trainers in {folder.path} are now watched automatically.")
    except TailboardError as error:
        messages.error(request, str(error))
    return redirect(host)
