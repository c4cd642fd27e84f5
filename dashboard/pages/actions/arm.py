"""The pages that arm "stop on NaN" and "restart after a crash"."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from configsync.actions import queries, triggers
from configsync.actions.models import Trigger
from dashboard.access import get_run, role_required, user_of
from dashboard.pages.arming import LimitsForm
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.models import Run
from runs.series import catalog

_CRASH_LIMITS = {"max_firings": 3, "cooldown_minutes": 1}


class NanForm(forms.Form):
    metric = forms.CharField(widget=forms.Select, strip=False)
    rows = forms.IntegerField(
        label="For how many consecutive rows it must be NaN or infinite",
        initial=triggers.USUAL_ROWS,
    )
    kill = forms.BooleanField(
        label="Send SIGKILL if it has not exited after a minute", required=False
    )


@role_required(Role.ADMIN)
def stop_on_nan(request: HttpRequest, name: str) -> HttpResponse:
    run, posted = get_run(name), request.POST or None
    form, limits = NanForm(posted), LimitsForm(posted)
    form.fields["metric"].widget.choices = [(each.name,) * 2 for each in catalog.metrics(run)]
    if form.is_valid() and limits.is_valid():
        trigger = triggers.stop_on_nan(run, **form.cleaned_data)
        # The admin has just typed all that the digest covers.
        return _arm(request, run, trigger, limits, triggers.target_of(run, trigger).digest)
    context: dict[str, Any] = {"form": form}
    try:
        triggers.stop_on_nan(run)
    except TailboardError as refusal:
        context["refusal"] = refusal
    return _render(request, run, limits, context)


@role_required(Role.ADMIN)
def restart_after_crash(request: HttpRequest, name: str) -> HttpResponse:
    run, limits = get_run(name), LimitsForm(request.POST or None, initial=_CRASH_LIMITS)
    try:
        trigger = triggers.restart_after_crash(run)
    except TailboardError as refusal:
        return _render(request, run, limits, {"refusal": refusal})
    if limits.is_valid():
        return _arm(request, run, trigger, limits, request.POST.get("digest", ""))
    launch = trigger.restart and queries.launch_text(trigger.restart)
    context = {"target": triggers.target_of(run, trigger), "launch": launch}
    return _render(request, run, limits, context)


def _arm(
    request: HttpRequest, run: Run, trigger: Trigger, limits: LimitsForm, digest: str
) -> HttpResponse:
    triggers.arm(run, trigger, limits.limits(), digest=digest, actor=user_of(request))
    return redirect("run_pushes", run.name)


def _render(
    request: HttpRequest, run: Run, limits: LimitsForm, context: dict[str, Any]
) -> HttpResponse:
    shared = {"run": run, "tab": "pushes", "limits": limits}
    return render(request, "actions/arm.html", shared | context)
