"""A run's cost with that of its drifted steps, and the time that a chart of vitals covers."""

import math
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Min
from django.db.models.functions import Coalesce
from django.utils import timezone

from configsync.models import Drift
from runs.errors import TailboardError
from runs.models import Run
from runs.series.charts.query import ChartRange
from runs.vitals import costs
from runs.vitals.costs import Cost
from runs.vitals.models import RETENTION, Price

_MAX_WIDTH = 10_000


@dataclass(frozen=True, slots=True)
class RunCost:
    cost: Cost
    # Some drift may have lasted for longer than Tailboard saw.
    drifted_at_least: bool


def cost_of(run: Run) -> RunCost | None:
    if not Price.objects.filter(host=run.host_id).exists():
        return None
    drifts = Drift.objects.filter(config__run=run, config__retired_at=None)
    # A change that was made while the host was not read is known only to lie between two times.
    drifts = drifts.annotate(end=Coalesce("closed__earliest_at", "closed__taken_at"))
    fields = ("opened__taken_at", "end", "at_least", "opened__earliest_at", "closed__earliest_at")
    spans, is_vague = [], False
    for start, end, *doubts in drifts.order_by().values_list(*fields).distinct():
        spans.append((start.timestamp(), end.timestamp() if end else math.inf))
        is_vague |= any(doubts)
    cost = costs.of_run(run, spans)
    return RunCost(cost, is_vague or cost.at_least) if cost else None


def chart_range(
    run: Run | None, *, hours: float | None, start: float | None, end: float | None, width: int
) -> ChartRange:
    """`start` and `end` win over `hours`, which count back from the run's end or from now."""
    if not 1 <= width <= _MAX_WIDTH:
        raise TailboardError(f"The width must be from 1 to {_MAX_WIDTH:,}, not {width}.")
    if hours is not None and not hours > 0:
        raise TailboardError(f"The number of hours must be above 0, not {hours}.")
    now = timezone.now()
    first, last = now - RETENTION, now
    if run:
        started_at = run.trainers.aggregate(first=Min("started_at"))["first"] or run.created_at
        first = max(first, min(started_at, run.created_at))
        last = (run.frozen and run.finished_at) or now
    if start is None:
        start = max(first.timestamp(), last.timestamp() - (hours or math.inf) * 3600)
    if end is None:
        # A reading's time is rounded to the second.
        end = (last + timedelta(seconds=1)).timestamp()
    return ChartRange(width, start, end)
