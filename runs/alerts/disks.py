"""A nearly full disk is one incident for its host, however many runs write to it."""

import posixpath

from django.db import transaction

from runs.alerts import incidents
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.remote.files import DiskSpace, FileError, Files
from runs.watchers import Fence

_GIB = 2**30


def nearly_full(space: DiskSpace, *, was_full: bool = False) -> bool:
    """Under 5% and under 10 GiB free. It takes half as much again to recover."""
    limit_bytes = min(space.total_bytes * 0.05, 10 * _GIB)
    return space.free_bytes < limit_bytes * (1.5 if was_full else 1)


def folders_of(run: Run) -> set[str]:
    return {posixpath.dirname(log.path) or "." for log in run.logs.all()}


class Disks:
    """The disks that hold one run's logs. An incident's key is a folder on its disk."""

    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._folders = folders_of(run)
        self._reported = self._open_folders()

    def check(self, files: Files) -> None:
        for folder in sorted(self._reported):
            space = _space(files, folder)
            if space is None or not nearly_full(space, was_full=True):
                self._clear(folder, space)
        for folder in sorted(self._folders - self._reported):
            space = _space(files, folder)
            if space and nearly_full(space) and not self._is_known(space, files):
                self._report(folder, space)

    def _open_folders(self) -> set[str]:
        full = Incident.objects.filter(kind=Kind.DISK, host=self._run.host_id, resolved_at=None)
        return set(full.values_list("key", flat=True))

    def _is_known(self, space: DiskSpace, files: Files) -> bool:
        self._reported = self._open_folders()
        # SFTP names no mount point, so disks of one size are taken for the same.
        others = (_space(files, folder) for folder in self._reported)
        return any(other and other.total_bytes == space.total_bytes for other in others)

    @transaction.atomic
    def _report(self, folder: str, space: DiskSpace) -> None:
        self._fence.hold()
        incidents.report(
            Kind.DISK,
            host=self._run.host,
            key=folder,
            title="A disk is nearly full",
            lines=[f"{_free(space)} in {folder}, where {self._run.name} writes."],
            link=self._run.get_absolute_url(),
        )
        self._reported.add(folder)

    @transaction.atomic
    def _clear(self, folder: str, space: DiskSpace | None) -> None:
        self._fence.hold()
        note = f"{_free(space)}." if space else f"{folder} can no longer be measured."
        incidents.clear(Kind.DISK, host=self._run.host, key=folder, note=note)
        self._reported.discard(folder)


def _space(files: Files, folder: str) -> DiskSpace | None:
    try:
        return files.disk(folder)
    except FileError:
        return None


def _free(space: DiskSpace) -> str:
    return f"{_size(space.free_bytes)} of {_size(space.total_bytes)} is free"


def _size(size_bytes: int) -> str:
    return f"{size_bytes / _GIB:,.1f} GiB" if size_bytes >= _GIB else f"{size_bytes >> 20} MiB"
