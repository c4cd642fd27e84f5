"""Where a run's configs come from: the repo, its ref, and the files."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from configsync import repo_sync, sources
from configsync.models import Watch
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role, User
from runs.errors import TailboardError
from runs.hosts import grants
from runs.models import Run
from runs.spec import OptionError, page_text


class RepoForm(forms.Form):
    repo = forms.CharField(
        required=False,
        help_text="A git URL, or a folder on the computer that runs Tailboard. "
        "Leave it empty to keep the present repo.",
    )
    ref = forms.CharField(
        required=False, help_text="The branch, tag or commit to compare with. Default: HEAD."
    )
    worktree = forms.BooleanField(
        required=False, label="Follow the working tree instead, uncommitted edits included"
    )
    rules = forms.CharField(
        required=False,
        label="Rules file",
        help_text="Its path in the repo. Default: tailboard.toml, if there is one.",
    )

    def apply(self, run: Run, actor: User) -> None:
        sources.follow(run, **self.cleaned_data, actor=actor)


class ConfigForm(forms.Form):
    path = forms.CharField(required=False, label="Path on the host")
    layers = forms.CharField(
        required=False,
        label="Path in the repo",
        help_text="One path per line. Later files override earlier ones.",
        widget=forms.Textarea(attrs={"rows": 2}),
    )

    def apply(self, run: Run, actor: User) -> None:
        lines = [line.strip() for line in self.cleaned_data["layers"].splitlines()]
        layers = [line for line in lines if line]
        sources.add_config(run, path=self.cleaned_data["path"], layers=layers, actor=actor)


_LABELS = {
    "worktree": str(RepoForm.base_fields["worktree"].label),
    "repo_configs": str(ConfigForm.base_fields["layers"].label),
}


@require_http_methods(["GET", "HEAD", "POST"])
def configs(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    if request.method == "POST":
        return _change(request, run)
    return _page(request, run)


@role_required(Role.OPERATOR)
def _change(request: HttpRequest, run: Run) -> HttpResponse:
    sources.check_may_change(run, user_of(request))
    form = (RepoForm if "repo" in request.POST else ConfigForm)(request.POST)
    try:
        if form.is_valid():
            form.apply(run, user_of(request))
            return redirect("run_drift", run.name)
    except TailboardError as error:
        form.add_error(None, page_text(error, _LABELS))
    return _page(request, run, **{"repo_form" if "repo" in request.POST else "config_form": form})


def _page(request: HttpRequest, run: Run, **bound: forms.Form) -> HttpResponse:
    watch = Watch.objects.filter(run=run).select_related("repo").first() or Watch()
    initial = {
        "repo": watch.repo.location if watch.repo and not watch.repo.host_id else "",
        "ref": "" if watch.ref == "HEAD" else watch.ref,
        "worktree": watch.worktree,
        "rules": watch.rules_path,
    }
    context = {
        "run": run,
        "tab": "drift",
        "watch": watch,
        "configs": run.configs.all(),
        "may_manage": grants.may_manage(user_of(request), run) and not run.frozen,
        "repo_form": RepoForm(initial=initial),
        "config_form": ConfigForm(),
    }
    return render(request, "drift/configs.html", context | bound)


@require_POST
@role_required(Role.OPERATOR)
def remove(request: HttpRequest, name: str, config_id: int) -> HttpResponse:
    run = get_run(name)
    sources.remove_config(sources.get_config(run, config_id), actor=user_of(request))
    return redirect("run_configs", run.name)


@require_POST
@role_required(Role.OPERATOR)
def refresh(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    repo_sync.refresh(run)
    return redirect("run_drift", run.name)


@require_POST
@role_required(Role.OPERATOR)
def pin(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    try:
        sources.pin(run, commit=request.POST.get("commit", ""), actor=user_of(request))
    except OptionError as error:
        raise TailboardError(page_text(error, _LABELS)) from None
    messages.success(
        request, "The run is pinned to this commit. Later commits will not count as drift."
    )
    return redirect("run_drift", run.name)
