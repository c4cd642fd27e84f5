"""The Compare page: several runs' configs and results, plots of the two, and overlaid charts."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from configsync.code import diffs
from configsync.reporting import run_differences
from dashboard.pages.results.grid import Grid
from dashboard.queries import comparisons
from dashboard.queries.selection import Selection, write_ids
from dashboard.queries.table import sets
from dashboard.queries.table.columns import CONFIG
from dashboard.queries.table.sets import RunSet
from runs.models import Run

_MOST_CODES_COMPARED = 21
_NAMES_OFFERED = 500
_DEFAULT_AXES = 8


def _grid(request: HttpRequest, selection: Selection) -> Grid:
    return Grid(comparisons.select(selection), selection, request.GET, with_best=True)


def _label(grid: Grid, runs: RunSet) -> str:
    return runs.label if grid.by else runs.rows[0].run.name


def _without(selection: Selection, grid: Grid, runs: RunSet) -> dict[str, Any]:
    """The options that select all the runs but these."""
    gone = {row.run.pk for row in runs.rows}
    kept = [row.run for row in grid.table.unfiltered if row.run.pk not in gone]
    if selection.ids or not selection.names:
        return {"run": None, "ids": write_ids(run.pk for run in kept)}
    return {"run": [run.name for run in kept], "ids": None}


def _table(selection: Selection, grid: Grid) -> dict[str, Any]:
    first_ids = [min(row.run.pk for row in runs.rows) for runs in grid.sets]
    if grid.by:
        # Sets take the palette's colours in turn, and keep them however the table is sorted.
        turns = {pk: turn for turn, pk in enumerate(sorted(first_ids), 1)}
        first_ids = [turns[pk] for pk in first_ids]
    strokes = comparisons.strokes(first_ids)
    configs = [row.config for row in grid.table.rows]
    differing, ignored = grid.table.differences_in_view
    is_short = selection.is_picked and len(strokes) <= comparisons.STYLE_COUNT
    return {
        "grid": grid,
        "lines": [
            (line, stroke, _without(selection, grid, line.runs) if is_short else None)
            for line, stroke in zip(grid.lines(grid.sets), strokes, strict=True)
        ],
        "strokes": [
            {"name": _label(grid, runs), "run": runs.rows[0].run.name, **asdict(stroke)}
            for runs, stroke in zip(grid.sets, strokes, strict=True)
            if stroke
        ],
        "grey_count": strokes.count(None),
        "has_notes": any(config.notes for config in configs) and not grid.by,
        "count": len(configs),
        "read_count": sum(config.is_read for config in configs),
        "key_count": run_differences.count_compared(configs),
        "differing_count": len(differing),
        "ignored_keys": ignored,
    }


def _setup(selection: Selection, grid: Grid) -> dict[str, Any]:
    """What the page's script needs. The runs stay the same until the page is loaded again."""
    table, runs = grid.table, grid.table.runs
    is_by_name = selection.names and not selection.ids
    names = [run.name for run in runs]
    labels = sets.label_keys(table)
    varied = [key for key in table.differences_in_view[0] if key not in labels]
    axes = [each.subject for each in grid.columns if each.kind == CONFIG and each.subject in varied]
    axes = sorted(axes or varied[:_DEFAULT_AXES], key=sets.is_seed)
    return {
        "runs": [{"name": name} for name in names],
        "selection": {"run": names} if is_by_name else {"ids": write_ids(run.pk for run in runs)},
        "version": comparisons.version(runs),
        # They are named, since fewer keys may differ among the runs that a filter has left.
        "by": grid.keys or grid.by,
        "keys": list(dict.fromkeys([*axes, *table.differing_keys, *table.names.keys])),
        "axes": axes,
        "result": next((column.name for column in grid.columns if column.is_metric), None),
    }


def compare(request: HttpRequest) -> HttpResponse:
    selection = Selection.of_query(request.GET)
    others = Run.objects.order_by("-id").values_list("name", flat=True)[:_NAMES_OFFERED]
    context: dict[str, Any] = {"selection": selection, "others": others}
    if selection.as_query():
        grid = _grid(request, selection)
        runs = grid.table.runs
        code = diffs.compare(runs) if 1 < len(runs) <= _MOST_CODES_COMPARED else []
        context |= _table(selection, grid) | {
            "code": code,
            "first_code": next((each for each in code if each.commit), None),
            "setup": _setup(selection, grid),
            "ids": write_ids(run.pk for run in runs),
            "table_url": reverse("compare_table", query=request.GET),
        }
    return render(request, "runs/compare.html", context)


def table(request: HttpRequest) -> HttpResponse:
    selection = Selection.of_query(request.GET)
    return render(request, "runs/compared.html", _table(selection, _grid(request, selection)))
