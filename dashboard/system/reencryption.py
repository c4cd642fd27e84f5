"""Encrypts everything in the database again under a new secret key, wholly or not at all."""

import time
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import connection, models, transaction
from psycopg import sql

from dashboard.models import Installation
from dashboard.system import schema
from runs import crypto
from runs.audit.events import record
from runs.errors import TailboardError

# One value can be a config of several MiB.
_BATCH_ROWS = 200
# A connection that was just closed stays listed for a moment.
_CLOSING_SECONDS = 3
_OTHER_CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
        AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


def encrypted_fields() -> list[models.BinaryField]:
    return [
        field
        for model in apps.get_models()
        for field in model._meta.local_concrete_fields
        if isinstance(field, models.BinaryField) and field.name.startswith("sealed")
    ]


def reencrypt(secret: str, *, save_secret: Callable[[str], None]) -> int:
    """Return how many values were encrypted again. `save_secret` runs before anything changes."""
    with transaction.atomic(), connection.cursor() as cursor:
        # Every process reads this table as it starts, so none can start with the old key now.
        cursor.execute(f"LOCK TABLE {Installation._meta.db_table}")
        schema.require_current()
        _require_no_other_connection()
        save_secret(secret)
        count = sum(_reencrypt_field(field, secret) for field in encrypted_fields())
        # They are signed with the old key.
        Session.objects.all().delete()
        Installation.objects.update(fingerprint=crypto.fingerprint(secret))
        is_same_ssh_key = crypto.derive("ssh", secret) == crypto.derive("ssh")
        detail = "The SSH key was kept." if is_same_ssh_key else "The SSH key was replaced."
        record("key.rotated", actor=None, subject="secret key", detail=detail)
    return count


def _require_no_other_connection() -> None:
    """A process that still had the old key would store values that nobody can read."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    with connection.cursor() as cursor:
        while True:
            cursor.execute("SELECT pg_stat_clear_snapshot()")
            cursor.execute(_OTHER_CONNECTIONS)
            if not (others := cursor.fetchone()[0]):
                return
            if time.monotonic() > deadline:
                raise TailboardError(
                    f"The database has other connections ({others}), so the key was not rotated: "
                    "stop every Tailboard service, on every machine, and any PgBouncer."
                )
            time.sleep(0.1)


def _reencrypt_field(field: models.BinaryField, secret: str) -> int:
    meta = field.model._meta
    names = map(str, (meta.db_table, field.column, meta.pk.column))
    update = sql.SQL("UPDATE {} SET {} = %s WHERE {} = %s").format(*map(sql.Identifier, names))
    # The base manager also finds the rows that a model's own manager leaves out.
    filled = field.model._base_manager.filter(**{f"{field.name}__gt": b""})
    rows = filled.order_by("pk").values_list("pk", field.name)
    count, batch = 0, list(rows[:_BATCH_ROWS])
    while batch:
        values = [(_reencrypted(value, secret, field, pk), pk) for pk, value in batch]
        with connection.connection.cursor() as cursor:
            cursor.executemany(update, values)
        count += len(batch)
        batch = list(rows.filter(pk__gt=batch[-1][0])[:_BATCH_ROWS])
    return count


def _reencrypted(value: bytes, secret: str, field: models.BinaryField, pk: object) -> bytes:
    try:
        return crypto.encrypt(crypto.decrypt(value), secret)
    except (InvalidTag, ValueError):
        raise TailboardError(
            f"The column {field.column} of row {pk} in {field.model._meta.db_table} is damaged or "
            "was written with another key, so the key was not rotated: set that value again in "
            "Tailboard, or delete the run or host that it belongs to."
        ) from None
