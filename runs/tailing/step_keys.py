"""Changes a log's step key, by placing its stored rows on the new axis.

A long log is left to a worker. The request is stored, and is deleted in the transaction that
changes the log, so a worker that is killed leaves both as they were.
"""

from dataclasses import replace

from celery import current_app
from django.db import transaction

from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import TailboardError
from runs.hosts import grants
from runs.hosts.follower import refresh
from runs.locks import try_advisory_lock
from runs.logs import limits
from runs.series import store
from runs.series.models import Head
from runs.tailing import commit, manage_logs
from runs.tailing.models import Log, StepKeyChange
from runs.text import nearest

# About a third of a second's work.
_ROWS_IN_A_REQUEST = 50_000


def columns(log: Log) -> list[str]:
    return Head.objects.filter(pk=log.pk).values_list("names", flat=True).first() or []


@transaction.atomic
def set_step_key(log: Log, step_key: str | None, *, actor: User, wait: bool = True) -> Log:
    """An empty `step_key` means the row number, and `None` means that it is detected.

    Without `wait`, a long log keeps its present step key until a worker has changed it.
    """
    grants.require_manager(actor, log.run)
    if step_key and step_key not in (known := columns(log)):
        similar = nearest(step_key[: limits.NAME_CHARACTERS], known)
        hint = f"; the nearest is {similar!r}" if similar else ""
        raise TailboardError(f"{log.path} has no column {step_key[:200]!r}{hint}.")
    log.step_key_changes.create(step_key=step_key, actor=actor)
    if wait or log.rows <= _ROWS_IN_A_REQUEST:
        return _apply_latest(manage_logs.lock(log))
    transaction.on_commit(lambda: _queue(log.pk), robust=True)
    return log


def queue_waiting() -> None:
    """For the changes whose message was lost, or whose worker died."""
    for log_id in StepKeyChange.objects.order_by().values_list("log", flat=True).distinct():
        _queue(log_id)


@transaction.atomic
def apply_waiting(log_id: int) -> None:
    """Returns at once if another worker is at it."""
    if try_advisory_lock(f"step key of log {log_id}"):
        for log in Log.objects.select_for_update(no_key=True).filter(pk=log_id):
            _apply_latest(log)


def _queue(log_id: int) -> None:
    current_app.send_task("runs.tasks.change_step_key", [log_id], retry=False, expires=5)


def _apply_latest(log: Log) -> Log:
    """The caller holds the log's lock."""
    if not (waiting := list(log.step_key_changes.all())):
        return log
    run, latest, cursor = log.run, waiting[-1], commit.cursor_of(log)
    keys = cursor.keys.with_step(latest.step_key)
    changed = commit.change(
        log,
        **commit.key_fields(keys),
        **commit.reading_fields(replace(cursor, keys=keys)),
        step_chosen=keys.step_chosen,
        cursor=replace(cursor, keys=keys).to_json(),
        backfill_until=None,
    )
    if log.rows and keys.step != log.step_key:
        store.rebuild(changed)
    log.step_key_changes.filter(pk__in=[each.pk for each in waiting]).delete()
    detail = f"{log.step_key or 'the row number'} → {keys.step or 'the row number'}"
    record(
        "log.step_key_changed", actor=latest.actor, run=run.name, subject=log.path, detail=detail
    )
    refresh(run.host_id, run.pk)
    return changed
