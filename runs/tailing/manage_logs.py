"""Adds a log to a run, and stops following one."""

from collections.abc import Collection

from django.db import transaction

from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, NotFound, TailboardError
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.follower import refresh
from runs.hosts.restrictions import restrict
from runs.logs import limits
from runs.logs.cursor import Cursor
from runs.logs.keys import Keys
from runs.logs.reader import Reader
from runs.models import Run
from runs.tailing import commit
from runs.tailing.models import Log

MAX_LOGS = 100
_MAX_PATH_CHARACTERS = 4096


@transaction.atomic
def add_log(
    run: Run, path: str, *, log_format: str = "", line_pattern: str = "", step_key: str = ""
) -> Log:
    """The caller has checked that its user may read `path`, which need not exist yet."""
    # The lock makes two requests for the same path take turns.
    Run.objects.select_for_update(no_key=True).get(pk=run.pk)
    paths = list(run.logs.filter(closed=False).values_list("path", flat=True))
    log = new_log(run, path, paths, log_format, line_pattern, step_key)
    refresh(run.host_id, run.pk)
    log.save()
    return log


def new_log(
    run: Run, path: str, paths: Collection[str], log_format: str, line_pattern: str, step_key: str
) -> Log:
    """A log that is checked and not saved yet. `paths` are those that the run follows so far."""
    _check_path(path)
    if not (step_key.isprintable() and len(step_key) <= limits.NAME_CHARACTERS):
        raise TailboardError(f"{step_key[:200]!r} is not the name of a column.")
    reader = Reader(path, format=log_format, line_pattern=line_pattern)
    if path in paths:
        raise Conflict(f"{run.name} already follows {path}.")
    if len(paths) >= MAX_LOGS:
        raise TailboardError(f"A run can have at most {MAX_LOGS} logs. Stop following one first.")
    return Log(
        run=run,
        path=path,
        format=reader.format,
        format_chosen=bool(reader.format),
        line_pattern=reader.line_pattern,
        step_key=step_key,
        step_chosen=bool(step_key),
        cursor=Cursor(keys=Keys().with_step(step_key or None)).to_json(),
    )


def attach_log(run: Run, path: str, *, actor: User, **options: str) -> Log:
    """Add a log at a user's request. `options` are those of `add_log`."""
    grants.require_manager(actor, run)
    _check_path(path)
    with connect(run.host) as files:
        resolved = files.resolve(path)
        granted = grants.check_on_host(actor, run.host, files, [resolved])
        known = run.logs.filter(closed=False).values_list("path", flat=True)
        if same := next((other for other in known if files.resolve(other) == resolved), None):
            raise Conflict(f"{run.name} already follows {same}.")
    with transaction.atomic():
        # An operator's log stays the file that was checked, wherever a link points later.
        log = add_log(run, path if actor.is_admin else resolved, **options)
        restrict(run, granted)
        record("log.added", actor=actor, run=run.name, subject=log.path)
    return log


@transaction.atomic
def stop_following(log: Log, *, actor: User) -> None:
    """The log's rows are kept. A log that has no rows is deleted."""
    grants.require_manager(actor, log.run)
    record("log.closed", actor=actor, run=log.run.name, subject=log.path)
    log = lock_open(log)
    if log.rows:
        close(log)
    else:
        log.delete()
    refresh(log.run.host_id, log.run_id)


def close(log: Log, **fields: object) -> Log:
    return commit.change(log, closed=True, caught_up=True, backfill_path="", error="", **fields)


def log_of(run: Run, log_id: int) -> Log:
    if (log := run.logs.filter(pk=log_id).first()) is None:
        raise NotFound(f"{run.name} has no log {log_id}.")
    return log


def lock(log: Log) -> Log:
    """Reload the log, and lock it until the transaction ends."""
    locked = Log.objects.select_for_update(no_key=True).filter(pk=log.pk).first()
    if locked is None:
        raise NotFound(f"The log {log.path} has been removed.")
    return locked


def lock_open(log: Log) -> Log:
    if (locked := lock(log)).closed:
        raise Conflict(f"{log.path} is no longer followed by this run.")
    return locked


def _check_path(path: str) -> None:
    if not (path.strip() and path.isprintable() and len(path) <= _MAX_PATH_CHARACTERS):
        raise TailboardError(f"{path[:200]!r} is not the path of a log.")
