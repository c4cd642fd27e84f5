"""A run's Code tab: the commit, the uncommitted changes at the start, and the changes since."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from configsync.code import diffs
from dashboard.access import get_run


@require_safe
def page(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    code = diffs.code_of(run)
    files = diffs.uncommitted_diff(run, code) if code else []
    context = {"run": run, "tab": "code", "code": code, "files": files}
    return render(request, "code/page.html", context)


@require_safe
def panel(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    code = diffs.code_of(run)
    context = {
        "run": run,
        "code": code,
        "is_current": run.host.is_current or bool(code and code.trainer.ended_at),
    }
    return render(request, "code/panel.html", context)


urlpatterns = [
    path("runs/<str:name>/code/", page, name="run_code"),
    path("runs/<str:name>/code/panel/", panel, name="code_panel"),
]
