"""The Compare page: several runs' charts overlaid, and the config keys that differ."""

from dataclasses import asdict, dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from configsync.code import diffs
from configsync.reporting import run_differences
from dashboard.queries import comparisons
from runs.models import Run
from runs.text import shortened_beside

_VALUE_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class Cell:
    known: bool
    value: str | None
    short: str


def _cell(row: run_differences.DifferingKey, index: int) -> Cell:
    value = row.values[index]
    return Cell(
        row.known[index], value, shortened_beside(value or "", row.values, _VALUE_CHARACTERS)
    )


def compare(request: HttpRequest) -> HttpResponse:
    runs = comparisons.runs_named(request.GET.getlist("run"))
    names = [run.name for run in runs]
    strokes = comparisons.strokes(runs)
    comparison = run_differences.compare(runs)
    code = diffs.compare(runs) if len(runs) > 1 else []
    context = {
        "code": code,
        "first_code": next((each for each in code if each.commit), None),
        "names": names,
        "comparison": comparison,
        "compared_count": sum(run.compared for run in comparison.runs),
        "rows": [
            (
                stroke,
                comparison.runs[index],
                [_cell(row, index) for row in comparison.differing],
                names[:index] + names[index + 1 :],
            )
            for index, stroke in enumerate(strokes)
        ],
        "others": Run.objects.exclude(name__in=names)
        .order_by("-id")
        .values_list("name", flat=True)[:500],
        "setup": {"runs": list(map(asdict, strokes)), "version": comparisons.version(names)},
    }
    return render(request, "runs/compare.html", context)
