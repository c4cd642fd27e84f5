"""Where operators may add runs, and whose runs they may change."""

import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath

from django.db import transaction
from django.db.models import QuerySet

from runs.accounts.models import Grant, User
from runs.audit.events import record
from runs.errors import Forbidden, NotFound, TailboardError
from runs.hosts.models import Host
from runs.models import Run

_MAX_FOLDER_BYTES = 1000


def held_by(user: User) -> QuerySet[Grant]:
    return user.grants.select_related("host").order_by("host__name", "folder")


def folders(user: User, host: Host) -> list[str]:
    return list(user.grants.filter(host=host).order_by("folder").values_list("folder", flat=True))


def check(user: User, host: Host, resolved_paths: Iterable[str]) -> None:
    """Refuse unless the user may watch all these paths, whose links the caller has resolved."""
    if user.is_admin:
        return
    if not user.is_operator:
        raise Forbidden(f"This takes the operator role, and yours is {user.role}.")
    granted = folders(user, host)
    for path in resolved_paths:
        normal = PurePosixPath(posixpath.normpath(path))
        if not any(normal.is_relative_to(folder) for folder in granted):
            yours = f"yours are {', '.join(granted)}" if granted else "ask an admin for one"
            raise Forbidden(f"{path} is in no folder granted to you on {host.name}: {yours}.")


def may_manage(user: User, run: Run) -> bool:
    return user.is_admin or (user.is_operator and run.owner_id == user.pk)


def require_manager(user: User, run: Run) -> None:
    if not may_manage(user, run):
        raise Forbidden(f"Only an admin, or the operator who owns {run.name}, can do this.")


@transaction.atomic
def grant(user: User, host: Host, folder: str, *, actor: User) -> Grant:
    if not (folder.startswith("/") and folder.isprintable()):
        raise TailboardError(f"{folder!r} is not an absolute path, such as /workspace/team.")
    if len(folder.encode()) > _MAX_FOLDER_BYTES:
        raise TailboardError(f"A granted folder's path has at most {_MAX_FOLDER_BYTES} bytes.")
    normal = posixpath.normpath("/" + folder.lstrip("/"))
    granted, created = Grant.objects.get_or_create(user=user, host=host, folder=normal)
    if created:
        _record("grant.added", granted, actor)
    return granted


@transaction.atomic
def withdraw(user: User, grant_id: int, *, actor: User) -> None:
    if (granted := user.grants.filter(pk=grant_id).first()) is None:
        raise NotFound(f"{user.name} has no grant {grant_id}.")
    _record("grant.withdrawn", granted, actor)
    granted.delete()


def _record(action: str, granted: Grant, actor: User) -> None:
    detail = f"{granted.host.name}:{granted.folder}"
    record(action, actor=actor, subject=f"user {granted.user.name}", detail=detail)
