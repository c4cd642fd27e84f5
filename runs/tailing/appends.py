"""Appends a few live rows to each of many logs, with one SQL statement for a host's whole poll."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from django import db

from runs.series.models import Head
from runs.series.storage import sql
from runs.series.store import PlannedAppend
from runs.tailing.models import Log

# For each log it writes all three tables or none. It waits for no lock, so it cannot deadlock
# with a transaction that holds several of the logs.
_STATEMENT = """
    WITH held AS (
        SELECT new.* FROM ROWS FROM (
            jsonb_to_recordset(%s::jsonb) AS (
                id bigint, version bigint, rows bigint, revision bigint, wanted_metric text,
                last_row bigint, log jsonb, head jsonb
            ),
            unnest(%s::bytea[])
        ) AS new (id, version, rows, revision, wanted_metric, last_row, log, head, points)
        JOIN tailing_log log ON log.id = new.id AND log.version = new.version
        JOIN series_head head ON head.log_id = new.id AND head.rows = new.rows
            AND head.revision = new.revision AND head.wanted_metric = new.wanted_metric
        WHERE log.id = ANY(%s::bigint[]) AND head.log_id = ANY(%s::bigint[])
        FOR NO KEY UPDATE OF log, head SKIP LOCKED
    ), log AS (
        UPDATE tailing_log old SET ({log}) = (SELECT {log} FROM jsonb_populate_record(old, log))
        FROM held WHERE old.id = held.id
    ), head AS (
        UPDATE series_head old SET ({head}) = (SELECT {head} FROM jsonb_populate_record(old, head))
        FROM held WHERE old.log_id = held.id
    )
    INSERT INTO series_hotrows (log_id, last_row, points) SELECT id, last_row, points FROM held
    RETURNING log_id
"""
_JSON_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


@dataclass(slots=True)
class Append:
    # These two are as they were read. If either has changed since, the append is not stored.
    log: Log
    head: Head
    log_changes: dict[str, Any]
    planned: PlannedAppend
    is_stored: bool = False

    @staticmethod
    def store_together(appends: Sequence["Append"]) -> None:
        statement = _STATEMENT.format(
            log=_columns(each.log_changes for each in appends),
            head=_columns(each.planned.changes for each in appends),
        )
        records = orjson.dumps([each._record() for each in appends], _as_bytea, _JSON_OPTIONS)
        points, ids = [each.planned.points for each in appends], [each.log.pk for each in appends]
        try:
            stored = {pk for (pk,) in sql.fetch(statement, [records.decode(), points, ids, ids])}
        except db.Error:
            if not db.connection.is_usable():
                raise
            # Each log is then stored by itself, and so the error reaches only the run that has it.
            return
        for each in appends:
            each.is_stored = each.log.pk in stored

    def _record(self) -> dict[str, Any]:
        return {
            "id": self.log.pk,
            "version": self.log.version,
            "rows": self.log.rows,
            "revision": self.head.revision,
            "wanted_metric": self.head.wanted_metric,
            "last_row": self.planned.head.rows - 1,
            "log": self.log_changes,
            "head": self.planned.changes,
        }


def _columns(changes: Iterable[dict[str, Any]]) -> str:
    return ", ".join(f'"{name}"' for name in sorted(set().union(*changes)))


def _as_bytea(value: bytes) -> str:
    return f"\\x{value.hex()}"
