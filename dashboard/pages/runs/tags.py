"""Template tags for the pages of runs."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any
from urllib.parse import unquote, urlencode

from django import template
from django.http import QueryDict
from django.urls import resolve, reverse
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from configsync.code import diffs
from configsync.evidence import queries as evidence
from configsync.models import Watch
from configsync.reporting.flag_details import overridden_keys
from dashboard.pages.tags import duration, state
from dashboard.queries.run_status import RunStatus, status_of
from dashboard.queries.vitals import cost_of
from runs.hosts import grants
from runs.hosts.models import Host
from runs.models import Run
from runs.text import number

register = template.Library()
register.simple_tag(cost_of)

_WIDTH, _HEIGHT, _MARGIN = 110, 26, 2


@register.simple_tag
def sparkline(values: Sequence[float]) -> str:
    # Halved, so that the distance between any two floats is finite.
    halves = [value / 2 for value in values if math.isfinite(value)]
    if not halves:
        return ""
    halves *= 2 if len(halves) == 1 else 1
    low, high = min(halves), max(halves)
    heights = [(high - half) / (high - low) if high > low else 0.5 for half in halves]
    across, down = (_WIDTH - 2 * _MARGIN) / (len(halves) - 1), _HEIGHT - 2 * _MARGIN
    points = " ".join(
        f"{_MARGIN + index * across:.1f},{_MARGIN + height * down:.1f}"
        for index, height in enumerate(heights)
    )
    opening = '<svg class="sparkline" viewBox="0 0 {} {}" aria-hidden="true">'
    return format_html(opening + '<polyline points="{}"/></svg>', _WIDTH, _HEIGHT, points)


@register.simple_tag
def labelled_state(subject: str, name: str) -> str:
    """A badge with no column heading above it, where "Unknown" has to name its subject."""
    return state(name, f"{subject} unknown" if name == "unknown" else "")


@register.simple_tag
def drift_state(status: RunStatus) -> str:
    """The drift status, unless it would look calm while the trainer may use other values."""
    looks_calm = status.is_overridden or status.drift in ("in_sync", "unwatched")
    if not (status.config_is_in_doubt and looks_calm):
        if status.is_overridden:
            return state("overridden")
        if status.lacks_repo:
            return state(status.drift, "No repo to compare with")
        return labelled_state("Drift", status.drift)
    if status.uses_other_config:
        return state("contradicted", "Trainer uses another config")
    if status.unused_keys:
        return state("awaiting_restart", "Change not in use")
    return state("partial", "Change not confirmed")


@register.filter
def pace(steps_per_second: float, unit: str = "step") -> str:
    if steps_per_second >= 1:
        return f"{number(float(f'{steps_per_second:.3g}'))} {unit}s/s"
    seconds = 1 / steps_per_second
    return f"{seconds:.1f} s/{unit}" if seconds < 60 else f"{duration(seconds)}/{unit}"


@register.inclusion_tag("runs/header.html", takes_context=True)
def run_header(context: template.Context, run: Run) -> dict[str, Any]:
    return {
        "run": run,
        "status": status_of(run),
        "user": context["user"],
        "tab": context.get("tab"),
    }


@register.inclusion_tag("code/summary.html")
def launch_summary(run: Run) -> dict[str, Any]:
    """What "in sync" does not cover: the code, the flags, and commits that are not seen."""
    return {
        "run": run,
        "code": diffs.code_of(run),
        "flagged": overridden_keys(run),
        "unread": evidence.maybe_unread(run),
        "uses_host_clone": Watch.objects.filter(run=run, repo__host__isnull=False).exists(),
    }


@register.simple_tag(takes_context=True)
def run_tabs(context: template.Context, run: Run) -> list[tuple[str, str]]:
    names = ["journal", "drift", "code", "pushes", "gates", "incidents", "history", "rules"]
    names += ["checkpoints", "output", "vitals", "logs"]
    if grants.may_manage(context["user"], run):
        names.append("settings")
    others = [(name, reverse(f"run_{name}", args=[run.name])) for name in names]
    return [("charts", run.get_absolute_url()), *others]


@register.simple_tag(takes_context=True)
def panel(context: template.Context, url_name: str, owner: Run | Host, **query: str) -> str:
    """Embed another view's HTML in the page, which then polls that view to keep it current."""
    view, args, kwargs = resolve(unquote(reverse(url_name, args=[owner.name])))
    request = copy(context["request"])
    request.method, request.GET = "GET", QueryDict(urlencode(query))
    html = view(request, *args, **kwargs).content.decode()
    url = reverse(url_name, args=[owner.name], query=query)
    return format_html('<div class="stack" data-live="{}">{}</div>', url, mark_safe(html))
