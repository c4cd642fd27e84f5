"""Whether the database belongs with this version and this secret, and bringing it up to date."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from dashboard import environment
from dashboard.data_folder import FORMAT_VERSION, check_format
from dashboard.environment import OLDEST_POSTGRES_MAJOR
from dashboard.models import Installation
from runs import crypto
from runs.errors import TailboardError
from tailboard.local_instance import read_text

# Not the key of release 0.1.0, whose lock may still sit on one of PgBouncer's connections.
_UPGRADE_LOCK = int.from_bytes(b"upgrades")
_LOCK_RETRY_SECONDS = 0.5


@contextmanager
def connected() -> Iterator[None]:
    """Name the cause where the database cannot be used, and leave no connection open."""
    try:
        # The pool would hide the cause behind a timeout.
        with psycopg.connect(**connection.get_connection_params()) as probe:
            major = probe.info.server_version // 10_000
            encoding = probe.info.parameter_status("server_encoding")
        if major < OLDEST_POSTGRES_MAJOR or encoding != "UTF8":
            raise TailboardError(
                f"The database is Postgres {major} in {encoding}, and Tailboard needs "
                f"Postgres {OLDEST_POSTGRES_MAJOR} or later in UTF8."
            )
        yield
    except (psycopg.Error, DatabaseError) as error:
        cause = str(error).partition("\n")[0]
        raise TailboardError(f"Cannot use Postgres: {cause}") from error
    finally:
        disconnect()


def disconnect() -> None:
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


def use_one_connection() -> None:
    """From now on, this process has no pool."""
    disconnect()
    connection.settings_dict["OPTIONS"].pop("pool", None)


def is_empty() -> bool:
    return not connection.introspection.table_names()


def upgrade() -> None:
    with _upgrade_lock():
        if check():
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        stamp = {"fingerprint": crypto.fingerprint(), "format_version": FORMAT_VERSION}
        Installation.objects.update_or_create(pk=1, defaults=stamp)


def require_current() -> None:
    if check():
        raise TailboardError(
            "The database is not migrated to this version: "
            "restart `tailboard up`, or run `tailboard service migrate`."
        )


def check() -> int:
    """Refuse a database of a newer version or another key. Return how many migrations it lacks."""
    tables = connection.introspection.table_names()
    if Installation._meta.db_table in tables and (stamp := Installation.objects.first()):
        check_format(str(stamp.format_version), "The database")
        if stamp.fingerprint != crypto.fingerprint():
            raise _wrong_key(stamp)
    executor = MigrationExecutor(connection)
    if unknown := sorted(executor.loader.applied_migrations - executor.loader.graph.nodes.keys()):
        raise TailboardError(
            f"The database has the migration {'.'.join(unknown[0])}, from a newer Tailboard or "
            "another program: upgrade Tailboard, or give it a database of its own."
        )
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _wrong_key(stamp: Installation) -> TailboardError:
    saved = environment.read().folder.new_secret
    if stamp.fingerprint == crypto.fingerprint(read_text(saved)):
        return TailboardError(
            f"The secret key was rotated: set TAILBOARD_SECRET_KEY to the new key in {saved}."
        )
    return TailboardError(
        "The secret key is not the one that this database was written with: "
        "set TAILBOARD_SECRET_KEY to that key, or to the one that `tailboard rotate-key` printed."
    )


@contextmanager
def _upgrade_lock() -> Iterator[None]:
    """Two machines that start together must not both migrate.

    The lock belongs to a transaction, because PgBouncer keeps a session's lock after its client
    has gone. A machine that waits holds no transaction, and so none of PgBouncer's connections.
    """
    with psycopg.connect(**connection.get_connection_params()) as holder:
        try_lock = "SELECT WHERE pg_try_advisory_xact_lock(%s)"
        while not holder.execute(try_lock, [_UPGRADE_LOCK]).rowcount:
            holder.rollback()
            time.sleep(_LOCK_RETRY_SECONDS)
        # This transaction is idle for as long as the migrations take.
        holder.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield
