"""The usual live row, stored with its cursor in one statement.

At hundreds of rows a second, the round trips of a transaction cost a follower more than all else.
"""

from typing import Any

from django.utils import timezone

from runs.logs.reader import Advance
from runs.series import sql, store
from runs.series.models import Head
from runs.tailing import progress
from runs.tailing.models import Log

# It writes all three tables or none. Like every writer, it locks the log before its head.
_APPEND = """
    WITH held AS (
        SELECT log_id AS held_id FROM tailing_log log JOIN series_head head ON log_id = log.id
        WHERE log.id = %s AND version = %s
            AND head.rows = %s AND revision = %s AND wanted_metric = %s
        FOR NO KEY UPDATE
    ), log AS (
        UPDATE tailing_log SET {log} FROM held WHERE id = held_id
    ), head AS (
        UPDATE series_head SET {head} FROM held WHERE log_id = held_id
    )
    INSERT INTO series_hotrows (log_id, last_row, points) SELECT held_id, %s, %s FROM held
    RETURNING log_id
"""


class Committer:
    """Remembers one log's head from row to row. One that is out of date only costs time."""

    def __init__(self) -> None:
        self._head: Head | None = None

    def commit(self, log: Log, advance: Advance, *, live: bool, **fields: Any) -> Log:
        """As `progress.commit`, which takes every advance that is not a few more plain rows."""
        head, self._head = self._head, None
        appended = self._append(log, head, advance, fields) if live else None
        return appended or progress.commit(log, advance, live=live, **fields)

    def _append(
        self, log: Log, head: Head | None, advance: Advance, fields: dict[str, Any]
    ) -> Log | None:
        """None, with nothing stored, where one statement will not do."""
        now = timezone.now()
        changes = progress.changes_of(log, advance, now, fields)
        if not progress.only_appends(log, advance, changes):
            return None
        head = head or sql.head_of(log.pk, lock=False)
        planned = head and store.plan_append(head, log, advance.batch, arrived_at=now)
        changes["version"] = log.version + 1
        if not (head and planned and _store(log, changes, head, planned)):
            return None
        self._head = planned.head
        return progress.with_fields(log, changes)


def _store(log: Log, changes: dict[str, Any], head: Head, planned: store.PlannedAppend) -> bool:
    """False if the log or its head is no longer as it was read."""
    of_log, log_values = sql.assignments(changes)
    of_head, head_values = sql.assignments(planned.changes)
    as_read = [log.pk, log.version, log.rows, head.revision, head.wanted_metric]
    values = [*as_read, *log_values, *head_values, planned.head.rows - 1, planned.points]
    return bool(sql.fetch(_APPEND.format(log=of_log, head=of_head), values))
