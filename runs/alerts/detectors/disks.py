"""A disk that is full, or soon will be, is one incident of its host, however many runs use it."""

from collections.abc import Sequence
from dataclasses import dataclass

from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.hosts.models import Host
from runs.remote.files import DiskSpace
from runs.text import byte_size, duration

_WARNING_HOURS = 12
_NEARLY_FULL = "A disk is nearly full"
_FILLING = f"A disk will be full within {_WARNING_HOURS} hours"


@dataclass(frozen=True, slots=True)
class DiskState:
    # Its incident's key: the first folder that it was known by.
    key: str
    folder: str
    # The name of a run that writes in that folder.
    writer: str
    space: DiskSpace
    # Both are None unless it is filling steadily.
    growth_bytes_per_second: float | None
    seconds_left: float | None


def nearly_full(space: DiskSpace, *, was_full: bool = False) -> bool:
    """Whether under 5% and under 10 GiB is free. To recover, a disk needs 1.5 times as much."""
    limit_bytes = min(space.total_bytes * 0.05, 10 * 2**30)
    return space.free_bytes < limit_bytes * (1.5 if was_full else 1)


def fills_soon(seconds_left: float | None, *, was_filling: bool = False) -> bool:
    """To recover, a disk needs twice as long."""
    limit_seconds = _WARNING_HOURS * 3600 * (2 if was_filling else 1)
    return seconds_left is not None and seconds_left < limit_seconds


def sync(host: Host, disks: Sequence[DiskState]) -> None:
    """`disks` are all those that the host's unfinished runs write to."""
    titles = dict(incidents.open_of(Kind.DISK, host).values_list("key", "title"))
    problems = [
        Problem(title, _lines(disk), host.get_absolute_url(), key=disk.key)
        for disk in disks
        if (title := _title(disk, titles.get(disk.key, "")))
    ]

    def ending(incident: Incident) -> Ending:
        if disk := next((each for each in disks if each.key == incident.key), None):
            return Ending(f"{_free(disk.space)}.")
        return Ending("No unfinished run is known to write to that disk.", fixed=False)

    if problems or titles:
        incidents.sync(Kind.DISK, host, problems, ending)


def _title(disk: DiskState, open_title: str) -> str:
    if nearly_full(disk.space, was_full=open_title == _NEARLY_FULL):
        return _NEARLY_FULL
    return _FILLING if fills_soon(disk.seconds_left, was_filling=open_title == _FILLING) else ""


def _lines(disk: DiskState) -> list[str]:
    lines = [f"{_free(disk.space)} in {disk.folder}, where {disk.writer} writes."]
    if disk.growth_bytes_per_second and disk.seconds_left:
        lines.append(
            f"It gains about {byte_size(disk.growth_bytes_per_second * 3600)} an hour. At that "
            f"rate it is full in about {duration(disk.seconds_left)}."
        )
    return lines


def _free(space: DiskSpace) -> str:
    return f"{byte_size(space.free_bytes)} of {byte_size(space.total_bytes)} is free"
