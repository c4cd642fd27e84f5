"""What an admin sets for one run: approval, the reload step, and how to find the trainer."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from configsync.evidence import processes
from configsync.pushes import policies
from configsync.pushes.models import Signal
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role, User
from runs.errors import TailboardError
from runs.models import Run


def _code_field(label: str, help_text: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput({"class": "mono", "placeholder": placeholder, "autocapitalize": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class SettingsForm(forms.Form):
    second_person = forms.BooleanField(
        label="Require a second person's approval",
        help_text="Another admin must then approve a push, a stop or a restart that an admin "
        "requests.",
        required=False,
    )
    pid_file = _code_field(
        "Pid file",
        "A file on the host that holds the process ID of the trainer to send the signal to.",
        "~/train.pid",
    )
    signal = forms.ChoiceField(
        choices=Signal.choices,
        help_text="Make sure that the trainer handles this signal. Each of these signals "
        "kills a process that does not handle it.",
    )
    command = _code_field(
        "Or a command",
        "Tailboard runs it in the host's shell for up to 60 seconds, and shows its output on the "
        "push's page.",
        "touch /workspace/reload.flag",
    )
    pattern = _code_field(
        "Process pattern",
        "A regular expression, looked for in each command line on the host. Make it match this "
        "run's trainer alone.",
        r"python.* train\.py",
    )


@role_required(Role.ADMIN)
def page(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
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
    context["second_person_runs"] = {
        other.name
        for config in run.configs.exclude(path="")
        for other in policies.other_second_person_runs(run, config.path)
    }
    return render(request, "pushes/settings.html", context)


@transaction.atomic
def _save(run: Run, form: SettingsForm, actor: User) -> None:
    fields = dict(form.cleaned_data)
    processes.set_pattern(run, fields.pop("pattern"), actor=actor)
    policies.set_policy(run, **fields, actor=actor)
