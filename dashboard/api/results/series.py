"""A run's metrics: the list of them, their charts and annotations, and their export."""

from typing import Annotated, Any, Literal

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.access import get_run
from dashboard.queries import annotations
from dashboard.responses import download, json_response
from runs.errors import TailboardError
from runs.series import catalog, charts, export
from runs.series.before_after import Shift, compare_around, position_at
from runs.series.rows import Position

router = Router(tags=["series"])

MAX_METRICS = 64
Number = int | float


class View(Schema):
    axis: str = Field("step", description="The x axis: step, row, time, elapsed, or metric:NAME")
    width: int = Field(1000, description="How many buckets to divide the x range into")
    start: float | None = Field(None, alias="from")
    end: float | None = Field(None, alias="to")


class Series(Schema):
    x: list[Number]
    y: list[float | None]


class Superseded(Series):
    """Points whose steps were trained again after a resume. A null `y` separates two parts."""

    points: int


class NonFinite(Schema):
    points: int
    x: list[Number]
    kind: list[Literal["nan", "inf", "-inf"]]


class Smoothed(Series):
    metric: str


class Chart(Smoothed):
    """One metric's chart.

    If `exact` is true, `y` has every finite point. Otherwise it has each bucket's mean, and `low`
    and `high` have the bucket's extremes.
    """

    missing: bool
    points: int
    unplaced: int = Field(description="How many points have no x value on this axis")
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
        description="For each log's id, how many of its rows came before this position"
    )
    step: float | None = None


class RowPositions(Schema):
    positions: list[RowPosition] = Field(max_length=10_000)
    axis: str = "step"


class Phase(Schema):
    """The steps between two pushes of gates. The first has no `start`, and the last no `end`."""

    number: int
    title: str
    start: Number | None
    end: Number | None


class TrialSpan(Schema):
    push: int
    state: str
    start: Number
    end: Number


class Annotations(Schema):
    axis: str
    markers: list[dict[str, Any]] = Field(description="Pushes, and edits of the config on the host")
    spans: list[dict[str, Any]] = Field(
        description="The intervals of drift. A null end means that the drift goes on"
    )
    phases: list[Phase]
    trials: list[TrialSpan]
    segments: list[dict[str, Any]]
    bounds: list[dict[str, Any]]
    streaks: list[dict[str, Any]]
    named: list[str] = Field(description="The metrics that the run's rules mention")


@router.get("/runs/{name}/series", response=Series)
def series(request: HttpRequest, name: str, metric: str, view: Query[View]) -> HttpResponse:
    """One metric's line: at most 4 × `width` logged points, including each bucket's extremes."""
    return json_response(charts.series(get_run(name), metric, **view.dict()))


@router.get("/runs/{name}/charts", response=list[Chart])
def draw_charts(
    request: HttpRequest, name: str, metric: Query[list[str]], view: Query[View]
) -> HttpResponse:
    """All that is needed to draw the chart of `metric`. Repeat `metric` for more charts."""
    return json_response(charts.charts(get_run(name), _within_limit(metric), **view.dict()))


@router.get("/runs/{name}/smoothed", response=list[Smoothed])
def smoothed(
    request: HttpRequest,
    name: str,
    metric: Query[list[str]],
    view: Query[View],
    weight: float = 0.6,
    approximate: bool = False,
) -> HttpResponse:
    """A debiased exponential moving average of each `metric`.

    `weight` goes from 0 to 0.999. With `approximate`, a log of more than 100,000 rows may give each
    bucket's mean, worked out from summaries, which is much faster.
    """
    run, metrics = get_run(name), _within_limit(metric)
    lines = charts.smoothed(run, metrics, weight=weight, approximate=approximate, **view.dict())
    return json_response(lines)


@router.get("/runs/{name}/metrics", response=Metrics)
def metrics(
    request: HttpRequest, name: str, search: str = "", limit: int = 100, offset: int = 0
) -> HttpResponse:
    """The run's metrics, the main one first. `search` is part of a name, in any letter case."""
    if limit < 1 or offset < 0:
        raise TailboardError("`limit` starts at 1, and `offset` at 0.")
    part = search.casefold()
    found = [each for each in catalog.metrics(get_run(name)) if part in each.name.casefold()]
    return json_response({"items": found[offset : offset + limit], "count": len(found)})


@router.get("/runs/{name}/segments", response=list[SegmentStart])
def segments(request: HttpRequest, name: str, axis: str = "step") -> list[dict[str, Any]]:
    """Where a log's file was rotated, truncated or replaced."""
    return charts.segments(get_run(name), axis)


@router.post("/runs/{name}/locate", response=list[Number | None])
def locate(request: HttpRequest, name: str, places: RowPositions) -> list[float | None]:
    """Where positions, such as those of config changes, fall on an axis. It changes nothing."""
    positions = [Position(place.rows, place.step) for place in places.positions]
    return charts.locate(get_run(name), positions, places.axis)


@router.get("/runs/{name}/shift", response=Shift)
def before_after(request: HttpRequest, name: str, step: float) -> HttpResponse:
    """Each metric's level and the throughput before and after a step, largest changes first."""
    run = get_run(name)
    return json_response(compare_around(run, position_at(run, step)))


@router.get("/runs/{name}/annotations", response=Annotations, tags=["runs"])
def get_annotations(request: HttpRequest, name: str, axis: str = "step") -> dict[str, Any]:
    """The config's edits, pushes, drift and limits, placed on a chart's x axis."""
    return annotations.annotations(get_run(name), axis)


@router.get("/runs/{name}/annotations/{marker}", response=Shift, tags=["runs"])
def around_marker(request: HttpRequest, name: str, marker: str) -> Shift:
    """Each metric's level and the throughput before and after an edit or a push."""
    run = get_run(name)
    return compare_around(run, annotations.marker_named(run, marker).position)


@router.get("/runs/{name}/export")
def export_rows(
    request: HttpRequest,
    name: str,
    format: Literal["csv", "jsonl"] = "csv",
    metric: str = "",
    join_steps: bool = False,
) -> StreamingHttpResponse:
    """Every stored row, in order. With `metric`, only that metric's points, as CSV.

    With `join_steps`, one row for each step, with the main line of every metric.
    """
    run = get_run(name)
    if metric and format != "csv":
        raise TailboardError("One metric is exported only as CSV.")
    if metric and join_steps:
        raise TailboardError("Export either one metric, or all metrics joined by step.")
    if metric:
        content, stem = export.metric_csv(run, metric), f"{run.name}-{_file_name(metric)}"
    else:
        write = export.csv_rows if format == "csv" else export.json_lines
        content, stem = write(run, join_steps=join_steps), run.name
    return download(content, f"{stem}.{format}")


def _within_limit(metrics: list[str]) -> list[str]:
    if len(metrics) > MAX_METRICS:
        raise TailboardError(f"Ask for at most {MAX_METRICS} metrics at once, not {len(metrics)}.")
    return metrics


def _file_name(metric: str) -> str:
    return "".join(char if char.isalnum() else "_" for char in metric[:80])
