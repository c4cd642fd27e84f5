"""Judge a run as it stands now, and keep its incidents and pushes in step with that."""

import logging
from dataclasses import asdict
from functools import cache
from typing import Any

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import (
    BigIntegerField,
    CharField,
    Count,
    Exists,
    F,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    Sum,
    Value,
)
from django.db.models.functions import Coalesce, Concat, Now
from django.utils import timezone

from configsync import rulebook
from configsync.evidence import alert_rules, concerns, findings, reports
from configsync.evidence.key_effects import Inquiry
from configsync.evidence.models import Review, Start
from configsync.evidence.reading import RowReader
from configsync.evidence.results import Effect
from configsync.evidence.versions import Versions
from configsync.models import Snapshot
from configsync.pushes import scrubbing, verdicts
from configsync.pushes.models import Push
from configsync.pushes.states import State
from runs.models import OutputLine, Run
from runs.series.rows import Position
from runs.tailing.models import Log

logger = logging.getLogger(__name__)


def due() -> list[int]:
    """The ids of runs of which something new is known, the longest unjudged first."""
    with connection.cursor() as cursor:
        cursor.execute(*_due_query())
        return [run_id for (run_id,) in cursor]


def _is_due(run_id: int) -> bool:
    query, parameters = _due_query()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM ({query}) due (id) WHERE id = %s", [*parameters, run_id])
        return cursor.fetchone() is not None


@cache
def _due_query() -> tuple[str, tuple[Any, ...]]:
    """Building it costs far more than running it, and an idle instance runs it all day."""
    new_rows = Q(review__rows__isnull=False) & ~Q(review__rows=F("rows"))
    changed = _judgeable().filter(Q(review=None) | ~Q(review__basis=F("basis")) | new_rows)
    in_turn = changed.order_by(F("review__reviewed_at").asc(nulls_first=True))
    return in_turn.values("pk").query.sql_with_params()


def review_run(run_id: int) -> None:
    """Does nothing unless the run is due."""
    if not _is_due(run_id):
        return
    Review.objects.get_or_create(run_id=run_id)
    with transaction.atomic():
        review = Review.objects.select_for_update().filter(run_id=run_id).first()
        # Read under the lock and before all else, so that what changes meanwhile is due again.
        run: Any = _judgeable().select_related("watch").filter(pk=run_id).first()
        if run is None or review is None:
            return
        if run.basis == review.basis and review.rows in (None, run.rows):
            return
        review.basis, review.rows, review.reviewed_at = run.basis, run.rows, timezone.now()
        _judge(run, review)
        review.save()


def try_review(run_id: int) -> None:
    """A run that cannot be judged goes to the back of the queue, and stops nothing else."""
    try:
        review_run(run_id)
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("Cannot judge the evidence of run %s", run_id)
        Review.objects.filter(run_id=run_id).update(reviewed_at=timezone.now())


def _judge(run: Run, review: Review) -> None:
    rules = rulebook.stated_rules(run.watch)
    versions, reader = Versions(run, rules), RowReader(run)
    said = reports.gather(run, review, rules, versions)
    reloaded = sorted(key for key, report in said.items() if report.reloaded)
    rules = rules.with_hot(reloaded)

    cases = [findings.examine(check, versions, reader) for check in rules.evidence]
    effects = Inquiry(
        rules,
        versions,
        reader,
        cases,
        said,
        start=Start.objects.filter(run=run).order_by("at").last(),
        previous={key: Effect(**fields) for key, fields in review.effects.items()},
        trainer_reports=bool(run.output_path and (said or rules.reload_line)),
    ).effects()
    reviewed = Position.from_json(review.position) if review.position else None
    streaks = [
        alert_rules.examine(each, versions.config, reader, reviewed) for each in rules.alerts
    ]

    scrubbing.mask_new_secrets(run, versions.secret_keys)
    found = [case.finding for case in cases]
    unmet = verdicts.follow(run, effects, versions.newest_id)
    concerns.settle(run, review, unmet, found, effects, streaks)
    awaited = not all(effect.decided for effect in effects.values())
    if not (rules.evidence or rules.alerts or said or awaited):
        review.rows = None
    review.position = reader.position.to_json() if rules.alerts else None
    review.findings = [asdict(finding) for finding in found]
    review.streaks = [asdict(streak) for streak in streaks]
    review.effects = {key: asdict(effect) for key, effect in effects.items()}


def _judgeable() -> QuerySet[Run]:
    """Runs with a config or rules, whose logs are caught up: only what holds now is judged."""
    logs = Log.objects.filter(run=OuterRef("pk"))
    snapshots = Snapshot.objects.filter(config__run=OuterRef("pk"))
    behind = logs.filter(closed=False, caught_up=False, error="", read_bytes__lt=F("size_bytes"))
    # Rows trained on a push's values may be read before the push has its snapshot.
    writing = Push.objects.filter(run=OuterRef("pk"), state=State.WRITING, busy_until__gt=Now())
    landed = Push.objects.filter(run=OuterRef("pk"), written_at__isnull=False)
    parts = [
        Subquery(landed.order_by().values("run").annotate(total=Count("pk")).values("total")),
        _newest(snapshots),
        _newest(OutputLine.objects.filter(run=OuterRef("pk"))),
        _newest(Start.objects.filter(run=OuterRef("pk"))),
        # A change of the rules raises the host's revision.
        F("host__revision"),
        F("activity"),
        F("archived"),
    ]
    joined = Concat(
        *(piece for part in parts for piece in (part, Value("/"))), output_field=CharField()
    )
    rows = Subquery(logs.values("run").annotate(total=Sum("rows")).values("total"))
    return (
        Run.objects.filter(watch__isnull=False)
        .exclude(Exists(behind))
        .exclude(Exists(writing))
        .exclude(Exists(snapshots.filter(placed=False)))
        .annotate(basis=joined, rows=Coalesce(rows, 0, output_field=BigIntegerField()))
    )


def _newest(rows: QuerySet[Any]) -> Subquery:
    return Subquery(rows.order_by("-id").values("id")[:1])
