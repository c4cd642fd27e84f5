"""Projects: listing, renaming and deleting them, and moving runs to one."""

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from dashboard import access
from dashboard.access import role_required, user_of
from runs import editing, projects
from runs.accounts.models import Role
from runs.models import Project

router = Router(tags=["projects"])


class ProjectOut(Schema):
    name: str
    url: str = Field(description="Its overview")
    runs: int = Field(description="How many runs it has, archived ones included")

    @staticmethod
    def resolve_url(project: Project) -> str:
        return settings.PUBLIC_URL + project.get_absolute_url()

    @staticmethod
    def resolve_runs(project: Project) -> int:
        return project.runs.count()


class ProjectName(Schema, extra="forbid"):
    name: str


class MovedRuns(Schema, extra="forbid"):
    runs: list[str] = Field(min_length=1, max_length=10_000)


@router.get("/projects", response=list[ProjectOut])
@paginate
def list_projects(request: HttpRequest) -> QuerySet[Project]:
    return projects.listed()


@router.get("/projects/{name}", response=ProjectOut)
def get_project(request: HttpRequest, name: str) -> Project:
    return projects.get_project(name)


@router.patch("/projects/{name}", response=ProjectOut)
@role_required(Role.ADMIN)
def rename_project(request: HttpRequest, name: str, body: ProjectName) -> Project:
    project = projects.get_project(name)
    projects.rename(project, body.name, actor=user_of(request))
    return project


@router.delete("/projects/{name}", response={204: None})
@role_required(Role.ADMIN)
def delete_project(request: HttpRequest, name: str) -> Status[None]:
    """Delete a project that has no runs, with its channels and saved views."""
    projects.delete(projects.get_project(name), actor=user_of(request))
    return Status(204, None)


@router.post("/projects/{name}/runs", response=ProjectOut)
@role_required(Role.OPERATOR)
def move_runs(request: HttpRequest, name: str, body: MovedRuns) -> Project:
    """Move all of these runs, or none, to the project. It is made if it does not exist."""
    return editing.move(list(map(access.get_run, body.runs)), name, actor=user_of(request))
