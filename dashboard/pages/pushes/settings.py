"""What an admin sets for one run: approval, the reload step, and how to find the trainer."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from configsync.evidence import processes
from configsync.pushes import policies
from configsync.pushes.models import Signal
from dashboard.access import role_required, run_named, user_of
from runs.accounts.models import Role, User
from runs.errors import TailboardError
from runs.models import Run


def _text(label: str, help_text: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput({"class": "mono", "placeholder": placeholder, "autocapitalize": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class SettingsForm(forms.Form):
    second_person = forms.BooleanField(
        label="Require a second person",
        help_text="An admin's own request then waits for another admin.",
        required=False,
    )
    pid_file = _text(
        "Pid file", "On the host. It holds the trainer's process number.", "~/train.pid"
    )
    signal = forms.ChoiceField(
        choices=Signal.choices,
        help_text="The trainer must handle it: each of these ends a process that does not.",
    )
    command = _text(
        "Or a command",
        "Run in the host's shell for up to 60 seconds. Its output is kept on the push's page.",
        "touch /workspace/reload.flag",
    )
    pattern = _text(
        "Process pattern",
        "A regular expression, looked for in each command line on the host. Make it match this "
        "run's trainer alone.",
        r"python.* train\.py",
    )


@role_required(Role.ADMIN)
def page(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    policy = policies.policy_of(run)
    initial = {
        "second_person": policy.second_person,
        "pid_file": policy.pid_file,
        "signal": policy.signal,
        "command": policies.command_of(policy),
        "pattern": processes.pattern_of(run),
    }
    form = SettingsForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            _save(run, form, user_of(request))
        except TailboardError as error:
            form.add_error(None, str(error))
        else:
            messages.success(request, "Saved.")
            return redirect("run_push_settings", run.name)
    admins = User.objects.filter(role=Role.ADMIN, is_active=True).count()
    context = {"run": run, "tab": "settings", "form": form, "only_admin": admins < 2}
    return render(request, "pushes/settings.html", context)


@transaction.atomic
def _save(run: Run, form: SettingsForm, actor: User) -> None:
    fields = dict(form.cleaned_data)
    processes.set_pattern(run, fields.pop("pattern"), actor=actor)
    policies.set_policy(run, **fields, actor=actor)
