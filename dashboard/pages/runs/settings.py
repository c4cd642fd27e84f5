from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from dashboard.access import role_required, run_named, user_of
from dashboard.pages.watch.forms import path_field
from runs import editing
from runs.accounts import grants
from runs.accounts.models import Role, User
from runs.alerts import activity
from runs.errors import TailboardError
from runs.series.rows import whole


class RunForm(forms.Form):
    name = forms.CharField(help_text="Links to the old name stop working.")
    tags = forms.CharField(required=False, help_text="Separated by commas.")
    notes = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))
    main_metric = path_field("Main metric", "chosen for you", "The one that the overview shows.")
    step_budget = forms.FloatField(
        required=False, help_text="The step at which the run is done, if its config names none."
    )
    output_path = path_field("Output", "/workspace/train.log", "The trainer's text log.")
    heartbeat_path = path_field("Heartbeat", help_text="A file that it touches while alive.")
    owner = forms.ModelChoiceField(
        User.objects.order_by("name"), required=False, empty_label="Nobody"
    )


@role_required(Role.OPERATOR)
def edit(request: HttpRequest, name: str) -> HttpResponse:
    run, user = run_named(name), user_of(request)
    grants.require_manager(user, run)
    initial = {field: getattr(run, field) for field in RunForm.base_fields}
    initial |= {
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
            form.add_error(None, str(error))
        else:
            messages.success(request, "Saved.")
            return redirect("run_settings", run.name)
    return render(request, "runs/settings.html", {"run": run, "tab": "settings", "form": form})


@require_POST
@role_required(Role.OPERATOR)
def archive(request: HttpRequest, name: str) -> HttpResponse:
    editing.edit(run_named(name), actor=user_of(request), archived="undo" not in request.POST)
    return redirect("run_settings", name)


@require_POST
@role_required(Role.OPERATOR)
def finish(request: HttpRequest, name: str) -> HttpResponse:
    (activity.reopen if "undo" in request.POST else activity.finish)(
        run_named(name), user_of(request)
    )
    return redirect("run_settings", name)


@require_POST
@role_required(Role.OPERATOR)
def delete(request: HttpRequest, name: str) -> HttpResponse:
    editing.delete(
        run_named(name), actor=user_of(request), confirmation=request.POST.get("confirm", "")
    )
    messages.success(request, f"{name} is deleted. Its files on the host are as they were.")
    return redirect("overview")
