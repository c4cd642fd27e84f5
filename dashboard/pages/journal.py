"""A run's Journal tab, and the notes that are written on it."""

from typing import Any, cast

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from configsync.journal.entry import EntryKind
from configsync.journal.timeline import Journal
from dashboard.access import get_run, role_required, user_of
from runs.accounts.models import Role
from runs.errors import TailboardError
from runs.notes import service as notes

_PAGE_ENTRIES = 50
_FILTERS = {
    "": "Everything",
    "change": "Changes",
    "trial": "Trials",
    "trainer": "Starts and stops",
    "incident": "Incidents",
    "note": "Notes",
    "setup": "Setup",
}


@require_safe
def page(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "journal/page.html", _context(request, name))


@require_safe
def entries(request: HttpRequest, name: str) -> HttpResponse:
    return render(request, "journal/entries.html", _context(request, name))


def _context(request: HttpRequest, name: str) -> dict[str, Any]:
    run, asked = get_run(name), request.GET.get("kind", "")
    kind = asked if asked in _FILTERS else ""
    journal = Journal(run, user_of(request), cast(EntryKind, kind) or None)
    return {
        "run": run,
        "tab": "journal",
        "kind": kind,
        "filters": _FILTERS,
        "page": Paginator(cast(Any, journal), _PAGE_ENTRIES).get_page(request.GET.get("page")),
        "max_characters": notes.MAX_CHARACTERS,
    }


@require_POST
@role_required(Role.OPERATOR)
def add_note(request: HttpRequest, name: str) -> HttpResponse:
    run, text, step = get_run(name), request.POST.get("text", ""), request.POST.get("step", "")
    try:
        notes.add(run, text, step=_step(step), actor=user_of(request))
    except TailboardError as error:
        typed = {"error": str(error), "text": text, "step": step}
        return render(request, "journal/page.html", _context(request, name) | typed)
    return redirect("run_journal", run.name)


def _step(typed: str) -> float | None:
    try:
        return float(typed) if typed.strip() else None
    except ValueError:
        raise TailboardError(f"“{typed}” is not a step. Write a number, such as 1200.") from None


@require_POST
@role_required(Role.OPERATOR)
def change_note(request: HttpRequest, name: str, note_id: int) -> HttpResponse:
    run = get_run(name)
    if "delete" in request.POST:
        notes.delete(run, note_id, actor=user_of(request))
    else:
        notes.edit(run, note_id, request.POST.get("text", ""), actor=user_of(request))
    return redirect("run_journal", run.name)


urlpatterns = [
    path("runs/<str:name>/journal/", page, name="run_journal"),
    path("runs/<str:name>/journal/entries/", entries, name="journal_entries"),
    path("runs/<str:name>/journal/notes/", add_note, name="note_add"),
    path("runs/<str:name>/journal/notes/<int:note_id>/", change_note, name="note_change"),
]
