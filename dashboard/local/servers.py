"""Postgres and Redis for a data folder: the configured ones, else embedded ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dashboard import data_folder, environment
from dashboard.data_folder import DataFolder, ensure_secret
from dashboard.local import key_rotation, postgres, reaper, redis
from dashboard.local.supervisor import Children
from runs.errors import TailboardError

_WAIT_SECONDS = 120


def prepare_folder() -> None:
    """Make the data folder and the secrets that embedded mode keeps in it."""
    found = environment.read()
    found.check()
    folder = found.folder
    folder.create()
    if not found.embeds_postgres:
        key_rotation.finish()
        return
    if not found.secret and folder.postgres.exists():
        raise TailboardError(
            f"The secret key {folder.secret} is missing, and the data cannot be read without it: "
            "put the file back, or set TAILBOARD_SECRET_KEY."
        )
    with data_folder.hold_lock(folder.path / "secrets.lock", _WAIT_SECONDS):
        ensure_secret(folder.postgres_password)
        if not found.secret:
            ensure_secret(folder.secret)


@contextmanager
def running(*, throwaway: Path | None = None) -> Iterator[Children]:
    """Run the embedded servers. A `throwaway` folder is removed when they stop."""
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
                key_rotation.finish()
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
    with data_folder.hold_lock(folder.servers_lock, _WAIT_SECONDS) as taken:
        if not taken:
            raise TailboardError(f"Another command is using {folder.path}: wait for it to end.")
        # While this lock is held, any recorded child is one whose parent was killed.
        for records in folder.children.glob("*"):
            reaper.end_recorded(records)
        yield
