"""Reads the disks that a host's unfinished runs write to, and forecasts when each is full."""

import posixpath
import time
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from runs.alerts import incidents
from runs.alerts.detectors import disks
from runs.alerts.models import Kind
from runs.hosts.models import Host
from runs.hosts.watchers import Fence
from runs.remote.files import DiskSpace, FileError, Files
from runs.tailing.models import Log
from runs.vitals import growth, history
from runs.vitals.models import Disk

_SECONDS = 30
_FORECAST_EVERY = timedelta(minutes=2)
# Growth that comes in steps shows in some forecasts and not in others, so it is kept this long.
_GROWTH_KEPT = timedelta(hours=1)
# Between two searches for the disks, only one folder on each is read.
_SEARCH_SECONDS = 600
_REST_PER_FOLDER_SECONDS = 0.1
# Some network file systems report an endless disk.
_MAX_BYTES = 2**62


class DiskWatcher:
    can_wait = True

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        # By folder: the name of a run that writes there.
        self._writers: dict[str, str] = {}
        self._search_at = self._due_at = self._read_at = 0.0
        self._forecast_at: datetime | None = None

    def load(self, host: Host) -> None:
        self._host = host
        self._disks = list(Disk.objects.filter(host=host))
        logs = Log.objects.filter(run__in=host.runs.unfrozen()).order_by("-pk")
        paths = logs.values_list("path", "run__name")
        writers = {posixpath.dirname(path) or ".": name for path, name in paths}
        if writers != self._writers:
            self._search_at = 0
            self._due_at = self._read_at + min(len(writers) * _REST_PER_FOLDER_SECONDS, _SECONDS)
        self._writers = writers

    def check(self, files: Files) -> float | None:
        if not (self._writers or self._disks):
            return None
        if time.monotonic() >= self._due_at:
            self.read(files)
        return self._due_at - time.monotonic()

    def read(self, files: Files) -> None:
        known = {disk.folder: _space(files, disk.folder) for disk in self._disks}
        spaces = {folder: space for folder, space in known.items() if space}
        # A run's folder may not exist yet, or may have been deleted.
        if time.monotonic() >= self._search_at or not spaces or len(spaces) < len(known):
            spaces = self._search(files, spaces)
        self._store(spaces)
        self._read_at = time.monotonic()
        self._due_at = self._read_at + max(_SECONDS, self._host.interval_seconds)

    def _search(self, files: Files, known: dict[str, DiskSpace]) -> dict[str, DiskSpace]:
        """Match the folders to disks, and return the space in one folder of each disk."""
        reported = set(incidents.open_of(Kind.DISK, self._host).values_list("key", flat=True))
        folders = sorted(self._writers, key=lambda each: (each not in reported, each))
        spaces = {folder: known.get(folder) or _space(files, folder) for folder in folders}
        unmatched = {folder: space for folder, space in spaces.items() if space}
        is_complete, chosen, kept = len(unmatched) == len(spaces), {}, []

        def match(disk: Disk, space: DiskSpace) -> None:
            own = {folder: each for folder, each in unmatched.items() if _is_same(space, each)}
            if own:
                disk.folder = disk.folder if disk.folder in own else next(iter(own))
                chosen[disk.folder] = own[disk.folder]
                kept.append(disk)
            for folder in own:
                del unmatched[folder]

        for disk in self._disks:
            match(disk, known.get(disk.folder) or DiskSpace(disk.total_bytes, disk.free_bytes))
        while unmatched:
            folder, space = next(iter(unmatched.items()))
            match(Disk(host=self._host, folder=folder, key=folder), space)
        self._disks = kept
        self._search_at = time.monotonic() + (_SEARCH_SECONDS if is_complete else 2 * _SECONDS)
        return chosen

    @transaction.atomic
    def _store(self, spaces: dict[str, DiskSpace]) -> None:
        self._fence.hold()
        host, now = self._host, timezone.now()
        is_forecast_due = not self._forecast_at or now - self._forecast_at >= _FORECAST_EVERY
        for disk in self._disks:
            space = spaces[disk.folder]
            if disk.pk and is_forecast_due:
                self._forecast(disk, now)
            # The reserve is what is still to be written, so a checkpoint is not counted twice.
            if disk.pk and space.free_bytes < disk.free_bytes:
                written = disk.free_bytes - space.free_bytes
                disk.reserve_bytes = max(0, disk.reserve_bytes - written)
            disk.total_bytes, disk.free_bytes = space.total_bytes, space.free_bytes
            disk.read_at = now
            disk.save()
        if is_forecast_due:
            self._forecast_at = now
        Disk.objects.filter(host=host).exclude(pk__in=[disk.pk for disk in self._disks]).delete()
        history.add_disks(host, now, self._disks)
        disks.sync(host, [self._state(disk, spaces[disk.folder]) for disk in self._disks])

    def _forecast(self, disk: Disk, now: datetime) -> None:
        start = now - timedelta(seconds=growth.HISTORY_SECONDS)
        found = growth.measure(*history.free_space_since(self._host, disk, start))
        is_kept = disk.growth_at is not None and now - disk.growth_at < _GROWTH_KEPT
        is_slower = not found or found.bytes_per_second < (disk.growth_bytes_per_second or 0) * 0.9
        if is_kept and is_slower:
            return
        disk.growth_bytes_per_second = found.bytes_per_second if found else None
        disk.reserve_bytes, disk.growth_at = (found.reserve_bytes, now) if found else (0, None)

    def _state(self, disk: Disk, space: DiskSpace) -> disks.DiskState:
        writer = self._writers.get(disk.folder, "")
        rate = disk.growth_bytes_per_second
        return disks.DiskState(disk.key, disk.folder, writer, space, rate, disk.seconds_left)


def _space(files: Files, folder: str) -> DiskSpace | None:
    try:
        space = files.disk(folder)
    except FileError:
        return None
    return (
        space
        if space and space.free_bytes <= space.total_bytes < _MAX_BYTES and space.total_bytes
        else None
    )


def _is_same(one: DiskSpace, other: DiskSpace) -> bool:
    """SFTP names no mount point, so a disk is known by its size and its free space."""
    differences = one.total_bytes - other.total_bytes, one.free_bytes - other.free_bytes
    return all(abs(difference) <= one.total_bytes / 100 for difference in differences)
