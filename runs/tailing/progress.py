"""A log's rows and its cursor, which are stored together or not at all."""

from copy import copy
from datetime import UTC, datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from runs.errors import Conflict
from runs.logs.cursor import Cursor
from runs.logs.keys import Keys
from runs.logs.names import Names
from runs.logs.reader import Advance, Reader
from runs.series import catalog, sql, store
from runs.tailing.models import BadLine, Log, Segment

KEPT_BAD_LINES = 100
_KEY_FIELDS = ("step_key", "epoch_key", "time_key", "time_scale")
_LAST_DATE = 253_402_300_799


class Overtaken(Conflict):
    """Someone else has read on, or changed how the log is read."""


def reader_of(log: Log, names: Names) -> Reader:
    return Reader(log.path, names, log.format if log.format_chosen else "", log.line_pattern)


def names_of(run_id: int) -> Names:
    return Names(catalog.stored_names(run_id))


def cursor_of(log: Log) -> Cursor:
    return Cursor.from_json(log.cursor)


def key_fields(keys: Keys) -> dict[str, Any]:
    return dict(zip(_KEY_FIELDS, (keys.step, keys.epoch, keys.time, keys.time_scale), strict=True))


def file_time(mtime: float) -> datetime:
    return datetime.fromtimestamp(min(max(mtime, 0), _LAST_DATE), UTC)


def change(log: Log, **fields: Any) -> Log:
    """The log with these fields stored, unless it has changed since it was read."""
    fields["version"] = log.version + 1
    assigned, values = sql.assignments(fields)
    statement = f"UPDATE tailing_log SET {assigned} WHERE id = %s AND version = %s RETURNING id"
    if not sql.fetch(statement, [*values, log.pk, log.version]):
        raise Overtaken("The log was read on in the meantime. Try again.")
    return with_fields(log, fields)


def with_fields(log: Log, fields: dict[str, Any]) -> Log:
    changed = copy(log)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


@transaction.atomic
def commit(log: Log, advance: Advance, *, live: bool, **fields: Any) -> Log:
    """Store what was read from `log`'s cursor, and return the log as it then stands."""
    now = timezone.now()
    changes = changes_of(log, advance, now, fields)
    after = change(log, **changes)
    before = with_fields(after, {"rows": log.rows})
    if log.rows and _has_new_keys(changes):
        store.rebuild(before)
    store.append(before, advance.batch, arrived_at=now if live else None)
    if advance.new_segment or not log.read_bytes:
        Segment.objects.create(log=log, first_row=log.rows, cause=advance.new_segment)
    if advance.problems:
        _keep_problems(log, advance)
    return after


def changes_of(log: Log, advance: Advance, now: datetime, more: dict[str, Any]) -> dict[str, Any]:
    """Only what differs is sent, since each field costs time in a live append."""
    fields = more | _fields(log, advance) | ({"last_row_at": now} if advance.batch.rows else {})
    return {name: value for name, value in fields.items() if value != getattr(log, name)}


def only_appends(log: Log, advance: Advance, changes: dict[str, Any]) -> bool:
    """Whether `commit` would do nothing but add rows to those that the log has."""
    has_news = advance.new_segment or advance.problems or _has_new_keys(changes)
    return bool(log.rows and advance.batch.rows and not has_news)


def _has_new_keys(changes: dict[str, Any]) -> bool:
    return not changes.keys().isdisjoint(_KEY_FIELDS)


def _fields(log: Log, advance: Advance) -> dict[str, Any]:
    cursor = advance.cursor
    return key_fields(cursor.keys) | {
        "cursor": cursor.to_json(),
        "format": cursor.layout.format or log.format,
        "rows": log.rows + advance.batch.rows,
        "bad_rows": log.bad_rows + advance.bad_rows,
        "bad_values": log.bad_values + advance.bad_values,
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
