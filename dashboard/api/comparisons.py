"""Comparing several runs: their configs, and one metric of each."""

from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from configsync.code import diffs
from configsync.reporting import run_differences
from dashboard.queries import comparisons
from dashboard.responses import download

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


@router.get("/version", response=Version)
def get_version(request: HttpRequest, run: Query[list[str]]) -> dict[str, str]:
    """A value that changes whenever these runs' rows do. Poll it to know when to reload."""
    return {"version": comparisons.version(run)}


@router.get("/compare", response=list[DifferingKey])
def compare(request: HttpRequest, run: Query[list[str]]) -> Any:
    """The config keys that differ. `/compare/configs` also says which runs could be compared."""
    return run_differences.differing_keys(comparisons.runs_named(run))


@router.get("/compare/configs", response=ComparedConfigs)
def compare_configs(request: HttpRequest, run: Query[list[str]]) -> Any:
    """The config keys that differ, and why a run's config is unknown or out of date."""
    return run_differences.compare(comparisons.runs_named(run))


@router.get("/compare/code", response=list[diffs.CodeDifference])
def compare_code(request: HttpRequest, run: Query[list[str]]) -> Any:
    """How the code that each run started with differs from the first run's."""
    return diffs.compare(comparisons.runs_named(run))


@router.get("/compare/export")
def export_compared(
    request: HttpRequest, run: Query[list[str]], metric: str
) -> StreamingHttpResponse:
    """One metric's points in each of these runs, as CSV."""
    return download(comparisons.metric_csv(comparisons.runs_named(run), metric), "compare.csv")
