"""The history of a host's vitals: how it is stored, and the charts that are drawn from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from django.utils import timezone

from runs.errors import NotFound
from runs.hosts.models import Host
from runs.models import Run
from runs.series import timelines
from runs.series.charts.query import ChartRange
from runs.series.models import Timeline
from runs.series.storage.columns import Floats
from runs.vitals.models import RETENTION, Disk, Usage
from runs.vitals.nvidia import GpuReading

# A host's charts show the trainers of this many of its latest runs.
_MAX_RUNS = 7
# A line is broken where the readings are this many times further apart than is usual.
_GAP_RATIO = 5
_LEAST_GAP_SECONDS = 90


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    # "gpu", "disk" or "trainer". A stored name is this, the owner's number, and the figure.
    subject: str
    figure: str
    # The figure that gives a limit to draw, and the limit's label.
    limit: tuple[str, str] | None = None
    # A line's name, from that of its GPU, disk or run.
    label: str = "{}"


CHARTS = [
    Chart("GPU use (%)", "gpu", "utilization_percent"),
    Chart("GPU memory (GiB)", "gpu", "memory_used_gib", ("memory_total_gib", "total")),
    Chart("GPU temperature (°C)", "gpu", "temperature_c"),
    Chart("GPU power (W)", "gpu", "power_w"),
    Chart("Trainer CPU (cores)", "trainer", "cpu_cores", ("cpu_limit_cores", "limit")),
    Chart("Trainer memory (GiB)", "trainer", "memory_gib"),
    Chart(
        "Container memory (GiB)",
        "trainer",
        "container_gib",
        ("container_limit_gib", "limit"),
        "All of {}'s container",
    ),
    Chart(
        "Host memory (GiB)",
        "trainer",
        "host_gib",
        ("host_limit_gib", "total"),
        "The whole host, while {} trains",
    ),
    Chart("Disk use (GiB)", "disk", "used_gib", ("total_gib", "size")),
    Chart("Days until the disk is full", "disk", "days_left"),
]


@dataclass(frozen=True, slots=True)
class _Source:
    """One GPU, disk or trainer."""

    subject: str
    label: str
    timeline: Timeline
    prefix: str
    stored: frozenset[str]


def add_gpus(host: Host, at: datetime, gpus: Sequence[GpuReading]) -> None:
    values = {}
    for gpu in gpus:
        for name, value in gpu.figures.items():
            if name.endswith("_mib"):
                name, value = name.replace("_mib", "_gib"), value and value / 1024
            values[f"gpu/{gpu.index}/{name}"] = value
    _add(host, None, at, values)


def add_disks(host: Host, at: datetime, disks: Sequence[Disk]) -> None:
    values: dict[str, float | None] = {}
    for disk in disks:
        figures = {
            "free_bytes": disk.free_bytes,
            "used_gib": _gib(disk.used_bytes),
            "total_gib": _gib(disk.total_bytes),
            "days_left": disk.days_left and round(disk.days_left, 2),
        }
        values |= {f"disk/{disk.pk}/{name}": value for name, value in figures.items()}
    _add(host, None, at, values)


def add_usage(host: Host, run: Run, usage: Usage) -> None:
    scope = "container" if usage.has_memory_limit else "host"
    values = {
        "cpu_cores": usage.cpu_cores,
        "cpu_limit_cores": usage.cpu_limit_cores,
        "memory_gib": _gib(usage.memory_bytes),
        f"{scope}_gib": _gib(usage.container_used_bytes),
        f"{scope}_limit_gib": _gib(usage.container_limit_bytes),
    }
    _add(host, run, usage.read_at, values)


def free_space_since(host: Host, disk: Disk, start: datetime) -> tuple[Floats, Floats]:
    """The Unix times of the readings, and the free bytes at each."""
    timeline, _ = Timeline.objects.get_or_create(host=host, run=None)
    points = timelines.points_since(timeline, f"disk/{disk.pk}/free_bytes", start)
    return points.x, points.values


def expire() -> None:
    timelines.expire(timezone.now() - RETENTION)


def chart_titles(host: Host, run: Run | None = None) -> list[str]:
    """The charts that have had a reading."""
    sources = _sources(host, run)
    return [chart.title for chart in CHARTS if _with_figure(sources, chart)]


def chart_lines(host: Host, run: Run | None, title: str, window: ChartRange) -> dict[str, Any]:
    """One line for each GPU, disk or trainer, and the limits that they last had in the window."""
    chart = next((each for each in CHARTS if each.title == title), None)
    if chart is None:
        raise NotFound(f"There is no chart of vitals named {title!r}.")
    lines, limits = [], set()
    for place, source in enumerate(_with_figure(_sources(host, run), chart)):
        for line in timelines.lines(source.timeline, [source.prefix + chart.figure], window):
            name = chart.label.format(source.label)
            lines.append({"name": name, "place": place} | _broken_at_gaps(line))
        wanted = [source.prefix + chart.limit[0]] if chart.limit else []
        limits |= {line["y"][-1] for line in timelines.lines(source.timeline, wanted, window)}
    label = chart.limit[1] if chart.limit else ""
    return {"lines": lines, "limits": [{"label": label, "value": y} for y in sorted(limits)]}


def _add(host: Host, run: Run | None, at: datetime, values: dict[str, Any]) -> None:
    if values:
        timeline, _ = Timeline.objects.get_or_create(host=host, run=run)
        timelines.append(timeline, at, values)


def _gib(size_bytes: int | None) -> float | None:
    """Whole mebibytes compress better."""
    return None if size_bytes is None else (size_bytes >> 20) / 1024


def _sources(host: Host, run: Run | None) -> list[_Source]:
    sources = []
    of_host = Timeline.objects.filter(host=host)
    if timeline := of_host.filter(run=None).first():
        stored = frozenset(timelines.names(timeline))
        indexes = {int(name.split("/")[1]) for name in stored if name.startswith("gpu/")}
        owners = [("gpu", index, f"GPU {index}") for index in sorted(indexes)]
        owners += [("disk", disk.pk, disk.folder) for disk in Disk.objects.filter(host=host)]
        for subject, number, label in owners:
            sources.append(_Source(subject, label, timeline, f"{subject}/{number}/", stored))
    of_runs = of_host.filter(run=run) if run else of_host.exclude(run=None)
    for timeline in of_runs.select_related("run").order_by("-pk")[:_MAX_RUNS][::-1]:
        assert timeline.run is not None
        stored = frozenset(timelines.names(timeline))
        sources.append(_Source("trainer", timeline.run.name, timeline, "", stored))
    return sources


def _with_figure(sources: Sequence[_Source], chart: Chart) -> list[_Source]:
    own = (source for source in sources if source.subject == chart.subject)
    return [source for source in own if source.prefix + chart.figure in source.stored]


def _broken_at_gaps(line: dict[str, Any]) -> dict[str, Any]:
    """Put a null in each gap. The band closes on both sides of it, so that it fills no gap."""
    x, y = np.array(line["x"], np.float64), line["y"]
    steps = np.diff(x)
    longest = max(_LEAST_GAP_SECONDS, _GAP_RATIO * np.median(steps)) if len(steps) else math.inf
    before = (steps > longest).nonzero()[0]
    at = np.repeat(before + 1, 3)
    new_x = np.column_stack([x[before], x[before], x[before + 1]]).ravel()
    new_y = np.column_stack([y[before], np.full(len(before), np.nan), y[before + 1]]).ravel()
    ys = {
        key: None if line[key] is None else np.insert(line[key], at, new_y).tolist()
        for key in ("y", "low", "high")
    }
    return {"x": np.insert(x, at, new_x).tolist(), **ys}
