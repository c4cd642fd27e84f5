"""What each retention setting covers. Nothing that is still in use counts as expired."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection, transaction
from django.db.models import BigIntegerField, Q, QuerySet
from django.db.models.functions import Cast

from configsync import thinning
from configsync.actions import models as actions
from configsync.arming.models import Arming
from configsync.models import Drift
from configsync.pushes.models import Push, Reload
from configsync.pushes.states import LANDED, UNDER_WAY
from configsync.repos import cache
from dashboard.data_folder import DataFolder
from runs import editing
from runs.accounts.models import Token
from runs.alerts import delivery
from runs.alerts.models import Incident
from runs.alerts.models import Kind as IncidentKind
from runs.audit.models import AuditEvent
from runs.hosts.models import Gap
from runs.models import Activity, Run

KEEP_TAG = "keep"

_BATCH_ROWS = 1000

Finder = Callable[[datetime], QuerySet[Any]]


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    label: str
    meaning: str
    # Each takes the moment before which data has expired, and returns a number of items.
    count: Callable[[datetime], int]
    delete: Callable[[datetime], int]
    min_days: int = 1


def _runs(before: datetime) -> QuerySet[Run]:
    finished = Q(activity=Activity.FINISHED, finished_at__lt=before)
    last_alive = Q(pulse__alive_at__lt=before) | Q(pulse__alive_at=None, created_at__lt=before)
    archived = Q(last_alive, archived=True) & ~Q(activity=Activity.FINISHED)
    kept = Q(tags__contains=[KEEP_TAG]) | Q(pushes__state__in=UNDER_WAY)
    kept |= Q(actions__state__in=actions.UNDER_WAY)
    return Run.objects.filter(finished | archived).exclude(kept)


def _delete_runs(before: datetime) -> int:
    deleted = 0
    for run_id in list(_runs(before).values_list("pk", flat=True)):
        with transaction.atomic():
            # Someone may have reopened or tagged it meanwhile.
            locked = _runs(before).select_for_update(of=["self"], no_key=True)
            if run := locked.filter(pk=run_id).first():
                editing.erase(run, actor=None)
                deleted += 1
    return deleted


def _pushes(before: datetime) -> QuerySet[Push]:
    alerting = Incident.objects.filter(kind=IncidentKind.PUSH, resolved_at=None)
    in_use = (
        Q(state__in=UNDER_WAY)
        | Q(reload__in=[Reload.DUE, Reload.RUNNING])
        | Q(state__in=LANDED, closed=False, run__in=Run.objects.unfrozen())
        | Q(pk__in=alerting.values_list(Cast("key", BigIntegerField())))
        | Q(snapshot__in=Drift.objects.filter(closed=None).values("opened"))
        | Q(rollbacks__state__in=UNDER_WAY)
        | Q(actions__state__in=actions.UNDER_WAY)
    )
    # A gate's progress and a run's phases are worked out from these, so they go with the run.
    steering = Q(gate__gt="") | Q(trial__isnull=False)
    steering |= Q(rolls_back__in=Push.objects.filter(steering))
    return Push.objects.filter(requested_at__lt=before).exclude(in_use | steering)


def _actions(before: datetime) -> QuerySet[actions.Action]:
    old = actions.Action.objects.filter(requested_at__lt=before)
    return old.exclude(Q(state__in=actions.UNDER_WAY) | Q(arming__in=Arming.objects.open()))


def _armings(before: datetime) -> QuerySet[Arming]:
    ended = Arming.objects.filter(ended_at__lt=before, pushes=None)
    return ended.exclude(actions__state__in=actions.UNDER_WAY)


def _incidents(before: datetime) -> QuerySet[Incident]:
    return Incident.objects.filter(resolved_at__lt=before, notice=None)


def _rows(*finders: Finder, about_runs: bool = False) -> dict[str, Any]:
    """`Kind.count` and `Kind.delete`, for rows that can simply be deleted."""

    def delete(before: datetime) -> int:
        deleted = 0
        for find in finders:
            if about_runs:
                # Audit events and messages are masked by way of the row that they are about.
                for run in Run.objects.filter(pk__in=find(before).values("run")):
                    editing.keep_masked(run)
            while ids := list(find(before).values_list("pk", flat=True)[:_BATCH_ROWS]):
                with transaction.atomic(), connection.cursor() as cursor:
                    # The trigger that guards the audit log asks for this.
                    cursor.execute("SET LOCAL tailboard.retention = 'on'")
                    find(before).filter(pk__in=ids).delete()
                deleted += len(ids)
        return deleted

    return {"count": lambda before: sum(find(before).count() for find in finders), "delete": delete}


def _server_logs(before: datetime) -> list[Path]:
    """The logs that have lines, and that were last started afresh before then, or never."""

    def is_due(log: Path) -> bool:
        old = log.with_suffix(".old")
        if not old.exists():
            return log.stat().st_size > 0
        has_lines = log.stat().st_size + old.stat().st_size > 0
        return has_lines and old.stat().st_mtime < before.timestamp()

    return list(filter(is_due, DataFolder(settings.DATA_DIR).logs.glob("*.log")))


def _rotate_server_logs(before: datetime) -> int:
    logs = _server_logs(before)
    for log in logs:
        # Its server has it open for appending, so it is emptied and not renamed.
        shutil.copyfile(log, log.with_suffix(".old"))
        log.write_bytes(b"")
    return len(logs)


KINDS = [
    Kind(
        "runs",
        "Finished runs",
        "A finished or archived run, with its rows and all else that belongs to it. "
        f"A run with the tag “{KEEP_TAG}” stays.",
        lambda before: _runs(before).count(),
        _delete_runs,
    ),
    Kind(
        "snapshots",
        "Snapshots",
        f"Beyond a config's latest {thinning.KEPT}, each one whose changes the next one overwrote.",
        thinning.count,
        thinning.thin,
    ),
    Kind(
        "pushes",
        "Pushes, stops and restarts",
        "Those that are over, except pushes of gates and trials. A deleted push cannot be undone.",
        **_rows(_pushes, _actions, _armings, about_runs=True),
    ),
    Kind("incidents", "Incidents", "Those that have ended.", **_rows(_incidents, about_runs=True)),
    Kind(
        "gaps",
        "Gaps in polling",
        "The record of each time that a host was not polled.",
        **_rows(lambda before: Gap.objects.filter(end__lt=before)),
    ),
    Kind(
        "unsent_messages",
        "Unsent messages",
        "Alerts and other messages that could still not be sent.",
        **_rows(lambda before: delivery.unsent().filter(created_at__lt=before)),
    ),
    Kind(
        "audit",
        "Audit events",
        "They are also the timelines of pushes. The database keeps each for at least 90 days.",
        **_rows(lambda before: AuditEvent.objects.filter(at__lt=before)),
        min_days=90,
    ),
    Kind(
        "sessions",
        "Expired sessions and tokens",
        "They no longer work, and only take up space.",
        **_rows(
            lambda before: Session.objects.filter(expire_date__lt=before),
            lambda before: Token.objects.filter(expires_at__lt=before),
        ),
    ),
    Kind(
        "git_cache",
        "Copies of git repos",
        "A copy that has not been fetched for this long. The others are compacted.",
        lambda before: len(cache.unused_since(before)),
        cache.prune,
    ),
    Kind(
        "server_logs",
        "Logs of Postgres and Redis",
        "This often, each log is started afresh, and only its previous contents are kept.",
        lambda before: len(_server_logs(before)),
        _rotate_server_logs,
    ),
]
