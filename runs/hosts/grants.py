"""Where operators may add runs, and whose runs they may change."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress

from django.db import transaction
from django.db.models import QuerySet

from runs.accounts.models import Grant, User
from runs.audit.events import record
from runs.errors import Forbidden, NotFound, TailboardError
from runs.hosts import follower
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.hosts.restrictions import Granted
from runs.models import Run
from runs.remote.files import FileError, Files
from runs.remote.restricted import folder_holding

_MAX_FOLDER_BYTES = 1000


def held_by(user: User) -> QuerySet[Grant]:
    return user.grants.select_related("host").order_by("host__name", "folder")


def folders(user: User, host: Host) -> list[str]:
    return list(user.grants.filter(host=host).order_by("folder").values_list("folder", flat=True))


def check(user: User, host: Host, resolved_paths: Iterable[str]) -> Granted:
    """Refuse unless the user may watch all these paths, whose links the caller has resolved."""
    if user.is_admin:
        return {}
    if not user.is_operator:
        raise Forbidden(f"This needs the operator role, and yours is {user.role}.")
    held = list(user.grants.filter(host=host).order_by("folder"))
    real = [each.real_folder or each.folder for each in held]
    granted = {}
    for path in resolved_paths:
        if (folder := folder_holding(path, real)) is None:
            names = ", ".join(map(_described, held))
            yours = f"You may use {names}. " if held else ""
            raise Forbidden(
                f"{path} is in no folder granted to you on {host.name}. {yours}"
                "Ask an admin to grant you the folder that you need."
            )
        granted[path] = folder
    return granted


def real_folders(user: User, host: Host, files: Files) -> list[str]:
    """The user's grants with their links resolved, which is done now for any that lack it."""
    held = list(user.grants.filter(host=host))
    for unresolved in (each for each in held if not each.real_folder):
        with suppress(FileError):
            _set_real_folder(unresolved, files.resolve(unresolved.folder))
    return [each.real_folder or each.folder for each in held]


def check_on_host(user: User, host: Host, files: Files, paths: Sequence[str]) -> Granted:
    """As `check`, for paths as the user gave them. The result is for `restrictions.restrict`."""
    if user.is_admin:
        return {}
    real_folders(user, host, files)
    resolved = {path: files.resolve(path) for path in paths}
    granted = check(user, host, resolved.values())
    return {path: granted[real] for path, real in resolved.items()}


def may_manage(user: User, run: Run) -> bool:
    return user.is_admin or (user.is_operator and run.owner_id == user.pk)


def require_manager(user: User, run: Run) -> None:
    if not may_manage(user, run):
        raise Forbidden(f"Only an admin, or the operator who owns {run.name}, can do this.")


def grant(user: User, host: Host, folder: str, *, actor: User) -> Grant:
    """Granting a folder again resolves it again, for the user's runs under it too."""
    if not (folder.startswith("/") and folder.isprintable()):
        raise TailboardError(f"{folder!r} is not an absolute path, such as /workspace/team.")
    if len(folder.encode()) > _MAX_FOLDER_BYTES:
        raise TailboardError(f"A granted folder's path has at most {_MAX_FOLDER_BYTES} bytes.")
    normal = posixpath.normpath("/" + folder.lstrip("/"))
    real_folder = ""
    # Where the host does not answer now, the folder is resolved when it is first used.
    if host.is_local or host.is_current:
        with suppress(TailboardError), connect(host) as files:
            real_folder = files.resolve(normal)
    with transaction.atomic():
        granted, created = Grant.objects.get_or_create(user=user, host=host, folder=normal)
        moved = real_folder and real_folder != granted.real_folder
        if moved:
            _move_runs(granted, real_folder)
            _set_real_folder(granted, real_folder)
        if created or moved:
            _record("grant.added", granted, actor)
    return granted


@transaction.atomic
def withdraw(user: User, grant_id: int, *, actor: User) -> None:
    if (granted := user.grants.filter(pk=grant_id).first()) is None:
        raise NotFound(f"{user.name} has no grant {grant_id}.")
    _record("grant.withdrawn", granted, actor)
    granted.delete()


def _set_real_folder(granted: Grant, real_folder: str) -> None:
    granted.real_folder = real_folder
    Grant.objects.filter(pk=granted.pk).update(real_folder=real_folder)


def _move_runs(granted: Grant, real_folder: str) -> None:
    before = granted.real_folder or granted.folder
    if before == real_folder:
        return
    for run in granted.user.runs.filter(host=granted.host).select_for_update(no_key=True):
        moved = {
            parent: sorted({real_folder if each == before else each for each in own})
            for parent, own in run.granted_folders.items()
        }
        if moved != run.granted_folders:
            Run.objects.filter(pk=run.pk).update(granted_folders=moved)
            follower.refresh(run.host_id, run.pk)


def _described(granted: Grant) -> str:
    if granted.real_folder in ("", granted.folder):
        return granted.folder
    return f"{granted.folder} (a link to {granted.real_folder})"


def _record(action: str, granted: Grant, actor: User) -> None:
    detail = f"{granted.host.name}:{_described(granted)}"
    record(action, actor=actor, subject=f"user {granted.user.name}", detail=detail)
