"""Postgres and Redis for a data folder: the configured ones, else embedded ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dashboard import environment
from dashboard.local import locks, postgres, redis, warden
from dashboard.local.children import Children
from dashboard.local.folder import DataFolder, ensure_secret
from runs.errors import TailboardError

_WAIT_SECONDS = 120


def prepare_folder() -> None:
    """Make the data folder and the secrets that embedded mode keeps in it."""
    found = environment.read()
    found.check()
    folder = found.folder
    folder.create()
    if not found.embeds_postgres:
        return
    if not found.secret and folder.postgres.exists():
        raise TailboardError(
            f"The secret key {folder.secret} is missing, and the data cannot be read without it: "
            "put the file back, or set TAILBOARD_SECRET_KEY."
        )
    with locks.hold(folder.path / "secrets.lock", _WAIT_SECONDS):
        ensure_secret(folder.postgres_password)
        if not found.secret:
            ensure_secret(folder.secret)


@contextmanager
def running(*, throwaway: Path | None = None) -> Iterator[Children]:
    """Run the embedded servers. A `throwaway` folder holds the data, and goes when they end."""
    found = environment.read()
    folder = found.folder
    sockets = [folder.sockets("postgres"), folder.sockets("redis")]
    with _exclusively(folder):
        try:
            with Children(folder.children, [throwaway, *sockets] if throwaway else []) as children:
                if found.embeds_redis:
                    children.start(redis.program(folder))
                if found.embeds_postgres:
                    children.start(postgres.program(folder, durable=throwaway is None))
                for server in children.started:
                    server.wait_until_ready()
                yield children
        finally:
            for emptied in sockets:
                with suppress(OSError):
                    emptied.rmdir()


def end_leftovers(folder: DataFolder) -> None:
    with _exclusively(folder):
        pass


@contextmanager
def _exclusively(folder: DataFolder) -> Iterator[None]:
    with locks.hold(folder.servers_lock, _WAIT_SECONDS) as taken:
        if not taken:
            raise TailboardError(f"Another command is using {folder.path}: wait for it to end.")
        # With the lock in hand, any recorded child is one whose parent was killed.
        for records in folder.children.glob("*"):
            warden.end_recorded(records)
        yield
