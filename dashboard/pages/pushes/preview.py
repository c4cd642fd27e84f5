"""The pages that preview a push and request it, for one run, several runs or an override."""

import base64
from dataclasses import replace
from typing import Any

from cryptography.exceptions import InvalidTag
from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from configsync.comparison.drift import compare
from configsync.models import ConfigFile
from configsync.pushes import approvals, bulk, queries
from configsync.pushes.models import PushKind
from configsync.pushes.proposals import Intent, offer, propose
from configsync.snapshots import sides
from dashboard.access import get_run, role_required, user_of
from dashboard.pages.pushes.trial_form import TrialForm
from runs.accounts.models import Role
from runs.errors import Conflict, TailboardError
from runs.text import sanitize

_LISTED_KEYS = 2000


class OverrideForm(forms.Form):
    key = forms.CharField(
        max_length=1000,
        widget=forms.TextInput({"list": "keys", "class": "mono", "autocapitalize": "off"}),
    )
    value = forms.CharField(
        max_length=10000,
        help_text='As you would write it in the file: 30, 1e-4, true, [64, 64] or "text".',
        widget=forms.TextInput({"class": "mono", "autocomplete": "off", "autocapitalize": "off"}),
    )


def page(request: HttpRequest, name: str) -> HttpResponse:
    config = queries.config_of(get_run(name), request.GET.get("config", ""))
    current = sides.current(config)
    kind = request.GET.get("kind") or _default_kind(config, current)
    intent = _intent(request.GET, kind)
    context = _context(request, config, intent)
    if kind == PushKind.REPO and current.repo and current.live:
        context["choices"] = [
            change.to_json()
            | {"old": change.live, "new": change.repo, "ticked": _is_ticked(change, intent)}
            for change in compare(current.repo, current.live, current.rules).changes
        ]
        hot = [
            each["key"] for each in context["choices"] if each["reload"] == "hot" and each["new"]
        ]
        context["hot_keys"] = hot if len(hot) < len(context["choices"]) else []
        context["others"] = len(bulk.drifted_from_the_same_file(config)) - 1
    context["can_restore"] = current.live is None and bool(config.sealed_live)
    return render(request, "pushes/preview.html", context)


@require_POST
@role_required(Role.OPERATOR)
def request_push(request: HttpRequest, name: str) -> HttpResponse:
    form, user = request.POST, user_of(request)
    config, intent = queries.config_of(get_run(name), form.get("config", "")), posted_intent(form)
    digest, reason = form.get("digest", ""), form.get("reason", "")
    try:
        trial = TrialForm(form).plan(config.run)
    except TailboardError as error:
        typed = {"trial_form": TrialForm(form), "trial_error": error, "reason": reason}
        context = (
            _context(request, config, intent) | typed | {"encrypted_intent": encrypt_intent(intent)}
        )
        return render(request, "pushes/retry.html", context, status=422)
    if trial:
        intent = replace(intent, trial=trial)
        digest = _with_trial(config, intent, digest)
    return redirect(approvals.request(config, intent, actor=user, reason=reason, digest=digest))


@role_required(Role.OPERATOR)
def override(request: HttpRequest, name: str) -> HttpResponse:
    """The value may be a secret, so it is never put in a URL, and the preview encrypts it."""
    config = queries.config_of(get_run(name), request.GET.get("config", ""))
    live = sides.current(config).live
    typed = OverrideForm(request.POST or None)
    context: dict[str, Any] = {"run": config.run, "config": config, "tab": "pushes"}
    key = request.POST.get("key") or request.GET.get("key", "")
    if typed.is_valid():
        intent = Intent(
            PushKind.OVERRIDE, values={typed.cleaned_data["key"]: typed.cleaned_data["value"]}
        )
        context = _context(request, config, intent)
        context["encrypted_intent"] = encrypt_intent(intent)
    settings = list(live.settings.values())[:_LISTED_KEYS] if live else []
    context |= {
        "form": OverrideForm(initial={"key": sanitize(key)}),
        "errors": typed.errors,
        "settings": [setting for setting in settings if not setting.ignored],
    }
    return render(request, "pushes/override.html", context)


@role_required(Role.OPERATOR)
def all_runs(request: HttpRequest, name: str) -> HttpResponse:
    config, user = (
        queries.config_of(get_run(name), request.GET.get("config", "")),
        user_of(request),
    )
    context: dict[str, Any] = {"run": config.run, "config": config, "tab": "pushes"}
    if request.method != "POST":
        context["offers"] = bulk.preview_all(config)
        return render(request, "pushes/all.html", context)
    chosen = [item.partition(":") for item in request.POST.getlist("push")]
    digests = {int(pk): digest for pk, _, digest in chosen if pk.isdecimal() and len(pk) < 20}
    if not digests:
        raise TailboardError("Tick at least one run.")
    reason = request.POST.get("reason", "")
    context["results"] = bulk.push_all(config, actor=user, reason=reason, digests=digests)
    context["numbers"] = [result.push.pk for result in context["results"] if result.push]
    return render(request, "pushes/all_results.html", context)


def posted_intent(form: QueryDict) -> Intent:
    if "intent" in form:
        return _decrypt_intent(form.get("intent", ""))
    return _intent(form, form.get("kind") or PushKind.REPO)


def _context(request: HttpRequest, config: ConfigFile, intent: Intent) -> dict[str, Any]:
    return {
        "run": config.run,
        "config": config,
        "tab": "pushes",
        "kind": intent.kind,
        "offer": offer(config, intent),
        "trial_form": TrialForm(),
        "approves_own": approvals.approves_own(user_of(request), config.run, config.path),
    }


def _default_kind(config: ConfigFile, current: sides.Sides) -> str:
    if current.live is not None:
        return PushKind.REPO
    return PushKind.RESTORE if config.sealed_live or not config.layers else PushKind.FILE


def _intent(form: QueryDict, kind: str) -> Intent:
    if kind not in (PushKind.REPO, PushKind.FILE, PushKind.RESTORE):
        raise TailboardError(f"There is no kind of push called {kind!r}.")
    if kind != PushKind.REPO or not ("chosen" in form or "key" in form):
        return Intent(kind)
    # A key that only the live file has is removed only if someone ticks it.
    removals = form.getlist("remove")
    return Intent(kind, keys=[*form.getlist("key"), *removals], prune=bool(removals))


def _is_ticked(change: Any, intent: Intent) -> bool:
    return change.repo is not None if intent.keys is None else change.key in intent.keys


def _with_trial(config: ConfigFile, intent: Intent, previewed: str) -> str:
    """The push's digest. The preview's does not cover the trial, which was typed below it."""
    proposal = propose(config, intent)
    if previewed != replace(proposal, intent=replace(proposal.intent, trial=None)).digest:
        raise Conflict("The config or its settings changed after the preview. Review it again.")
    return proposal.digest


def encrypt_intent(intent: Intent) -> str:
    return base64.b64encode(intent.seal()).decode()


def _decrypt_intent(text: str) -> Intent:
    try:
        return Intent.unseal(base64.b64decode(text))
    except (ValueError, TypeError, InvalidTag):
        raise TailboardError(
            "The proposed value could not be read from the form. Enter it again."
        ) from None
