"""A run's logs: how each is read, what was skipped, and the ways to change that."""

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from dashboard.access import get_run, role_required, user_of
from dashboard.responses import http_status
from runs import editing
from runs.accounts.models import Role
from runs.errors import Forbidden, TailboardError
from runs.hosts import grants
from runs.logs.detect import FORMATS, TEXT
from runs.models import Run
from runs.secrets import mask_secrets
from runs.series import catalog
from runs.tailing import manage_logs, rereading, sample_lines, step_keys
from runs.tailing.models import Log

_SEGMENTS_SHOWN = 20
# Columns in the Step menu have this prefix, so that a column named "detect" is not ambiguous.
_COLUMN = "column:"
_DETECT = "detect"


@require_GET
def page(request: HttpRequest, name: str) -> HttpResponse:
    return _page(request, get_run(name))


@require_GET
def panel(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    run = get_run(name)
    return render(
        request, "logs/panel.html", {"run": run, "item": _item(manage_logs.log_of(run, log_id))}
    )


@require_GET
@role_required(Role.OPERATOR)
def samples(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    log = manage_logs.log_of(get_run(name), log_id)
    log_format, pattern = request.GET.get("format", ""), request.GET.get("line_pattern", "")
    try:
        lines = sample_lines.of_log(
            log, log_format=log_format, line_pattern=pattern, actor=user_of(request)
        )
    except Forbidden:
        raise
    except TailboardError as error:
        # A pattern is invalid most of the time while it is typed.
        return render(request, "logs/samples.html", {"error": error})
    return render(request, "logs/samples.html", {"lines": lines})


@require_POST
@role_required(Role.OPERATOR)
def add(request: HttpRequest, name: str) -> HttpResponse:
    run, path = get_run(name), request.POST.get("path", "").strip()
    try:
        manage_logs.attach_log(run, path, actor=user_of(request))
    except TailboardError as error:
        return _page_with_error(request, run, error, path=path)
    messages.success(request, f"Following {path}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def step_key(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    choice = request.POST.get("step_key", _DETECT)
    key = None if choice == _DETECT else choice.removeprefix(_COLUMN)
    log = manage_logs.log_of(get_run(name), log_id)
    log = step_keys.set_step_key(log, key, actor=user_of(request), wait=False)
    if not log.step_key_changes.exists():
        messages.success(request, f"The step is now {log.step_key or 'the row number'}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def reread(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    run = get_run(name)
    log = manage_logs.log_of(run, log_id)
    log_format, pattern = request.POST.get("format", ""), request.POST.get("line_pattern", "")
    try:
        rereading.reread(log, log_format=log_format, line_pattern=pattern, actor=user_of(request))
    except TailboardError as error:
        return _page_with_error(
            request, run, error, log_id=log_id, format=log_format, line_pattern=pattern
        )
    messages.success(request, f"Reading {log.path} again.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def stop(request: HttpRequest, name: str, log_id: int) -> HttpResponse:
    log = manage_logs.log_of(get_run(name), log_id)
    manage_logs.stop_following(log, actor=user_of(request))
    messages.success(request, f"No longer following {log.path}.")
    return redirect("run_logs", name)


@require_POST
@role_required(Role.OPERATOR)
def split(request: HttpRequest, name: str) -> HttpResponse:
    new_name = request.POST.get("name", "").strip()
    later = editing.split_off(get_run(name), new_name, actor=user_of(request))
    messages.success(
        request, f"The later rows are now the run {later.name}, and {name} is marked as finished."
    )
    return redirect(later)


def _page_with_error(
    request: HttpRequest, run: Run, error: TailboardError, **typed: Any
) -> HttpResponse:
    """Show the page again, with the error and with what the user typed."""
    if isinstance(error, Forbidden) and not grants.may_manage(user_of(request), run):
        raise error
    messages.error(request, str(error))
    return _page(request, run, status=http_status(error), **typed)


def _page(request: HttpRequest, run: Run, status: int = 200, **typed: Any) -> HttpResponse:
    manages = grants.may_manage(user_of(request), run)
    items = [
        _item(log)
        | {"offers_reread": rereading.should_offer_reread(log)}
        | (_choices(log, typed) if manages else {})
        for log in run.logs.all()
    ]
    context = {
        "run": run,
        "tab": "logs",
        "items": items,
        "manages": manages,
        "formats": FORMATS,
        "split_name": editing.name_for_split(run) if editing.can_split(run) else "",
        "typed": typed,
    }
    return render(request, "logs/page.html", context, status=status)


def _item(log: Log) -> dict[str, Any]:
    return {
        "log": log,
        "format": FORMATS.get(log.format, ""),
        "step_key_change": log.step_key_changes.last(),
        "resumes": catalog.resume_count(log),
        "segments": log.segments.exclude(cause="").reverse()[:_SEGMENTS_SHOWN],
        # A reason may quote a column's name, which comes from the log and could hold a secret.
        "bad_lines": [(bad, mask_secrets(bad.reason)) for bad in log.bad_lines.all()],
    }


def _choices(log: Log, typed: dict[str, Any]) -> dict[str, Any]:
    chosen = log.step_key if log.step_chosen else None
    if change := log.step_key_changes.last():
        chosen = change.step_key
    keys = [(_DETECT, "Detect it", chosen is None), (_COLUMN, "The row number", chosen == "")]
    keys += [(_COLUMN + name, name, chosen == name) for name in step_keys.columns(log)]
    stored = {"format": log.format if log.format_chosen else "", "line_pattern": log.line_pattern}
    form = typed if typed.get("log_id") == log.pk else stored
    return {
        "step_keys": keys,
        "can_reread": rereading.can_reread(log),
        "form": form,
        "has_samples": sample_lines.has_lines(log),
        "shows_samples": log.format == TEXT or log.warning or not log.rows,
        "samples_query": urlencode({name: form[name] for name in stored}),
    }
