"""A nearly full disk is one incident for its host, however many runs write to it."""

import posixpath

from django.db import transaction

from runs.alerts import incidents
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.remote.files import DiskSpace, FileError, Files
from runs.watchers import Fence

_GIB = 2**30


def nearly_full(space: DiskSpace, *, was_full: bool) -> bool:
    """Under 5% and under 20 GiB free. It takes half as much again to recover."""
    limit_bytes = min(space.total_bytes * 0.05, 20 * _GIB)
    return space.free_bytes < limit_bytes * (1.5 if was_full else 1)


class Disks:
    """The disks that hold one run's logs."""

    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._folders = {posixpath.dirname(log.path) or "." for log in run.logs.all()}
        full = Incident.objects.filter(kind=Kind.DISK, host=run.host_id, resolved_at=None)
        self._full = set(full.values_list("key", flat=True))

    def check(self, files: Files) -> None:
        for folder in sorted(self._folders):
            try:
                space = files.disk(folder)
            except FileError:
                continue
            if space and space.total_bytes:
                self._judge(folder, space)

    def _judge(self, folder: str, space: DiskSpace) -> None:
        # SFTP names no mount point, so a disk goes by its size.
        size = _size(space.total_bytes)
        full = nearly_full(space, was_full=size in self._full)
        if not full and size not in self._full:
            return
        with transaction.atomic():
            self._fence.hold()
            free = f"{_size(space.free_bytes)} of {size} is free"
            if full:
                incidents.report(
                    Kind.DISK,
                    host=self._run.host,
                    key=size,
                    title="A disk is nearly full",
                    lines=[f"{free} in {folder}, where {self._run.name} writes."],
                    link=self._run.get_absolute_url(),
                )
            else:
                incidents.clear(Kind.DISK, host=self._run.host, key=size, note=f"{free}.")
        self._full = self._full | {size} if full else self._full - {size}


def _size(size_bytes: int) -> str:
    return f"{size_bytes / _GIB:,.1f} GiB" if size_bytes >= _GIB else f"{size_bytes >> 20} MiB"
