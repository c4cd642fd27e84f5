"""Reads a log again from its file, in another format or with another line pattern."""

from dataclasses import replace

from django.db import transaction

from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, TailboardError
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.follower import refresh
from runs.hosts.restrictions import restricted
from runs.logs import limits, readability
from runs.logs.cursor import Cursor
from runs.logs.keys import Keys
from runs.logs.reader import Reader
from runs.logs.window import Window
from runs.remote.files import FileMissing
from runs.series import store
from runs.tailing import commit, manage_logs
from runs.tailing.models import Log

_TRIAL_BYTES = 4 * limits.MIB


def reread(log: Log, *, log_format: str = "", line_pattern: str = "", actor: User) -> Log:
    """Drop the stored rows and read the file from its start, provided that it still has them."""
    run = log.run
    grants.require_manager(actor, run)
    reader = Reader(log.path, format=log_format, line_pattern=line_pattern)
    if log.rows and not log.closed:
        _check_that_nothing_is_lost(log, reader)
    with transaction.atomic():
        locked = manage_logs.lock_open(log)
        # Rows may have been appended since the check, but they must be the same file's.
        _require_one_file(locked)
        store.clear(locked)
        locked.segments.all().delete()
        locked.bad_lines.all().delete()
        keys = Keys().with_step(locked.step_key if locked.step_chosen else None)
        record("log.reread", actor=actor, run=run.name, subject=log.path, detail=log_format)
        refresh(run.host_id, run.pk)
        return commit.change(
            locked,
            **commit.key_fields(keys),
            **commit.reading_fields(Cursor()),
            **dict.fromkeys(["rows", "bad_rows", "bad_values", "read_bytes"], 0),
            format=log_format,
            format_chosen=bool(log_format),
            line_pattern=line_pattern,
            cursor=Cursor(keys=keys).to_json(),
            merge_state={},
            caught_up=False,
            backfill_path="",
            backfill_until=None,
            error="",
        )


def can_reread(log: Log) -> bool:
    """Whether the file still holds the stored rows, as far as is known without asking the host."""
    if log.closed or len(log.files) > 1 or any(file.format for file in log.files):
        # A folder's layout has settled the format of such files.
        return False
    return not log.rows or commit.cursor_of(log).rows == log.rows


def should_offer_reread(log: Log) -> bool:
    """Whether release 0.1.0 began the log, and reading it again may give better rows."""
    cursor = commit.cursor_of(log)
    return readability.reread_may_help(cursor, log.line_pattern) and can_reread(log)


def _require_one_file(log: Log) -> None:
    if log.files and not log.closed and not can_reread(log):
        raise Conflict(
            f"{log.path} cannot be read again by itself, because it is read as part of the run's "
            "folder. The stored rows are kept. To read it another way, watch the file as a log."
        )
    if not can_reread(log):
        raise Conflict(
            f"{log.path} cannot be read again: the file was replaced or the run was split, so the "
            "file no longer holds exactly the rows that are stored. The stored rows are kept."
        )


def _check_that_nothing_is_lost(log: Log, reader: Reader) -> None:
    _require_one_file(log)
    cursor = commit.cursor_of(log)
    gone = Conflict(
        f"{log.path} cannot be read again: the lines that were read from it are gone, because the "
        "file was deleted or overwritten. The stored rows are kept."
    )
    with connect(log.run.host) as connection:
        files = restricted(connection, log.run)
        try:
            if not cursor.matches(Window.read(files, log.path, cursor.offset, 0)):
                raise gone
            first = Window.read(files, log.path, 0, _TRIAL_BYTES)
        except FileMissing:
            raise gone from None
    advances = replace(reader, ended=True).read_on(Cursor(), [first])
    if not any(advance.batch.columns for advance in advances) and first.at_end:
        raise TailboardError(
            f"With this format and line pattern, {log.path} holds no numbers, so nothing was "
            "changed. Try another format or line pattern."
        )
