"""The overview's saved views."""

from django.conf import settings
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status

from dashboard import saved_views
from dashboard.access import role_required, user_of
from dashboard.models import SavedView
from runs.accounts.models import Role
from runs.projects import get_project

router = Router(tags=["results"])


class NewView(Schema, extra="forbid"):
    name: str
    query: str = Field(description="That of the overview's address, as in `group=a&sort=val_loss`")
    project: str = Field("", description="Leave it out for the overview of all runs")


class ListedView(Schema):
    id: int
    name: str
    query: str
    url: str

    @staticmethod
    def resolve_url(view: SavedView) -> str:
        return settings.PUBLIC_URL + view.get_absolute_url()


@router.get("/views", response=list[ListedView])
def list_views(request: HttpRequest, project: str = "") -> list[SavedView]:
    """The saved views of a project, or else those of the overview of all runs."""
    return list(saved_views.of_project(get_project(project) if project else None))


@router.post("/views", response={201: ListedView})
@role_required(Role.OPERATOR)
def save_view(request: HttpRequest, new: NewView) -> Status[SavedView]:
    """Save a view, in place of any of that name."""
    project = get_project(new.project) if new.project else None
    return Status(201, saved_views.save(new.name, new.query, project, actor=user_of(request)))


@router.delete("/views/{int:view_id}", response={204: None})
@role_required(Role.OPERATOR)
def delete_view(request: HttpRequest, view_id: int) -> Status[None]:
    saved_views.delete(view_id, actor=user_of(request))
    return Status(204, None)
