"""Finds the runs whose evidence must be reviewed again, because something new is known of them."""

from functools import cache
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db import connection
from django.db.models import (
    BigIntegerField,
    CharField,
    Count,
    Exists,
    F,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
)
from django.db.models.functions import Coalesce, Now

from configsync.evidence.models import Start
from configsync.models import ConfigFile, Snapshot
from configsync.pushes.models import Push
from configsync.pushes.states import PushState
from runs.models import Activity, OutputLine, Run
from runs.tailing.models import Log, Segment
from runs.trainers.models import Trainer

_RULES = ("sealed_repo_rules", "sealed_browser_rules", "use_repo_rules", "kept_secrets")


def due_run_ids() -> list[int]:
    """The ids of the runs that are due, starting with the one that was reviewed longest ago."""
    with connection.cursor() as cursor:
        cursor.execute(*_due_query(is_requested=False))
        return [run_id for (run_id,) in cursor]


def due_among(run_ids: list[int]) -> list[int]:
    """Also those runs whose new rows are reviewed only when somebody asks."""
    query, parameters = _due_query(is_requested=True)
    statement = f"SELECT id FROM ({query}) due (id) WHERE id = ANY(%s)"
    with connection.cursor() as cursor:
        cursor.execute(statement, [*parameters, run_ids])
        return [run_id for (run_id,) in cursor]


@cache
def _due_query(*, is_requested: bool) -> tuple[str, tuple[Any, ...]]:
    """Cached, since building the query costs far more than running it, and it runs all day."""
    new_rows = Q(review__rows__isnull=False) & ~Q(review__rows=F("rows"))
    new_basis = Q(review__isnull=False) & ~Q(review__basis=F("basis"))
    is_new = Q(review=None)
    if not is_requested:
        new_rows &= Q(review__on_request=False)
        # A group that is being added has the worker to itself.
        is_new &= Q(group=None) | Q(group__waiting=0)
    changed = reviewable_runs().filter(is_new | new_basis | new_rows)
    in_turn = changed.order_by(F("review__reviewed_at").asc(nulls_first=True))
    return in_turn.values("pk").query.sql_with_params()


def reviewable_runs() -> QuerySet[Run]:
    """Runs with a config or rules, whose logs are fully read, so that the review is current.

    Each has its `rows`, and a `basis` that changes with all else that a review goes by.
    """
    return _reviewable_runs().all()


@cache
def _reviewable_runs() -> QuerySet[Run]:
    logs = Log.objects.filter(run=OuterRef("pk"))
    snapshots = Snapshot.objects.filter(config__run=OuterRef("pk"))
    behind = logs.filter(closed=False, caught_up=False, error="", read_bytes__lt=F("size_bytes"))
    # Rows trained on a push's values may be read before the push has its snapshot.
    writing = Push.objects.filter(run=OuterRef("pk"), state=PushState.WRITING, busy_until__gt=Now())
    landed = Push.objects.filter(run=OuterRef("pk"), written_at__isnull=False)
    parts = [
        _count(landed),
        _newest(snapshots),
        _newest(OutputLine.objects.filter(run=OuterRef("pk"))),
        _newest(Start.objects.filter(run=OuterRef("pk"))),
        _each(Trainer.objects.filter(run=OuterRef("pk")), "pk", "ended_at", "superseded_at"),
        _newest(Segment.objects.filter(log__run=OuterRef("pk"))),
        # A new metric may be named like a key.
        _each(logs, "pk", "format", "step_key", "closed", "head__names__len"),
        _each(ConfigFile.objects.filter(run=OuterRef("pk")), "pk", "path"),
        *(F(f"watch__{name}") for name in _RULES),
        *map(F, ("name", "output_path", "archived")),
        Q(activity=Activity.FINISHED),
    ]
    rows = Subquery(logs.values("run").annotate(total=Sum("rows")).values("total"))
    return (
        Run.objects.filter(watch__isnull=False)
        .exclude(Exists(behind))
        .exclude(Exists(writing))
        .exclude(Exists(snapshots.filter(placed=False)))
        .annotate(basis=digest(*parts), rows=Coalesce(rows, 0, output_field=BigIntegerField()))
    )


def digest(*parts: Any) -> Func:
    return Func(*parts, template="md5(ROW(%(expressions)s)::text)", output_field=CharField())


def _each(rows: QuerySet[Any], *fields: str) -> ArraySubquery:
    return ArraySubquery(rows.order_by("pk").values(digest=digest(*fields)))


def _count(rows: QuerySet[Any]) -> Subquery:
    return Subquery(rows.order_by().values("run").annotate(total=Count("pk")).values("total"))


def _newest(rows: QuerySet[Any]) -> Subquery:
    return Subquery(rows.order_by("-id").values("id")[:1])
