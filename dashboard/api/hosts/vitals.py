"""A host's GPUs, trainers and disks, its price, and what a run has cost."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from dashboard.access import get_run, role_required, user_of
from dashboard.queries import comparisons, vitals
from runs.accounts.models import Role
from runs.errors import NotFound
from runs.hosts import registry
from runs.hosts.models import Host
from runs.models import Run
from runs.series.rows import whole
from runs.vitals import history, nvidia, prices, queries
from runs.vitals.models import Gpu

router = Router(tags=["vitals"])

Number = int | float


class GpuOut(Schema):
    index: int
    name: str
    utilization_percent: Number | None
    memory_used_mib: Number | None
    memory_total_mib: Number | None
    temperature_c: Number | None
    power_w: Number | None


class UsageOut(Schema):
    run: str = Field(alias="run.name")
    read_at: datetime
    cpu_cores: float | None
    cpu_limit_cores: float | None
    memory_bytes: int | None = Field(description="Resident memory, summed over its processes")
    container_used_bytes: int | None
    container_limit_bytes: int | None
    has_memory_limit: bool = Field(description="If false, the container is the whole host")


class DiskOut(Schema):
    folder: str
    read_at: datetime
    total_bytes: int
    used_bytes: int
    free_bytes: int
    growth_bytes_per_second: float | None
    days_left: float | None = Field(description="Null unless the disk is filling steadily")


class VitalsOut(Schema):
    gpus: list[GpuOut]
    gpus_read_at: datetime | None
    gpu_problem: str = Field(description="Why some or all of the GPUs were not read")
    trainers: list[UsageOut]
    disks: list[DiskOut]
    dollars_per_hour: float | None


class VitalsView(Schema):
    title: str
    run: str = Field("", description="Only this run's trainer, and only the time of this run")
    hours: float | None = None
    start: float | None = Field(None, alias="from", description="Unix time")
    end: float | None = Field(None, alias="to", description="Unix time")
    width: int = 1000


class VitalsLine(Schema):
    """A null `y` marks a time with no readings. `low` and `high` come where `y` holds means."""

    name: str
    colour: str
    dash: str
    x: list[float]
    y: list[float | None]
    low: list[float | None] | None
    high: list[float | None] | None


class VitalsLimit(Schema):
    label: str
    value: float


class VitalsChart(Schema):
    lines: list[VitalsLine]
    limits: list[VitalsLimit]


class PriceIn(Schema):
    dollars_per_hour: float | None = Field(description="Null or 0 removes the price")
    replace_earlier: bool = Field(False, description="Apply it to the host's past too")


class PriceOut(Schema):
    dollars_per_hour: float | None
    text: str


class CostOut(Schema):
    dollars: float = Field(description="Runs that train on one host at once bear equal parts")
    seconds: float
    at_least: bool
    host_dollars: float = Field(description="What the whole host cost in that time")
    drifted_dollars: float
    drifted_seconds: float
    drifted_at_least: bool


class RunCostOut(Schema):
    cost: CostOut | None = Field(description="Null with no price, or no known time of training")


@router.get("/hosts/{name}/vitals", response=VitalsOut)
def get_vitals(request: HttpRequest, name: str) -> dict[str, Any]:
    """The latest reading, with null for what the host does not report."""
    found = queries.latest(registry.named(name))
    return {
        "gpus": [_gpu(gpu) for gpu in found.gpus],
        "gpus_read_at": found.gpu_status and found.gpu_status.read_at,
        "gpu_problem": found.gpu_status.problem if found.gpu_status else "",
        "trainers": found.trainers,
        "disks": found.disks,
        "dollars_per_hour": found.dollars_per_hour,
    }


@router.get("/hosts/{name}/vitals/charts", response=list[str])
def list_vitals_charts(request: HttpRequest, name: str, run: str = "") -> list[str]:
    """The titles of the charts that have readings."""
    host = registry.named(name)
    return history.chart_titles(host, _run_on(host, run))


@router.get("/hosts/{name}/vitals/chart", response=VitalsChart)
def get_vitals_chart(request: HttpRequest, name: str, view: Query[VitalsView]) -> dict[str, Any]:
    host = registry.named(name)
    run = _run_on(host, view.run)
    window = vitals.chart_range(run, **view.model_dump(exclude={"title", "run"}))
    chart = history.chart_lines(host, run, view.title, window)
    for line in chart["lines"]:
        line["colour"], line["dash"] = comparisons.style_at(line.pop("place"))
    return chart


@router.put("/hosts/{name}/price", response=PriceOut)
@role_required(Role.ADMIN)
def set_price(request: HttpRequest, name: str, body: PriceIn) -> PriceOut:
    """A host's first price also covers its past. A later one applies from now on."""
    host = registry.named(name)
    prices.set_price(host, **body.model_dump(), actor=user_of(request))
    return PriceOut(dollars_per_hour=prices.current(host), text=prices.describe(host))


@router.get("/runs/{name}/cost", response=RunCostOut)
def get_cost(request: HttpRequest, name: str) -> dict[str, Any]:
    found = vitals.cost_of(get_run(name))
    return {"cost": found and asdict(found.cost) | {"drifted_at_least": found.drifted_at_least}}


def _gpu(gpu: Gpu) -> dict[str, Any]:
    figures = {name: getattr(gpu, name) for name in nvidia.FIGURES}
    written = {name: None if value is None else whole(value) for name, value in figures.items()}
    return {"index": gpu.index, "name": gpu.name, **written}


def _run_on(host: Host, name: str) -> Run | None:
    if not name:
        return None
    if (run := get_run(name)).host_id != host.pk:
        raise NotFound(f"The run {run.name} is not on the host {host.name}.")
    return run
