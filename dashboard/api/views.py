"""What the pages of runs show beside the metrics: annotations, output, comparisons and files."""

from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from configsync import between
from dashboard import annotations, browsing, comparing
from dashboard.access import role_required, run_named, user_of
from dashboard.responses import download
from runs import output
from runs.accounts.models import Role
from runs.hosts import registry
from runs.models import Output
from runs.series import shift

router = Router(tags=["runs"])


class Annotations(Schema):
    axis: str
    markers: list[dict[str, Any]] = Field(description="Pushes, and edits on the host")
    spans: list[dict[str, Any]] = Field(description="Drifted stretches; a null end is open")
    segments: list[dict[str, Any]]
    bounds: list[dict[str, Any]]
    streaks: list[dict[str, Any]]
    named: list[str] = Field(description="The metrics that rules name")


class PrintedLine(Schema):
    id: int
    text: str


class Printed(Schema):
    lines: list[PrintedLine]
    unfinished: str
    error: str


class Version(Schema):
    version: str


class DifferingKey(Schema):
    key: str
    values: list[str | None] = Field(description="In the order of the runs")


@router.get("/runs/{name}/annotations", response=Annotations)
def get_annotations(request: HttpRequest, name: str, axis: str = "step") -> dict[str, Any]:
    """The config, placed on a chart's axis."""
    return annotations.annotations(run_named(name), axis)


@router.get("/runs/{name}/annotations/{marker}", response=shift.Shift)
def around_marker(request: HttpRequest, name: str, marker: str) -> shift.Shift:
    """Each metric's level and the throughput on both sides of a marker."""
    run = run_named(name)
    return shift.before_after(run, annotations.marker_named(run, marker).position)


@router.get("/runs/{name}/output", response=Printed)
def get_output(request: HttpRequest, name: str, after: int = 0) -> dict[str, Any]:
    """The kept lines of the trainer's text log, after the one whose id is `after`."""
    run = run_named(name)
    state = Output.objects.filter(run=run).first() or Output(run=run)
    lines = output.lines_after(run, after)
    return {"lines": lines, "unfinished": output.unfinished_line(state), "error": state.error}


@router.get("/version", response=Version)
def get_version(request: HttpRequest, run: Query[list[str]]) -> dict[str, str]:
    """A token that changes when these runs' rows do. It is cheap to poll."""
    return {"version": comparing.version(run)}


@router.get("/compare", response=list[DifferingKey])
def compare(request: HttpRequest, run: Query[list[str]]) -> Any:
    """The config keys that differ between the runs."""
    return between.differing_keys(comparing.runs_named(run))


@router.get("/compare/export")
def export_compared(
    request: HttpRequest, run: Query[list[str]], metric: str
) -> StreamingHttpResponse:
    """One metric's points in all these runs, as CSV."""
    return download(comparing.metric_csv(comparing.runs_named(run), metric), "compare.csv")


@router.get("/hosts/{name}/files", response=browsing.Place)
@role_required(Role.OPERATOR)
def browse(request: HttpRequest, name: str, path: str = "") -> browsing.Place:
    """A folder's entries with the logs and configs under it, or a file's preview."""
    return browsing.look(registry.named(name), path, actor=user_of(request))
