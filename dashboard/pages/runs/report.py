"""A run as one HTML file that needs no server."""

import re
from pathlib import Path

import orjson
from django.contrib.staticfiles import finders
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.utils.safestring import SafeString, mark_safe

from configsync.reporting import drift_status
from dashboard.access import get_run
from dashboard.pages.runs import plotly
from dashboard.queries.annotations import annotations
from dashboard.queries.run_status import status_of
from runs.alerts import incident_actions
from runs.series import catalog, charts

_MAX_CHARTS = 200
_STYLES = [
    "site/tokens.css",
    "site/layout.css",
    "site/components.css",
    "runs/runs.css",
    "charts/charts.css",
]
# Each module comes after those that it imports, because they are joined into one script.
_MODULES = ["text", "scales", "phases", "marks", "figure", "report"]


def _static(name: str) -> str:
    return Path(str(finders.find(name))).read_text(encoding="utf-8")


def _inline(script: str) -> SafeString:
    return mark_safe(script.replace("</script", r"<\/script"))


def download(request: HttpRequest, name: str) -> HttpResponse:
    run = get_run(name)
    notes = annotations(run, "step")
    metrics = catalog.metrics(run)
    first = {*run.pinned_metrics, *notes["named"]}
    metrics.sort(key=lambda m: (m.name not in first, m.constant or m.bookkeeping))
    drawn = charts.charts(run, [metric.name for metric in metrics[:_MAX_CHARTS]], width=500)
    modules = "".join(_static(f"charts/{module}.js") for module in _MODULES)
    incidents = incident_actions.listed().filter(
        Q(run=run) | Q(run=None, host=run.host), resolved_at=None
    )
    context = {
        "run": run,
        "status": status_of(run),
        "drift": drift_status.drift_json(run),
        "incidents": incidents.order_by("since"),
        "markers": notes["markers"],
        "metrics": metrics[:_MAX_CHARTS],
        "metric_count": len(metrics),
        "data": orjson.loads(
            orjson.dumps({"charts": drawn, "notes": notes}, option=orjson.OPT_SERIALIZE_NUMPY)
        ),
        "styles": mark_safe("".join(map(_static, _STYLES))),
        "plotly": _inline(plotly.source().decode()),
        "script": _inline(re.sub(r"^import .*\n", "", modules, flags=re.MULTILINE)),
    }
    response = render(request, "runs/report.html", context)
    response["Content-Disposition"] = content_disposition_header(True, f"{run.name}.html") or ""
    return response
