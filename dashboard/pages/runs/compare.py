from dataclasses import asdict

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from configsync import between
from dashboard import comparing
from runs.models import Run


def compare(request: HttpRequest) -> HttpResponse:
    runs = comparing.runs_named(request.GET.getlist("run"))
    names = [run.name for run in runs]
    strokes = comparing.strokes(runs)
    differing = between.differing_keys(runs)
    context = {
        "names": names,
        "keys": [row.key for row in differing],
        "rows": [
            (stroke, [row.values[at] for row in differing], names[:at] + names[at + 1 :])
            for at, stroke in enumerate(strokes)
        ],
        "others": Run.objects.exclude(name__in=names)
        .order_by("-id")
        .values_list("name", flat=True)[:500],
        "setup": {"runs": list(map(asdict, strokes)), "version": comparing.version(names)},
    }
    return render(request, "runs/compare.html", context)
