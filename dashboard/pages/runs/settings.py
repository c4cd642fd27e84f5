"""A run's Settings tab: editing, finishing, archiving and deleting the run."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import get_run, role_required, user_of
from dashboard.pages.watch.forms import HEARTBEAT_HELP, OUTPUT_HELP, ProjectInput, path_field
from runs import editing
from runs.accounts.models import Role, User
from runs.errors import TailboardError
from runs.hosts import grants
from runs.series.rows import whole
from runs.spec import page_text
from runs.status import activity


class RunForm(forms.Form):
    name = forms.CharField(help_text="If you rename the run, links to its old name stop working.")
    project = forms.CharField(
        required=False,
        widget=ProjectInput,
        help_text="To move the run, choose another project, or type the name of a new one.",
    )
    tags = forms.CharField(required=False, help_text="Separate tags with commas.")
    notes = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))
    main_metric = path_field(
        "Main metric", "chosen for you", "The metric that the Runs page shows for this run."
    )
    step_budget = forms.FloatField(
        required=False,
        help_text="The step at which training ends. Set it if the run's config does not say.",
    )
    output_path = path_field("Output", "/workspace/train.log", OUTPUT_HELP)
    heartbeat_path = path_field("Heartbeat", help_text=HEARTBEAT_HELP)
    owner = forms.ModelChoiceField(
        User.objects.order_by("name"), required=False, empty_label="Nobody"
    )


@role_required(Role.OPERATOR)
def edit(request: HttpRequest, name: str) -> HttpResponse:
    run, user = get_run(name), user_of(request)
    grants.require_manager(user, run)
    initial = {field: getattr(run, field) for field in RunForm.base_fields}
    initial |= {
        "project": run.project.name,
        "tags": ", ".join(run.tags),
        "step_budget": run.step_budget and whole(run.step_budget),
    }
    form = RunForm(request.POST or None, initial=initial)
    if not user.is_admin:
        del form.fields["owner"]
    if form.is_valid():
        try:
            tags = form.cleaned_data["tags"].split(",")
            editing.edit(run, actor=user, **form.cleaned_data | {"tags": tags})
        except TailboardError as error:
            form.add_error(None, page_text(error))
        else:
            messages.success(request, "Saved.")
            return redirect("run_settings", run.name)
    return render(request, "runs/settings.html", {"run": run, "tab": "settings", "form": form})


@require_POST
@role_required(Role.OPERATOR)
def archive(request: HttpRequest, name: str) -> HttpResponse:
    editing.edit(get_run(name), actor=user_of(request), archived="undo" not in request.POST)
    return redirect("run_settings", name)


@require_POST
@role_required(Role.OPERATOR)
def finish(request: HttpRequest, name: str) -> HttpResponse:
    (activity.reopen if "undo" in request.POST else activity.finish)(
        get_run(name), user_of(request)
    )
    return redirect("run_settings", name)


@require_POST
@role_required(Role.OPERATOR)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    editing.delete(
        get_run(name), actor=user_of(request), confirmation=request.POST.get("confirm", "")
    )
    messages.success(request, f"{name} is deleted. Its files on the host were not touched.")
    return redirect("overview")
