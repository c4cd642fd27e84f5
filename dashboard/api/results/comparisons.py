"""Comparing several runs: their configs, and one metric of each."""

from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from configsync.code import diffs
from configsync.reporting import run_differences
from dashboard.api.results.selection import Selected
from dashboard.api.results.series import Chart, Metrics, Series, View
from dashboard.queries import comparisons
from dashboard.responses import download, json_response
from runs.series import charts

router = Router(tags=["runs"])


class Version(Schema):
    version: str


class DifferingKey(Schema):
    key: str
    values: list[str | None] = Field(
        description="The key's value in each run, in the order of the runs"
    )
    known: list[bool] = Field(
        [], description="For each run: false if its value is unknown, and not merely unset"
    )


class ComparedConfigs(Schema):
    runs: list[run_differences.ComparedRun]
    keys_compared: int
    differing: list[DifferingKey]
    ignored_keys: list[str] = Field(description="Keys that differ, but that the rules ignore")


class ChartsQuery(Selected, View):
    metric: str
    weight: float = Field(0, description="Above 0, each run's smoothed line is added")


class RunChart(Chart):
    run: str
    smoothed: Series | None


@router.get("/version", response=Version)
def get_version(request: HttpRequest, asked: Query[Selected]) -> dict[str, str]:
    """A value that changes whenever these runs' rows do. Poll it to know when to reload."""
    selection = asked.selection()
    runs = selection.picked() if selection.is_picked else comparisons.runs_of(selection)
    return {"version": comparisons.version(runs)}


@router.get("/compare", response=list[DifferingKey])
def compare(request: HttpRequest, asked: Query[Selected]) -> Any:
    """The config keys that differ. `/compare/configs` also says which runs could be compared."""
    return run_differences.differing_keys(comparisons.runs_of(asked.selection()))


@router.get("/compare/configs", response=ComparedConfigs)
def compare_configs(request: HttpRequest, asked: Query[Selected]) -> Any:
    """The config keys that differ, and why a run's config is unknown or out of date."""
    return run_differences.compare(comparisons.runs_of(asked.selection()))


@router.get("/compare/code", response=list[diffs.CodeDifference])
def compare_code(request: HttpRequest, asked: Query[Selected]) -> Any:
    """How the code that each run started with differs from the first run's."""
    return diffs.compare(comparisons.runs_of(asked.selection()))


@router.get("/compare/metrics", response=Metrics)
def compare_metrics(request: HttpRequest, asked: Query[Selected]) -> Any:
    """The metrics of any of the runs, each with its figures in the first run that has it."""
    found = comparisons.metrics(comparisons.runs_of(asked.selection()))
    return json_response({"items": found, "count": len(found)})


@router.get("/compare/charts", response=list[RunChart])
def compare_charts(request: HttpRequest, asked: Query[ChartsQuery]) -> Any:
    """One metric's chart in each of the runs."""
    view, metrics, weight = asked.dict(include={*View.model_fields}), [asked.metric], asked.weight
    smoothing = {"weight": weight, "approximate": True, **view}
    drawn = [
        charts.charts(run, metrics, **view)[0]
        | {
            "run": run.name,
            "smoothed": charts.smoothed(run, metrics, **smoothing)[0] if weight else None,
        }
        for run in comparisons.runs_of(asked.selection())
    ]
    return json_response(drawn)


@router.get("/compare/export")
def export_compared(
    request: HttpRequest, asked: Query[Selected], metric: str
) -> StreamingHttpResponse:
    """One metric's points in each of these runs, as CSV."""
    return download(
        comparisons.metric_csv(comparisons.runs_of(asked.selection()), metric), "compare.csv"
    )
