"""The pages that show what a stop or a restart would do, and request it."""

from dataclasses import asdict, replace
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from configsync.actions import approvals, plans
from configsync.actions.launch import LaunchText
from configsync.actions.models import ActionKind
from configsync.actions.plans import Options
from configsync.pushes.approvals import MAX_REASON_CHARACTERS
from configsync.pushes.proposals import Proposal, propose
from configsync.pushes.queries import config_of
from dashboard.access import get_run, role_required, user_of
from dashboard.pages.pushes.preview import encrypt_intent, posted_intent
from dashboard.pages.pushes.trial_form import TrialForm
from runs.accounts.models import Role
from runs.errors import Forbidden, TailboardError
from runs.models import Run
from runs.trainers import queries as trainers

_CODE = {"class": "mono", "autocapitalize": "off", "autocomplete": "off", "spellcheck": "false"}


class StopForm(forms.Form):
    wait_seconds = forms.IntegerField(
        label="Seconds that it has to exit",
        initial=plans.USUAL_WAIT_SECONDS,
        min_value=1,
        max_value=plans.MAX_WAIT_SECONDS,
        required=False,
        help_text="Allow for a last checkpoint, if the trainer saves one on SIGTERM.",
    )
    kill = forms.BooleanField(label="Send SIGKILL if it has not exited by then", required=False)
    reason = forms.CharField(
        label="Reason (optional)", max_length=MAX_REASON_CHARACTERS, required=False
    )


class LaunchForm(forms.Form):
    """It only shows the fields. `launch.edited` checks what was typed into them."""

    command = forms.CharField(
        widget=forms.Textarea({**_CODE, "rows": 3}),
        help_text="Quote it as for a shell. No shell runs it, so leave out nohup, & and >.",
    )
    folder = forms.CharField(widget=forms.TextInput(_CODE))
    variables = forms.CharField(
        label="Variables of its Python, GPUs and libraries",
        required=False,
        widget=forms.Textarea({**_CODE, "rows": 3}),
        help_text="One NAME=value on each line.",
    )
    output = forms.CharField(
        label="File that its output is appended to", required=False, widget=forms.TextInput(_CODE)
    )


@role_required(Role.OPERATOR)
def stop(request: HttpRequest, name: str) -> HttpResponse:
    return _page(request, get_run(name), ActionKind.STOP, None)


@role_required(Role.OPERATOR)
def restart(request: HttpRequest, name: str) -> HttpResponse:
    """A push's preview posts its form here, for "Push and restart"."""
    run = get_run(name)
    push = None
    if "config" in (form := request.POST):
        intent = posted_intent(form)
        intent = replace(intent, trial=TrialForm(form).plan(run) or intent.trial)
        push = propose(config_of(run, form.get("config", "")), intent)
    return _page(request, run, ActionKind.RESTART, push)


def _page(request: HttpRequest, run: Run, kind: str, push: Proposal | None) -> HttpResponse:
    user, basis = user_of(request), request.POST.get("basis")
    initial = {"reason": request.POST.get("reason", "")}
    form = StopForm(None if basis is None else request.POST, initial=initial)
    chosen = form.cleaned_data if form.is_valid() else {}
    options = Options(
        wait_seconds=chosen.get("wait_seconds") or plans.USUAL_WAIT_SECONDS,
        kill=chosen.get("kill", False),
        edits=LaunchText(*(request.POST.get(name) for name in LaunchForm.base_fields)),
        push=push,
    )
    context: dict[str, Any] = {"run": run, "tab": "pushes", "kind": kind, "form": form}
    text = None
    try:
        if basis and chosen:
            try:
                digest, reason = plans.digest_of(basis, options), chosen["reason"]
                return redirect(
                    approvals.request(run, kind, options, actor=user, reason=reason, digest=digest)
                )
            except approvals.PlanChanged:
                context["has_changed"] = True
        plan = plans.plan(run, kind, options, actor=user)
        text, path = plan.text, push.config.path if push else ""
        context["plan"], context["trainer"] = plan, trainers.masked(run, [plan.trainer])
        context["approves_own"] = user.is_admin and not approvals.second_person_run(
            plan.trainer, path
        )
    except Forbidden:
        raise
    except TailboardError as refusal:
        context["refusal"] = refusal
        text = refusal.text if isinstance(refusal, plans.LaunchRefused) else None
    if text:
        context |= {"launch": text, "launch_form": LaunchForm(initial=asdict(text))}
    if push:
        context |= {"proposal": push, "intent": encrypt_intent(push.intent)}
    return render(request, "actions/preview.html", context)
