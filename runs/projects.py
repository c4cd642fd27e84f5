"""Projects: finding or making the project of a run, and renaming and deleting projects."""

from django.db import IntegrityError, transaction
from django.db.models import Count, F, JSONField, ProtectedError, Q, QuerySet, Value
from django.db.models.expressions import CombinedExpression

from runs import project_names
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, Forbidden, NotFound
from runs.models import Group, Project, Run
from runs.tailing.models import RunFolder
from runs.text import did_you_mean, nearest, sanitize


def listed() -> QuerySet[Project]:
    """Each has a `run_count`. The project for runs without a repo is left out while it is empty."""
    counted = Project.objects.annotate(run_count=Count("runs"))
    unused = Q(repo_name="", name=project_names.DEFAULT, run_count=0)
    return counted.exclude(unused).order_by("name")


def get_project(name: str) -> Project:
    if (project := Project.objects.filter(name__iexact=sanitize(name)).first()) is None:
        close = nearest(name, Project.objects.values_list("name", flat=True))
        raise NotFound(f"There is no project named {name!r}.{did_you_mean(close)}")
    return project


def follow_repo(run: Run, location: str) -> None:
    """A run has got its first repo. It joins the repo's project, unless it has another."""
    unplaced = Run.objects.filter(pk=run.pk, project=Project.objects.of_repo(""))
    if unplaced.exists():
        run.project = Project.objects.of_repo(project_names.of_repo(location))
        unplaced.update(project=run.project)


@transaction.atomic
def rename(project: Project, name: str, *, actor: User) -> None:
    """The runs that its repo, patterns and folders add later still come to it."""
    _require_admin(actor)
    old, name = _lock(project).name, project_names.checked(name)
    try:
        with transaction.atomic():
            Project.objects.filter(pk=project.pk).update(name=name)
    except IntegrityError:
        raise Conflict(
            f"There is already a project named {name!r}. To join the two, move the runs."
        ) from None
    _rename_in_specs(old, name)
    project.name = name
    record("project.renamed", actor=actor, subject=f"project {name}", detail=f"was {old}")


@transaction.atomic
def delete(project: Project, *, actor: User) -> None:
    """Delete a project that has no runs, with its channels and saved views."""
    _require_admin(actor)
    project = _lock(project)
    try:
        project.delete()
    except ProtectedError:
        raise Conflict(
            f"The project {project.name} still has runs. Move or delete them first, the archived "
            "ones too."
        ) from None
    _rename_in_specs(project.name, "")
    record("project.deleted", actor=actor, subject=f"project {project.name}")


def _require_admin(actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can rename or delete a project.")


def _lock(project: Project) -> Project:
    locked = Project.objects.select_for_update(no_key=True).filter(pk=project.pk).first()
    if locked is None:
        raise NotFound(f"The project {project.name} has been deleted.")
    return locked


def _rename_in_specs(old: str, new: str) -> None:
    """A spec from which later runs are made holds its project by name."""

    def renamed(spec: str) -> CombinedExpression:
        return CombinedExpression(F(spec), "||", Value({"project": new}, JSONField()))

    Group.objects.filter(spec__project__iexact=old).update(spec=renamed("spec"))
    folders = RunFolder.objects.filter(group_spec__project__iexact=old)
    folders.update(group_spec=renamed("group_spec"))
