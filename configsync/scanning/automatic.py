"""Watches the new trainers in the folders that an admin has named."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from celery import current_app
from django.db import IntegrityError, transaction
from kombu.exceptions import OperationalError

from configsync.scanning import scan
from configsync.scanning.models import AddedTrainer, WatchedFolder
from configsync.scanning.scan import ScannedTrainer
from configsync.scanning.watching import watch_scanned
from runs.accounts.models import User
from runs.audit.events import record
from runs.creating import tidy_tags
from runs.discovery import families
from runs.discovery.procfs import NoProcessTable, Process, ProcessTable
from runs.discovery.trainers import FoundTrainer, find_trainers
from runs.errors import Forbidden, NotFound, TailboardError
from runs.hosts import follower, slurm
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.hosts.restrictions import restrict
from runs.hosts.watchers import Fence
from runs.models import Project, Run
from runs.remote.files import FileError, Files
from runs.remote.restricted import folder_holding
from runs.spec import WatchSpec, page_text
from runs.text import one_line

CHECK_SECONDS = 5
# A trainer prints before it logs, and its output must not be taken for its log.
MIN_AGE_SECONDS = 5
# Finding a trainer's files costs far more than listing processes. So it is done at each check only
# while some process is this young, and otherwise as seldom as Slurm is asked.
_YOUNG_SECONDS = 120
_SLOW_SECONDS = 60
_RETRY_SECONDS = 300
_MAX_PATH_BYTES = 1000


def add_folder(
    host: Host, path: str, *, actor: User, project: str = "", tags: Sequence[str] = ()
) -> WatchedFolder:
    """Its runs get the project and the tags."""
    _require_admin(actor)
    tags = tidy_tags(tags)
    path = path.strip()
    if (
        not (path.startswith(("/", "~")) and path.isprintable())
        or len(path.encode()) > _MAX_PATH_BYTES
    ):
        raise TailboardError(
            f"{one_line(path, 100)!r} is not a folder's full path, such as /workspace."
        )
    with connect(host) as files:
        real = files.resolve(path)
        if not files.stat(real).is_dir:
            raise TailboardError(f"{path} is a file, not a folder.")
    with transaction.atomic():
        defaults = {
            "owner": actor,
            "error": "",
            "tags": tags,
            "project": Project.objects.named(project) if project else None,
        }
        folder, _ = WatchedFolder.objects.update_or_create(host=host, path=real, defaults=defaults)
        record("host.folder_watched", actor=actor, subject=f"host {host.name}", detail=real)
        follower.refresh_host(host.pk)
    return folder


@transaction.atomic
def remove_folder(host: Host, path: str, *, actor: User) -> None:
    """The runs that it has added stay."""
    _require_admin(actor)
    path = one_line(path, _MAX_PATH_BYTES).rstrip("/") or "/"
    if not WatchedFolder.objects.filter(host=host, path=path).delete()[0]:
        raise NotFound(f"Trainers in {path} on {host.name} are not watched automatically.")
    record("host.folder_unwatched", actor=actor, subject=f"host {host.name}", detail=path)
    follower.refresh_host(host.pk)


def _require_admin(actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin can choose the folders that are watched automatically.")


class NewTrainerWatcher:
    """Notices new trainers. A task adds their runs, since that may take a git fetch."""

    def __init__(self, fence: Fence) -> None:
        self._table = ProcessTable()
        self._folders: list[str] = []
        self._jobs: list[slurm.Job] = []
        self._slow_check_at = 0.0
        self._not_before: dict[str, float] = {}
        self._log_sizes: dict[str, int] = {}

    def load(self, host: Host) -> None:
        self._host = host
        folders = sorted(host.watched_folders.values_list("path", flat=True))
        if folders != self._folders:
            self._folders, self._slow_check_at, self._not_before = folders, 0.0, {}

    def check(self, files: Files) -> float | None:
        if not self._folders:
            return None
        now, processes = time.monotonic(), []
        with suppress(NoProcessTable):
            processes = self._table.read(files)
        if now >= self._slow_check_at:
            self._slow_check_at = now + _SLOW_SECONDS
            with suppress(slurm.SlurmError):
                self._jobs = slurm.own_jobs(files)
        elif not self._has_young_process(processes):
            return CHECK_SECONDS
        found = scan.visible(files, find_trainers(files, processes, self._jobs), self._folders)
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        ready = [each.identity for each in self._ready(files, _unwatched(self._host, found))]
        # If the broker is away, the next check finds the same trainers.
        with suppress(OperationalError):
            if new := [each for each in ready if each not in self._not_before]:
                task = "configsync.tasks.watch_new_trainers"
                current_app.send_task(task, [self._host.pk, new], retry=False)
                self._not_before |= dict.fromkeys(new, now + _RETRY_SECONDS)
        return CHECK_SECONDS

    def _has_young_process(self, processes: Sequence[Process]) -> bool:
        leaders = (family.leader for family in families.group(processes))
        young = (each for each in leaders if each.age_seconds < _YOUNG_SECONDS)
        return any(each.identity not in self._not_before for each in young)

    def _ready(self, files: Files, found: Sequence[FoundTrainer]) -> list[FoundTrainer]:
        """A log that was only guessed must be seen to grow, or it may be an ended run's."""
        ready, before, self._log_sizes = [], self._log_sizes, {}
        for trainer in found:
            if trainer.family and trainer.family.leader.age_seconds < MIN_AGE_SECONDS:
                continue
            with suppress(FileError):
                size = self._log_sizes[trainer.logs[0]] = files.stat(trainer.logs[0]).size
                if trainer.is_log_certain or before.get(trainer.logs[0], size) != size:
                    ready.append(trainer)
        return ready


def watch_new_trainers(host_id: int, identities: Collection[str]) -> None:
    folders = {each.path: each for each in WatchedFolder.objects.filter(host=host_id)}
    if not folders:
        return
    host = Host.objects.get(pk=host_id)
    try:
        with connect(host) as files:
            trainers = scan.scan_within(host, files, list(folders)).trainers
    except TailboardError as error:
        host.watched_folders.update(error=str(error))
        return
    for trainer in trainers:
        # It is asked for each, since the run of the one before may have the same log.
        if trainer.found.identity in identities and _unwatched(host, [trainer.found]):
            path = folder_holding(trainer.found.logs[0], list(folders))
            if folder := folders.get(path or ""):
                problem = _watch(host, trainer, folder, list(folders))
                WatchedFolder.objects.filter(pk=folder.pk).update(error=problem)


def _unwatched(host: Host, found: Sequence[FoundTrainer]) -> list[FoundTrainer]:
    added = AddedTrainer.objects.filter(host=host, identity__in=[each.identity for each in found])
    known = set(added.values_list("identity", flat=True))
    return [
        each
        for each, run in zip(found, scan.runs_of(host, found), strict=True)
        if each.logs and run is None and each.identity not in known
    ]


def _watch(host: Host, trainer: ScannedTrainer, folder: WatchedFolder, paths: list[str]) -> str:
    """Returns why it failed, if it did."""
    owner, found = folder.owner, trainer.found
    if not (owner and owner.is_active and owner.is_admin):
        return "The user who named this folder is no longer an admin. Add the folder again."

    def keep_within_folders(run: Run) -> None:
        AddedTrainer.objects.create(host=host, identity=found.identity)
        # A restriction covers the folder of each path that it is given.
        own = [*found.paths, *([f"{found.output_folder}/*"] if found.output_folder else [])]
        restrict(run, {path: folder_holding(path, paths) or folder.path for path in own})

    try:
        spec = WatchSpec(
            [], project=folder.project.name if folder.project else "", tags=folder.tags
        )
        watch_scanned(
            trainer.name, host, trainer, spec, actor=owner, on_created=keep_within_folders
        )
    except IntegrityError:
        # Another worker has just added it.
        return ""
    except TailboardError as error:
        return f"The trainer {trainer.name} could not be watched. {page_text(error)}"
    return ""
