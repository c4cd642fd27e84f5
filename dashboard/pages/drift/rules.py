from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from configsync import rule_edits
from configsync.comparison.rules import InvalidRules
from configsync.suggestions import suggestions
from dashboard.access import role_required, run_named, user_of
from runs.accounts.models import Role
from runs.errors import Conflict
from runs.models import Run

_DONE = {
    "ignore": "is now ignored",
    "hot": "is now marked hot",
    "restart": "is now marked as needing a restart",
    "secret": "is now secret",
}


@require_http_methods(["GET", "HEAD", "POST"])
def rules(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    return _save(request, run) if request.method == "POST" else _page(request, run)


@role_required(Role.ADMIN)
def _save(request: HttpRequest, run: Run) -> HttpResponse:
    text, use_repo_rules = request.POST.get("text", ""), "use_repo_rules" in request.POST
    try:
        rule_edits.save(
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
    book = rule_edits.shown(run, to=user_of(request))
    context = {
        "run": run,
        "tab": "rules",
        "book": book,
        "text": book.text,
        "use_repo_rules": book.use_repo_rules,
        "suggestions": suggestions(run),
    }
    return render(request, "drift/rules.html", context | typed)


@require_POST
@role_required(Role.ADMIN)
def label(request: HttpRequest, name: str) -> HttpResponse:
    run, key, chosen = run_named(name), request.POST.get("key", ""), request.POST.get("label", "")
    rule_edits.label_key(run, chosen, key, actor=user_of(request))
    messages.success(request, f"{key} {_DONE[chosen]}. You can undo this under Rules.")
    return redirect("run_drift", run.name)


@require_POST
@role_required(Role.ADMIN)
def add(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    rule_edits.add(run, request.POST.get("toml", ""), actor=user_of(request))
    messages.success(request, "The rule is added.")
    return redirect("run_drift" if "from_panel" in request.POST else "run_rules", run.name)


@require_POST
@role_required(Role.ADMIN)
def clear_secret(request: HttpRequest, name: str) -> HttpResponse:
    run = run_named(name)
    rule_edits.clear_secret(run, request.POST.get("pattern", ""), actor=user_of(request))
    messages.success(request, "The pattern no longer hides any value.")
    return redirect("run_rules", run.name)
