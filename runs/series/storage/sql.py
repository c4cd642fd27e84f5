"""Statements for the paths that every row and chart takes, where the ORM would cost the most."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

import psycopg
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from django.db.models.base import ModelState
from psycopg.types.json import Jsonb

from runs.series.models import Head

HEAD_FIELDS = [field.attname for field in Head._meta.concrete_fields]
_LOG_FIELDS = ("run_id", "path", "step_key", "time_key", "time_scale", "printed_budget")

_Row = TypeVar("_Row", bound=Model)


def copied(row: _Row) -> _Row:
    """As `copy.copy`, which takes ten times as long for a model."""
    new = object.__new__(type(row))
    new.__dict__ = row.__dict__ | {"_state": ModelState()}
    vars(new._state).update(vars(row._state), fields_cache=dict(row._state.fields_cache))
    return new


def binary_cursor() -> CursorWrapper:
    """Django's own cursors send bytes as hexadecimal text, at several times the cost."""
    connection.ensure_connection()
    cursor = psycopg.Cursor(connection.connection)
    cursor.format = psycopg.pq.Format.BINARY
    wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
    return wrap(cursor)  # type: ignore[arg-type]


def fetch(statement: str, values: Sequence[Any]) -> list[Any]:
    with binary_cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchall()


def execute(statement: str, values: Sequence[Any]) -> None:
    with binary_cursor() as cursor:
        cursor.execute(statement, values)


def heads_of(run_ids: Iterable[int], fields: Collection[str]) -> list[Head]:
    """Of the logs that have rows, oldest first, each with its log's path and keys."""
    own = [name for name in HEAD_FIELDS if name == "log_id" or name in fields]
    log_model: Any = Head.log.field.related_model
    of_log = [
        f.attname for f in log_model._meta.concrete_fields if f.attname in ("id", *_LOG_FIELDS)
    ]
    selected = [f"head.{name}" for name in own] + [f"log.{name}" for name in of_log]
    statement = f"""
        SELECT {", ".join(selected)} FROM series_head head JOIN tailing_log log ON log.id = log_id
        WHERE run_id = ANY(%s::bigint[]) AND head.rows > 0 ORDER BY log_id"""
    heads = []
    for found in fetch(statement, [list(run_ids)]):
        heads.append(Head.from_db(connection.alias, own, found[: len(own)]))
        heads[-1].log = log_model.from_db(connection.alias, of_log, found[len(own) :])
    return heads


def head_of(log_id: int, *, lock: bool) -> Head | None:
    """All but the figures, which are large, and are loaded if they are used."""
    own = [name for name in HEAD_FIELDS if name != "figures"]
    statement = f"SELECT {', '.join(own)} FROM series_head WHERE log_id = %s"
    found = fetch(f"{statement} FOR UPDATE" if lock else statement, [log_id])
    return Head.from_db(connection.alias, own, found[0]) if found else None


def update_head(log_id: int, changes: dict[str, Any]) -> None:
    if changes:
        assigned, values = assignments(changes)
        execute(f"UPDATE series_head SET {assigned} WHERE log_id = %s", [*values, log_id])


def assignments(changes: dict[str, Any]) -> tuple[str, list[Any]]:
    """What follows `SET`, and its values."""
    values = [Jsonb(value) if isinstance(value, dict) else value for value in changes.values()]
    return ", ".join(f'"{name}" = %s' for name in changes), values
