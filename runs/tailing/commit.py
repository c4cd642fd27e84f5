"""Stores a log's rows and its cursor, together or not at all.

`commit_rows` handles every case. `Committer` adds a fast path for the common one, in which a few
live rows are appended, in one SQL statement with those of the host's other logs.
"""

from collections.abc import Generator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from runs.errors import Conflict
from runs.logs import readability
from runs.logs.cursor import Cursor
from runs.logs.formats.console.state import State
from runs.logs.keys import Keys
from runs.logs.names import Names
from runs.logs.reader import Advance, Reader, Rewind
from runs.secrets import mask_secrets
from runs.series import catalog, store
from runs.series.models import Head
from runs.series.storage import sql
from runs.tailing.appends import Append
from runs.tailing.models import BadLine, Log, Segment

KEPT_BAD_LINES = 100
_KEY_FIELDS = ("step_key", "epoch_key", "time_key", "time_scale")
_LAST_DATE = 253_402_300_799


class CursorConflict(Conflict):
    """Another worker has moved the cursor, or a user has changed how the log is read."""


class Committer:
    """Caches one log's head between appends. If it is out of date, the slow path is used."""

    def __init__(self) -> None:
        self._head: Head | None = None

    def commit(
        self, log: Log, advance: Advance, *, live: bool, **fields: Any
    ) -> Generator[Append, None, Log]:
        """Yield an `Append` if the advance only adds a few live rows. Return the stored log.

        `commit_rows` stores every other advance, and an append that its caller could not store.
        """
        head, self._head = self._head, None
        live = live and not advance.is_reread
        if live and (append := _plan_append(log, head, advance, fields)):
            yield append
            if append.is_stored:
                self._head = append.planned.head
                return with_fields(log, append.log_changes)
        return commit_rows(log, advance, live=live, **fields)


def _plan_append(
    log: Log, head: Head | None, advance: Advance, fields: dict[str, Any]
) -> Append | None:
    now = timezone.now()
    changes = _changed_fields(log, advance, now, fields)
    if not _only_appends(log, advance, changes):
        return None
    head = head or sql.head_of(log.pk, lock=False)
    planned = head and store.plan_append(head, log, advance.batch, arrived_at=now)
    changes["version"] = log.version + 1
    return Append(log, head, changes, planned) if head and planned else None


def reader_of(log: Log, names: Names) -> Reader:
    chosen = log.format if log.format_chosen else ""
    return Reader(log.path, names, chosen, log.line_pattern, rewinds=True)


def names_of(run_id: int) -> Names:
    return Names(catalog.stored_names(run_id))


def cursor_of(log: Log) -> Cursor:
    cursor = Cursor.from_json(log.cursor)
    # After a split, the rows that follow an early hole partly belong to another run.
    own = [hole for hole in cursor.holes if cursor.rows - hole.back_to.rows <= log.rows]
    return replace(cursor, holes=own)


def key_fields(keys: Keys) -> dict[str, Any]:
    return dict(zip(_KEY_FIELDS, (keys.step, keys.epoch, keys.time, keys.time_scale), strict=True))


def reading_fields(cursor: Cursor) -> dict[str, Any]:
    """What the pages show of a cursor."""
    # A printed budget is in the printed step's unit, and says nothing of a step that a user chose.
    has_budget = cursor.console and not cursor.keys.step_chosen
    console = State.from_json(cursor.console) if has_budget else None
    warning = readability.doubt_about(cursor)
    return {
        # It may quote a column's name, which comes from the log and could hold a secret.
        "warning": warning and mask_secrets(warning),
        "printed_budget": console and console.budget,
        "printed_seconds_left": console and console.seconds_left,
    }


def file_time(mtime: float) -> datetime:
    return datetime.fromtimestamp(min(max(mtime, 0), _LAST_DATE), UTC)


def change(log: Log, **fields: Any) -> Log:
    """The log with these fields stored, unless it has changed since it was read."""
    fields["version"] = log.version + 1
    assigned, values = sql.assignments(fields)
    statement = f"UPDATE tailing_log SET {assigned} WHERE id = %s AND version = %s RETURNING id"
    if not sql.fetch(statement, [*values, log.pk, log.version]):
        raise CursorConflict("Tailboard read more of this log in the meantime. Try again.")
    return with_fields(log, fields)


def with_fields(log: Log, fields: dict[str, Any]) -> Log:
    changed = sql.copied(log)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


@transaction.atomic
def commit_rows(log: Log, advance: Advance, *, live: bool, **fields: Any) -> Log:
    """Store what was read from `log`'s cursor, and return the log as it then stands."""
    now = timezone.now()
    changes = _changed_fields(log, advance, now, fields)
    after = change(log, **changes)
    before = with_fields(after, {"rows": log.rows})
    if advance.rewind:
        if after.rows < log.rows:
            store.truncate(before, after.rows)
        log.bad_lines.filter(row__gte=after.rows, line__gt=advance.cursor.lines).delete()
        return after
    if log.rows and _has_new_keys(changes):
        store.rebuild(before)
    store.append(before, advance.batch, arrived_at=now if live else None)
    if advance.new_segment or not (log.read_bytes or log.segments.exists()):
        Segment.objects.create(log=log, first_row=log.rows, cause=advance.new_segment)
    if advance.problems:
        _keep_problems(log, advance)
    return after


def _changed_fields(
    log: Log, advance: Advance, now: datetime, more: dict[str, Any]
) -> dict[str, Any]:
    """Only what differs is sent, since each field costs time in a live append."""
    fields = more | _fields(log, advance) | ({"last_row_at": now} if advance.batch.rows else {})
    return {name: value for name, value in fields.items() if value != getattr(log, name)}


def _only_appends(log: Log, advance: Advance, changes: dict[str, Any]) -> bool:
    """Whether `commit_rows` would do nothing but add rows to those that the log has."""
    needs_more = advance.new_segment or advance.problems or _has_new_keys(changes)
    return bool(log.rows and advance.batch.rows and not needs_more)


def _has_new_keys(changes: dict[str, Any]) -> bool:
    return not changes.keys().isdisjoint(_KEY_FIELDS)


def _fields(log: Log, advance: Advance) -> dict[str, Any]:
    cursor, rewind = advance.cursor, advance.rewind or Rewind(0, 0, 0)
    return {
        **key_fields(cursor.keys),
        **reading_fields(cursor),
        "cursor": cursor.to_json(),
        "format": cursor.layout.format or log.format,
        "rows": log.rows + advance.batch.rows - rewind.rows,
        "bad_rows": max(log.bad_rows + advance.bad_rows - rewind.bad_rows, 0),
        "bad_values": max(log.bad_values + advance.bad_values - rewind.bad_values, 0),
        "read_bytes": cursor.offset,
        "size_bytes": advance.rest.size,
        "modified_at": file_time(advance.rest.mtime),
        "error": "",
    }


def _keep_problems(log: Log, advance: Advance) -> None:
    BadLine.objects.bulk_create(
        BadLine(log=log, line=p.line, row=log.rows + p.row, reason=p.reason, values=p.values)
        for p in advance.problems[-KEPT_BAD_LINES:]
    )
    older = BadLine.objects.filter(log=log).values("pk")[KEPT_BAD_LINES:]
    BadLine.objects.filter(pk__in=older).delete()
