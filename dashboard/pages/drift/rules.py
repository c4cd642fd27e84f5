"""A run's Rules tab, and the buttons on other pages that add a rule."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from configsync import rule_editing
from configsync.comparison.rules import InvalidRules
from configsync.reporting.rule_suggestions import suggestions
from configsync.rule_form import entries
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role
from runs.errors import Conflict
from runs.models import Run

_LABEL_MESSAGES = {
    "ignore": "is now ignored",
    "hot": "is now marked as needing no restart",
    "restart": "is now marked as needing a restart",
    "secret": "is now secret",
}


@require_http_methods(["GET", "HEAD", "POST"])
def rules(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    return _save(request, run) if request.method == "POST" else _page(request, run)


@role_required(Role.ADMIN)
def _save(request: HttpRequest, run: Run) -> HttpResponse:
    text, use_repo_rules = request.POST.get("text", ""), "use_repo_rules" in request.POST
    try:
        rule_editing.save(
            run,
            text,
            use_repo_rules=use_repo_rules,
            version=request.POST.get("version", ""),
            actor=user_of(request),
        )
    except (InvalidRules, Conflict) as error:
        line = getattr(error, "line", None) or 0
        quoted = "".join(text.split("\n")[line - 1 : line]) if line else ""
        typed = {"text": text, "use_repo_rules": use_repo_rules}
        return _page(request, run, **typed, error=str(error), line=line, quoted=quoted)
    messages.success(request, "The rules are saved.")
    return redirect("run_rules", run.name)


def _page(request: HttpRequest, run: Run, **typed: object) -> HttpResponse:
    run_rules = rule_editing.shown(run, to=user_of(request))
    context = {
        "run": run,
        "tab": "rules",
        "rules": run_rules,
        "text": run_rules.text,
        "use_repo_rules": run_rules.use_repo_rules,
        "entries": entries.entries(run, to=user_of(request)),
        "kinds": entries.kinds_for(user_of(request), run),
        "suggestions": suggestions(run),
    }
    return render(request, "drift/rules.html", context | typed)


@require_POST
@role_required(Role.ADMIN)
def label(request: HttpRequest, name: str) -> HttpResponse:
    run, key, chosen = get_run(name), request.POST.get("key", ""), request.POST.get("label", "")
    rule_editing.label_key(run, chosen, key, actor=user_of(request))
    messages.success(
        request, f"{key} {_LABEL_MESSAGES[chosen]}. You can undo this on the Rules tab."
    )
    return redirect("run_drift", run.name)


@require_POST
@role_required(Role.ADMIN)
def add(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    rule_editing.add(run, request.POST.get("toml", ""), actor=user_of(request))
    messages.success(request, "The rule is added.")
    return redirect("run_drift" if "from_panel" in request.POST else "run_rules", run.name)


@require_POST
@role_required(Role.ADMIN)
def clear_secret(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    rule_editing.clear_secret(run, request.POST.get("pattern", ""), actor=user_of(request))
    messages.success(request, "The pattern no longer hides any value.")
    return redirect("run_rules", run.name)
