"""What the overview shows of each run's rows, from one query however many runs there are."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from runs.models import Run
from runs.series import glance, store
from runs.series.models import Head
from runs.series.rows import whole
from runs.tailing.models import Log

_FIELDS = ("rows", "x", "pace_marks", "budget_marks", "wanted_metric", "spark")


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
    heads: dict[int, list[dict[str, Any]]] = {run_id: [] for run_id in by_id}
    found = Head.objects.filter(log__run__in=by_id, rows__gt=0).order_by("pk")
    for head in found.values("log", "log__run", "log__step_key", *_FIELDS):
        heads[head["log__run"]].append(head)
    return {run_id: _summary(by_id[run_id], of_run) for run_id, of_run in heads.items()}


def _summary(run: Run, heads: list[dict[str, Any]]) -> Summary:
    if not heads:
        return Summary()
    leading = min(heads, key=lambda head: not head["log__step_key"])
    sparks = {spark.metric: spark for spark in reversed([_spark(run, head) for head in heads])}
    metric = glance.main_metric(filter(None, reversed(sparks)), run.main_metric)
    spark = sparks[metric]
    return Summary(
        rows=sum(head["rows"] for head in heads),
        step=whole(leading["x"]),
        steps_per_second=glance.steps_per_second(leading["pace_marks"]),
        main_metric=metric,
        is_fallback=bool(run.main_metric) and metric != run.main_metric,
        last_value=spark.last,
        sparkline=[mean for _, mean, _ in spark.stretches],
        step_budget=glance.step_budget(leading["budget_marks"]),
    )


def _spark(run: Run, head: dict[str, Any]) -> glance.Spark:
    if head["wanted_metric"] == run.main_metric:
        return glance.Spark(**head["spark"])
    # Only the first look after the choice has changed reads any points.
    log = Log.objects.get(pk=head["log"])
    return glance.Spark(**store.choose_main_metric(log, run.main_metric).spark)
