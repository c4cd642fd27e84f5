"""A run's logs: how each is read, what was skipped, and the ways to change that."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from dashboard.access import role_required, run_named, user_of
from dashboard.responses import status_of
from runs.accounts import grants
from runs.accounts.models import Role
from runs.errors import Forbidden, TailboardError
from runs.logs.detect import FORMATS
from runs.models import Run
from runs.series import catalog
from runs.tailing import logs, rereading, splitting
from runs.tailing.models import Log

_SEGMENTS_SHOWN = 20
# In the step key's list, every column's value starts with this, so that none is taken for these.
_COLUMN = "column:"
_DETECT = "detect"


@require_GET
def page(request: HttpRequest, name: str) -> HttpResponse:
    return _page(request, run_named(name))


@require_GET
def panel(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    run = run_named(name)
    return render(request, "logs/panel.html", {"run": run, "item": _item(logs.log_of(run, log_id))})


@require_POST
@role_required(Role.OPERATOR)
def add(request: HttpRequest, name: str) -> HttpResponse:
    run, path = run_named(name), request.POST.get("path", "").strip()
    try:
        logs.attach_log(run, path, actor=user_of(request))
    except TailboardError as error:
        return _refused(request, run, error, path=path)
    messages.success(request, f"Following {path}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def step_key(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    choice = request.POST.get("step_key", _DETECT)
    key = None if choice == _DETECT else choice.removeprefix(_COLUMN)
    log = rereading.set_step_key(logs.log_of(run_named(name), log_id), key, actor=user_of(request))
    messages.success(request, f"The step is now {log.step_key or 'the row number'}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def reread(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    run = run_named(name)
    log = logs.log_of(run, log_id)
    log_format, pattern = request.POST.get("format", ""), request.POST.get("line_pattern", "")
    try:
        rereading.reread(log, log_format=log_format, line_pattern=pattern, actor=user_of(request))
    except TailboardError as error:
        return _refused(request, run, error, log_id=log_id, format=log_format, line_pattern=pattern)
    messages.success(request, f"Reading {log.path} again.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def stop(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    log = logs.log_of(run_named(name), log_id)
    logs.stop_following(log, actor=user_of(request))
    messages.success(request, f"No longer following {log.path}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def split(request: HttpRequest, name: str) -> HttpResponse:
    new_name = request.POST.get("name", "").strip()
    later = splitting.split_off(run_named(name), new_name, actor=user_of(request))
    messages.success(request, f"The later rows are now {later.name}, and {name} is finished.")
    return redirect(later)


def _refused(request: HttpRequest, run: Run, error: TailboardError, **typed: Any) -> HttpResponse:
    """The page again, with the cause and what was typed."""
    if isinstance(error, Forbidden) and not grants.may_manage(user_of(request), run):
        raise error
    messages.error(request, str(error))
    return _page(request, run, status=status_of(error), **typed)


def _page(request: HttpRequest, run: Run, status: int = 200, **typed: Any) -> HttpResponse:
    manages = grants.may_manage(user_of(request), run)
    items = [_item(log) | (_choices(log, typed) if manages else {}) for log in run.logs.all()]
    context = {
        "run": run,
        "tab": "logs",
        "items": items,
        "manages": manages,
        "formats": FORMATS,
        "split_name": splitting.suggested_name(run) if splitting.is_offered(run) else "",
        "typed": typed,
    }
    return render(request, "logs/page.html", context, status=status)


def _item(log: Log) -> dict[str, Any]:
    return {
        "log": log,
        "format": FORMATS.get(log.format, ""),
        "resumes": catalog.resume_count(log),
        "segments": log.segments.exclude(cause="").reverse()[:_SEGMENTS_SHOWN],
        "bad_lines": log.bad_lines.all(),
    }


def _choices(log: Log, typed: dict[str, Any]) -> dict[str, Any]:
    chosen = log.step_key if log.step_chosen else None
    keys = [(_DETECT, "Detect it", chosen is None), (_COLUMN, "The row number", chosen == "")]
    keys += [(_COLUMN + name, name, chosen == name) for name in rereading.columns(log)]
    stored = {"format": log.format if log.format_chosen else "", "line_pattern": log.line_pattern}
    form = typed if typed.get("log_id") == log.pk else stored
    return {"step_keys": keys, "can_reread": rereading.can_reread(log), "form": form}
