"""Views of the overview that are saved by name. Everybody sees them."""

from urllib.parse import parse_qsl, urlencode

from django.db import transaction
from django.db.models import QuerySet

from dashboard.models import SavedView
from runs.accounts.models import User
from runs.errors import Forbidden, NotFound, TailboardError
from runs.models import Project
from runs.text import sanitize

MAX_NAME_CHARACTERS = 60
# The whole address must fit into a request.
MAX_QUERY_CHARACTERS = 6000
# The project is not among them, since it can be renamed. Nor are the page and the ticked runs.
OPTIONS = ("q", "group", "tag", "archived", "layout", "column", "by", "sort")


def options_of(query: str) -> str:
    """The part of an address's query that makes a view, written alike for equal views."""
    kept = [(name, sanitize(value)) for name, value in parse_qsl(query) if name in OPTIONS]
    return urlencode(sorted(kept, key=lambda option: OPTIONS.index(option[0])))


def of_project(project: Project | None) -> QuerySet[SavedView]:
    """With no project, the views of the overview of all runs."""
    return SavedView.objects.filter(project=project).select_related("project").order_by("name")


def may_change(user: User, view: SavedView) -> bool:
    return user.is_admin or (user.is_operator and view.owner_id == user.pk)


@transaction.atomic
def save(name: str, query: str, project: Project | None, *, actor: User) -> SavedView:
    """A view of the same name is replaced."""
    name, query = " ".join(name.split()), options_of(query.removeprefix("?"))
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable()):
        raise TailboardError(f"A view's name has 1 to {MAX_NAME_CHARACTERS} printable characters.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise TailboardError(
            f"A view's address has at most {MAX_QUERY_CHARACTERS:,} characters. Choose fewer "
            "columns, or use a pattern such as config.*."
        )
    view, _ = SavedView.objects.select_for_update().get_or_create(
        project=project, name=name, defaults={"owner": actor}
    )
    _require_owner(actor, view)
    view.query = query
    view.save()
    return view


def delete(view_id: int, *, actor: User) -> SavedView:
    if (view := SavedView.objects.filter(pk=view_id).first()) is None:
        raise NotFound("There is no such saved view. It may have been deleted.")
    _require_owner(actor, view)
    view.delete()
    return view


def _require_owner(actor: User, view: SavedView) -> None:
    if not may_change(actor, view):
        raise Forbidden(f"Only an admin, or the operator who saved {view.name!r}, can change it.")
