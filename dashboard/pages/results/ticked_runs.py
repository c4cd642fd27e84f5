"""Tagging, archiving or moving all the runs that are ticked in the overview."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from dashboard.access import role_required, user_of
from dashboard.queries.selection import Selection
from runs import editing
from runs.accounts.models import Role, User
from runs.creating import tidy_tags
from runs.errors import TailboardError
from runs.models import Run
from runs.text import counted


@require_POST
@role_required(Role.OPERATOR)
def change(request: HttpRequest) -> HttpResponse:
    """Either all the runs change, or none does."""
    form = request.POST
    with transaction.atomic():
        picked = Selection(ids=form.get("ids", "")).picked()
        if not (runs := list(picked.select_for_update(no_key=True).order_by("pk"))):
            raise TailboardError("No run is selected. Tick some runs first.")
        done = _apply(form.get("action", ""), form.get("text", ""), runs, user_of(request))
    messages.success(request, done)
    view = QueryDict(form.get("query", "").removeprefix("?"), mutable=True)
    for option in ("ids", "run"):
        view.pop(option, None)
    return redirect(reverse("overview", query=view))


def _apply(action: str, text: str, runs: list[Run], actor: User) -> str:
    """Returns a sentence about what was done."""
    count = counted(len(runs), "run")
    if action == "move":
        return f"Moved {count} to the project {editing.move(runs, text, actor=actor).name}."
    if action in ("archive", "unarchive"):
        for run in runs:
            editing.edit(run, actor=actor, archived=action == "archive")
        return f"Archived {count}." if action == "archive" else f"Took {count} out of the archive."
    if action not in ("tag", "untag"):
        raise TailboardError("Choose whether to tag, move or archive the runs.")
    if not (tags := tidy_tags(text.split(","))):
        raise TailboardError("Type a tag, or several with commas between them.")
    for run in runs:
        others = [tag for tag in run.tags if tag not in tags]
        editing.edit(run, actor=actor, tags=[*run.tags, *tags] if action == "tag" else others)
    listed = ", ".join(tags)
    return f"Tagged {count} with {listed}." if action == "tag" else f"Took {listed} off {count}."
