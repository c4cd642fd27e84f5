"""What the overview shows of each run's rows, from one query however many runs there are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from runs.logs.keys import unit_of
from runs.models import Run
from runs.series import store
from runs.series.models import Head
from runs.series.rows import whole
from runs.series.storage import sparklines, sql
from runs.series.storage.codec import unpack_pairs, unpack_records

_FIELDS = (
    *("rows", "x", "last_x", "restart_row", "pace_marks", "budget_marks"),
    *("wanted_metric", "spark_metric", "spark"),
)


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
    # Means of equal parts of the main line, oldest first.
    sparkline: list[float] = field(default_factory=list)
    # From the run's settings or its config, or else from its log.
    step_budget: float | None = None
    # What `step` counts: "step", "epoch" or "episode".
    step_unit: str = "step"
    # Unix time of the latest step: the row's own time, or else its arrival if it was read live.
    last_row_time: float | None = None


def summaries(runs: Iterable[Run]) -> dict[int, Summary]:
    by_id = {run.pk: run for run in runs}
    heads: dict[int, list[Head]] = {run_id: [] for run_id in by_id}
    for head in sql.heads_of(by_id, _FIELDS):
        run = by_id[head.log.run_id]
        if head.wanted_metric != run.main_metric:
            # Only the first call after the choice has changed reads any points.
            head = store.choose_main_metric(run.logs.get(pk=head.pk), run.main_metric)
        heads[run.pk].append(head)
    return {run_id: _summary(by_id[run_id], of_run) for run_id, of_run in heads.items()}


def _summary(run: Run, heads: list[Head]) -> Summary:
    if not heads:
        return Summary(step_budget=run.step_budget)
    leading = min(heads, key=lambda head: not head.log.step_key)
    offered = [head.spark_metric for head in heads]
    metric = sparklines.main_metric(filter(None, offered), run.main_metric)
    spark = sparklines.Spark.unpacked(heads[offered.index(metric)].spark)
    logged_budget = sparklines.step_budget(unpack_pairs(leading.budget_marks))
    times = [mark[0] for head in heads for mark in unpack_pairs(head.pace_marks)[-1:]]
    return Summary(
        rows=sum(head.rows for head in heads),
        step=whole(current_step(leading)),
        steps_per_second=sparklines.steps_per_second(unpack_pairs(leading.pace_marks)),
        main_metric=metric,
        is_fallback=bool(run.main_metric) and metric != run.main_metric,
        last_value=spark.last if math.isfinite(spark.last) else None,
        sparkline=spark.means(),
        step_budget=run.step_budget or logged_budget or leading.log.printed_budget,
        step_unit=unit_of(leading.log.step_key),
        last_row_time=max(times, default=None),
    )


def current_step(head: Head) -> float:
    """TensorBoard and MLflow put a result that has no step at step 0, which is no restart."""
    last_x = unpack_records(head.last_x, np.dtype("<f8"))
    # After a real restart, there may be a row at step 0 for each metric.
    has_restarted = head.restart_row is not None and head.rows - head.restart_row <= len(last_x)
    return head.x if head.x or has_restarted else float(last_x.max(initial=0))
