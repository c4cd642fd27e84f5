"""The run table, and results over sets of runs."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.api.results.selection import Selected
from dashboard.api.results.series import Number, View
from dashboard.queries import comparisons
from dashboard.queries.table import export, rows, sets
from dashboard.queries.table.best import best_first
from dashboard.queries.table.columns import CONFIG, STATISTICS, Column
from dashboard.queries.table.rows import Row
from dashboard.queries.table.sets import RunSet
from dashboard.responses import download, json_response
from runs.series import charts
from runs.series.catalog import kind_of
from runs.series.charts.bands import Alignment, Band

router = Router(tags=["results"])


class TableView(Selected):
    column: list[str] = Field(
        [],
        description="Such as `config.lr`, `last.val_loss`, `min.val_loss` or `max.val_loss`; `*` "
        "matches any text. By default, the config keys that differ, the main metric, and "
        "the metrics in `filter` and `sort`",
    )
    sort: str = Field(
        "name",
        description="A column. A leading minus puts the highest first. If it is empty, the "
        "best by the first metric come first",
    )
    by: list[str] = Field(
        [], description="Config keys to group by. `*` means all that differ, but for the seed"
    )


class TableQuery(TableView):
    limit: int = Field(1000, ge=0, le=10_000)
    offset: int = Field(0, ge=0)


class TableRow(Schema):
    id: int
    name: str
    project: str
    group: str | None
    host: str
    tags: list[str]
    activity: str = Field(description="As pages show it, with `completed`, `crashed` and `ended`")
    drift_state: str
    overridden: bool = Field(description="It differs from the repo only by deliberate overrides")
    open_incidents: int
    step: int | float | None
    values: dict[str, Any] = Field(description="By column. A column with no value is left out")
    non_finite: dict[str, str] = Field(description="The columns that are `nan`, `inf` or `-inf`")
    changed: dict[str, str] = Field(description="For each key that changed in the run, how")
    notes: list[str] = Field(description="Why config values are unknown, or are not the file's")


class SetOfRuns(Schema):
    config: dict[str, Any]
    label: str
    runs: list[str]
    crashed: list[str]


class TableSet(SetOfRuns):
    values: dict[str, sets.SetResult] = Field(description="For each column of a metric")
    uneven_ends: dict[str, list[Number]] = Field(
        description="For each such column whose runs end at different steps, the lowest and the "
        "highest of those steps"
    )


class RunTable(Schema):
    columns: list[str]
    count: int
    items: list[TableRow]
    by: list[str] | None = Field(description="The keys that were grouped by")
    sets: list[TableSet] | None = Field(description="Of all the selected runs, on every page")


class AggregateQuery(Selected, View):
    metric: str
    by: list[str] = Field([], description="By default, all the keys that differ but for the seed")
    band: Band = Field(
        "stdev", description="The mean ± the sample deviation, or the lowest to the highest run"
    )
    weight: float = Field(0, description="Smooths each run first, as `/smoothed` does")


class AggregatedSet(SetOfRuns):
    last: sets.SetResult
    min: sets.SetResult
    max: sets.SetResult
    last_steps: list[Number] = Field(description="The steps of the values in `last`, in order")
    crash_steps: list[Number] = Field(description="Where the crashed runs last logged the metric")
    missing: list[str] = Field(description="The runs that lack the metric")
    x: list[Number]
    mean: list[float | None]
    low: list[float | None]
    high: list[float | None]
    count: list[int] = Field(description="At each x, the number of runs in the mean")
    non_finite: list[int] = Field(description="At each x, the number of runs that are NaN or ±∞")
    alignment: Alignment = Field(
        description="`exact`: every value was logged at its x. `interpolated`: some lie on the "
        "straight line between a run's own points. `averaged`: each run's points were first "
        "averaged over `width` equal intervals"
    )


class Aggregate(Schema):
    by: list[str]
    sets: list[AggregatedSet]


def _row(row: Row, columns: Sequence[tuple[str, Column]]) -> dict[str, Any]:
    run, config = row.run, row.config
    values = {name: value for name, each in columns if (value := row.value(each)) is not None}
    return {
        "id": run.pk,
        "name": run.name,
        "project": run.project.name,
        "group": run.group and run.group.name,
        "host": run.host.name,
        "tags": run.tags,
        "activity": row.status.shown_activity,
        "step": row.results.step,
        "drift_state": row.status.drift,
        "overridden": row.status.is_overridden,
        "open_incidents": row.status.open_incidents,
        "values": values,
        "non_finite": {
            name: kind_of(value)
            for name, value in values.items()
            if isinstance(value, float) and not math.isfinite(value)
        },
        "changed": {Column(CONFIG, key).name: how for key, how in config.changes.items()},
        "notes": config.notes,
    }


def _set(runs: RunSet) -> dict[str, Any]:
    return {
        "config": runs.config,
        "label": runs.label,
        "runs": [row.run.name for row in runs.rows],
        "crashed": [row.run.name for row in runs.crashed],
    }


def _table_set(runs: RunSet, columns: Sequence[Column]) -> dict[str, Any]:
    ends = {column: runs.last_steps(column.subject) for column in columns if column.is_metric}
    return _set(runs) | {
        "values": {column.name: asdict(runs.result(column)) for column in ends},
        "uneven_ends": {
            column.name: [steps[0], steps[-1]] for column, steps in ends.items() if len(steps) > 1
        },
    }


def _sorted(table: rows.Table, asked: TableView) -> tuple[list[Column], str]:
    columns = table.columns(asked.column, asked.sort or "name")
    table.sort(sort := asked.sort or best_first(columns) or "name")
    return columns, sort


@router.get("/table", response=RunTable)
def get_table(request: HttpRequest, asked: Query[TableQuery]) -> Any:
    """Runs with their config values in effect, and each metric's last, lowest and highest value."""
    table = rows.select(asked.selection())
    columns, sort = _sorted(table, asked)
    named = [(column.name, column) for column in columns]
    reply: dict[str, Any] = {
        "columns": [name for name, _ in named],
        "count": len(table.rows),
        "items": [_row(row, named) for row in table.rows[asked.offset :][: asked.limit]],
        "by": None,
        "sets": None,
    }
    if asked.by:
        keys = reply["by"] = sets.keys_for(table, asked.by)
        reply["sets"] = [_table_set(each, columns) for each in sets.in_sets(table, keys, sort)]
    return json_response(reply)


@router.get("/table/export")
def export_table(request: HttpRequest, asked: Query[TableView]) -> StreamingHttpResponse:
    """The whole table as CSV: a line for each run, or with `by` for each set of runs."""
    table = rows.select(asked.selection())
    columns, sort = _sorted(table, asked)
    if not asked.by:
        return download(iter([export.runs_csv(table.rows, columns)]), "runs.csv")
    keys = sets.keys_for(table, asked.by)
    found = sets.in_sets(table, keys, sort)
    return download(iter([export.sets_csv(found, keys, columns)]), "runs.csv")


@router.get("/aggregate", response=Aggregate)
def aggregate(request: HttpRequest, asked: Query[AggregateQuery]) -> Any:
    """One metric's mean and band, for each set of runs that agree on the keys in `by`."""
    table, metric = comparisons.select(asked.selection()), asked.metric
    table.names.require_metric(metric)
    keys = sets.keys_for(table, asked.by)
    options = asked.dict(include={*View.model_fields, "band", "weight"})
    found = [
        _set(each)
        | {kind: asdict(each.result(Column(kind, metric))) for kind in STATISTICS}
        | {
            "last_steps": each.last_steps(metric),
            "crash_steps": RunSet(keys, each.crashed).last_steps(metric),
            "missing": [row.run.name for row in each.rows if metric not in row.results.places],
        }
        | charts.aggregate([row.run for row in each.rows], metric, **options)
        for each in sets.in_sets(table, keys)
    ]
    return json_response({"by": keys, "sets": found})
