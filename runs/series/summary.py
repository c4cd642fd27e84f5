"""What the overview shows of each run's rows, from one query however many runs there are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from runs.models import Run
from runs.series import glance, sql, store
from runs.series.models import Head
from runs.series.packing import unpack_pairs
from runs.series.rows import whole
from runs.tailing.models import Log

_FIELDS = ("rows", "x", "pace_marks", "budget_marks", "wanted_metric", "spark_metric", "spark")


@dataclass(frozen=True, slots=True)
class Summary:
    rows: int = 0
    step: float | None = None
    steps_per_second: float | None = None
    main_metric: str = ""
    # The run names a main metric that its logs lack, so `main_metric` is another.
    is_fallback: bool = False
    # None where the latest value is not finite.
    last_value: float | None = None
    # Means of equal stretches of the main line, oldest first.
    sparkline: list[float] = field(default_factory=list)
    step_budget: float | None = None


def summaries(runs: Iterable[Run]) -> dict[int, Summary]:
    by_id = {run.pk: run for run in runs}
    heads: dict[int, list[Head]] = {run_id: [] for run_id in by_id}
    for head in sql.heads_of(by_id, _FIELDS):
        run = by_id[head.log.run_id]
        if head.wanted_metric != run.main_metric:
            # Only the first look after the choice has changed reads any points.
            head = store.choose_main_metric(Log.objects.get(pk=head.pk), run.main_metric)
        heads[run.pk].append(head)
    return {run_id: _summary(by_id[run_id], of_run) for run_id, of_run in heads.items()}


def _summary(run: Run, heads: list[Head]) -> Summary:
    if not heads:
        return Summary()
    leading = min(heads, key=lambda head: not head.log.step_key)
    offered = [head.spark_metric for head in heads]
    metric = glance.main_metric(filter(None, offered), run.main_metric)
    spark = glance.Spark.unpacked(heads[offered.index(metric)].spark)
    return Summary(
        rows=sum(head.rows for head in heads),
        step=whole(leading.x),
        steps_per_second=glance.steps_per_second(unpack_pairs(leading.pace_marks)),
        main_metric=metric,
        is_fallback=bool(run.main_metric) and metric != run.main_metric,
        last_value=spark.last if math.isfinite(spark.last) else None,
        sparkline=spark.means(),
        step_budget=glance.step_budget(unpack_pairs(leading.budget_marks)),
    )
