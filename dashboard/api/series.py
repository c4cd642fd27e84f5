"""A run's metrics: their catalog, their charts and their export."""

from typing import Annotated, Any, Literal

import orjson
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.access import run_named
from dashboard.responses import download
from runs.errors import TailboardError
from runs.series import catalog, charts, export, shift
from runs.series.rows import Position

router = Router(tags=["series"])

MAX_METRICS = 64
Number = int | float


class View(Schema):
    axis: str = Field("step", description="step, row, time, elapsed, or metric:NAME")
    width: int = Field(1000, description="How many buckets to cut the range into")
    start: float | None = Field(None, alias="from")
    end: float | None = Field(None, alias="to")


class Series(Schema):
    x: list[Number]
    y: list[float | None]


class Superseded(Series):
    """A null `y` parts one abandoned stretch from the next."""

    points: int


class NonFinite(Schema):
    points: int
    x: list[Number]
    kind: list[Literal["nan", "inf", "-inf"]]


class Smoothed(Series):
    metric: str


class Chart(Smoothed):
    """If `exact`, `y` is every finite point; else each bucket's mean, from `low` to `high`."""

    missing: bool
    points: int
    unplaced: int = Field(description="Points that have no place on this axis")
    exact: bool
    low: list[float] | None
    high: list[float] | None
    non_finite: NonFinite
    superseded: Superseded
    resumes: list[Number]


class Metrics(Schema):
    items: list[catalog.Metric]
    count: int


class SegmentStart(Schema):
    log: str
    cause: str
    x: Number | None


class RowPosition(Schema):
    rows: dict[int, Annotated[int, Field(ge=0, lt=2**53)]] = Field(
        description="By log id, how many rows came before"
    )
    step: float | None = None


class RowPositions(Schema):
    positions: list[RowPosition] = Field(max_length=10_000)
    axis: str = "step"


@router.get("/runs/{name}/series", response=Series)
def series(request: HttpRequest, name: str, metric: str, view: Query[View]) -> HttpResponse:
    """The main line: at most 4 × `width` real points, with every bucket's extremes among them."""
    return _json(charts.series(run_named(name), metric, **view.dict()))


@router.get("/runs/{name}/charts", response=list[Chart])
def draw_charts(
    request: HttpRequest, name: str, metric: Query[list[str]], view: Query[View]
) -> HttpResponse:
    """Bands and marks for each `metric`, which may be repeated."""
    return _json(charts.charts(run_named(name), _few(metric), **view.dict()))


@router.get("/runs/{name}/smoothed", response=list[Smoothed])
def smoothed(
    request: HttpRequest,
    name: str,
    metric: Query[list[str]],
    view: Query[View],
    weight: float = 0.6,
) -> HttpResponse:
    """A debiased exponential moving average of each `metric`, from all its points.

    `weight` goes from 0 to 0.999.
    """
    run = run_named(name)
    return _json(charts.smoothed(run, _few(metric), weight=weight, **view.dict()))


@router.get("/runs/{name}/metrics", response=Metrics)
def metrics(
    request: HttpRequest, name: str, search: str = "", limit: int = 100, offset: int = 0
) -> HttpResponse:
    """The main metric first. `search` is a part of the name, in either case."""
    if limit < 1 or offset < 0:
        raise TailboardError("`limit` starts at 1, and `offset` at 0.")
    part = search.casefold()
    found = [each for each in catalog.metrics(run_named(name)) if part in each.name.casefold()]
    return _json({"items": found[offset : offset + limit], "count": len(found)})


@router.get("/runs/{name}/segments", response=list[SegmentStart])
def segments(request: HttpRequest, name: str, axis: str = "step") -> list[dict[str, Any]]:
    """Where a log's file was rotated, truncated or replaced."""
    return charts.segments(run_named(name), axis)


@router.post("/runs/{name}/locate", response=list[Number | None])
def locate(request: HttpRequest, name: str, places: RowPositions) -> list[float | None]:
    """Where positions, such as those of config changes, fall on an axis. It changes nothing."""
    positions = [Position(place.rows, place.step) for place in places.positions]
    return charts.locate(run_named(name), positions, places.axis)


@router.get("/runs/{name}/shift", response=shift.Shift)
def before_after(request: HttpRequest, name: str, step: float) -> HttpResponse:
    """Each metric's level and the throughput on both sides of a step, largest moves first."""
    run = run_named(name)
    return _json(shift.before_after(run, shift.position_at(run, step)))


@router.get("/runs/{name}/export")
def export_rows(
    request: HttpRequest, name: str, format: Literal["csv", "jsonl"] = "csv", metric: str = ""
) -> StreamingHttpResponse:
    """Every stored row in order; with `metric`, that metric's points alone, as CSV."""
    run = run_named(name)
    if metric and format != "csv":
        raise TailboardError("One metric is exported only as CSV.")
    if metric:
        content, stem = export.metric_csv(run, metric), f"{run.name}-{_file_name(metric)}"
    else:
        content, stem = (export.csv_rows if format == "csv" else export.json_lines)(run), run.name
    return download(content, f"{stem}.{format}")


def _few(metrics: list[str]) -> list[str]:
    if len(metrics) > MAX_METRICS:
        raise TailboardError(f"Ask for at most {MAX_METRICS} metrics at once, not {len(metrics)}.")
    return metrics


def _file_name(metric: str) -> str:
    return "".join(char if char.isalnum() else "_" for char in metric[:80])


def _json(data: Any) -> HttpResponse:
    """Skips the response's schema, which would check an array number by number."""
    content = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)
    return HttpResponse(content, "application/json")
