"""Copying the whole database into a backup file, and out of one."""

from pathlib import Path

from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from psycopg import Cursor, sql

from configsync.arming import service as arming
from dashboard.system import archive, schema
from dashboard.system.archive import Archive, Manifest
from runs.errors import TailboardError

_PIECE_BYTES = 2**20
# Restoring applies the same migrations, which records them.
_MIGRATIONS_TABLE = "django_migrations"

_COLUMNS = """
    SELECT relname::text, array_agg(attname::text ORDER BY attnum)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' AND relname <> %s
        AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY relname ORDER BY relname
"""
_LAST_IDS = """
    SELECT relname::text, pg_sequence_last_value(pg_get_serial_sequence(relname::text, 'id'))
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relname = ANY(%s) AND pg_table_is_visible(pg_class.oid) AND attname = 'id'
"""


def save(path: Path) -> None:
    """Write a consistent snapshot of the database, while Tailboard goes on working."""
    with transaction.atomic(), connection.connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if schema.is_empty():
            raise TailboardError("The database is empty, so there is nothing to back up.")
        schema.check()
        manifest = _describe(cursor)
        with archive.writing(path, manifest, settings.INSTANCE_SECRET) as backup:
            for table, columns in manifest.tables.items():
                with (
                    backup.write_table(table) as data,
                    cursor.copy(_copy(table, columns, "TO STDOUT")) as rows,
                ):
                    for piece in rows:
                        data.write(piece)


def load(backup: Archive) -> None:
    """Fill an empty database, wholly or not at all, then migrate it to this version."""
    with transaction.atomic(), connection.connection.cursor() as cursor:
        _migrate_to(backup.manifest.migrations)
        _require_same_tables(cursor, backup.manifest)
        # A migration may have added rows, which the backup holds too.
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")
        tables = sql.SQL(", ").join(map(sql.Identifier, backup.manifest.tables))
        cursor.execute(sql.SQL("TRUNCATE {}").format(tables))
        for table, columns in backup.manifest.tables.items():
            with (
                backup.read_table(table) as data,
                cursor.copy(_copy(table, columns, "FROM STDIN")) as rows,
            ):
                while piece := data.read(_PIECE_BYTES):
                    rows.write(piece)
        for table, last_id in backup.manifest.last_ids.items():
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_id])
        cursor.execute(sql.SQL("ANALYZE {}").format(tables))
    schema.upgrade()
    arming.end_all("Tailboard was restored from a backup, and it may have fired since that backup.")


def _describe(cursor: Cursor) -> Manifest:
    migrations = sorted(map(list, MigrationRecorder(connection).applied_migrations()))
    tables = _tables(cursor)
    last_ids = cursor.execute(_LAST_IDS, [list(tables)]).fetchall()
    return Manifest(migrations, tables, {table: last for table, last in last_ids if last})


def _tables(cursor: Cursor) -> dict[str, list[str]]:
    return dict(cursor.execute(_COLUMNS, [_MIGRATIONS_TABLE]).fetchall())


def _copy(table: str, columns: list[str], direction: str) -> sql.Composed:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    statement = sql.SQL("COPY {} ({}) {} (FORMAT binary)")
    return statement.format(sql.Identifier(table), names, sql.SQL(direction))


def _migrate_to(migrations: list[list[str]]) -> None:
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    wanted = [(app, name) for app, name in migrations]
    if unknown := [key for key in wanted if key not in graph.nodes]:
        raise TailboardError(
            f"The backup has the migration {'.'.join(unknown[0])}, from a newer Tailboard: "
            "upgrade Tailboard."
        )
    everything = executor.migration_plan(graph.leaf_nodes())
    plan = [step for step in everything if (step[0].app_label, step[0].name) in wanted]
    executor.migrate(wanted, plan)


def _require_same_tables(cursor: Cursor, manifest: Manifest) -> None:
    here = _tables(cursor)
    for table in sorted(here.keys() | manifest.tables.keys()):
        if sorted(here.get(table, [])) != sorted(manifest.tables.get(table, [])):
            raise TailboardError(
                f"The backup's table {table} is not what its migrations make: "
                "restore it with the version of Tailboard that wrote it."
            )
