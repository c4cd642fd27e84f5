"""`tailboard backup` and `tailboard restore`."""

import os
from pathlib import Path

import click

from dashboard import environment
from dashboard.local import access
from dashboard.local.folder import read_text, write_private
from dashboard.system import archive
from runs.errors import TailboardError

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
def backup(file: Path) -> None:
    """Write everything to FILE, whether or not Tailboard is running.

    The file holds the secret key, so only you can read it.

    \b
    Examples:
      tailboard backup tailboard.backup
      tailboard backup "/backups/tailboard-$(date +%F).backup"
    """
    found = environment.read()
    if found.embeds_postgres and not found.folder.postgres.exists():
        raise TailboardError(f"There is no instance in {found.data}: check TAILBOARD_DATA.")
    if file.exists() and not file.is_file():
        raise TailboardError(f"{file} is not a regular file, and a backup would replace it.")
    with access.servers():
        access.load_django()
        from dashboard.system import backups, schema

        with schema.connected():
            backups.save(Path(os.path.realpath(file)))
    click.echo(
        f"Wrote {file}. It holds the secret key, which unlocks every stored config and "
        "credential, so its mode is 0600: keep it as you would a password.",
        err=True,
    )


@click.command()
@click.argument("file", type=_FILE)
def restore(file: Path) -> None:
    """Fill an empty data folder, or an empty external database, from FILE.

    \b
    Examples:
      TAILBOARD_DATA=~/restored tailboard restore tailboard.backup
      TAILBOARD_DATABASE_URL=postgres://tailboard@db/tailboard tailboard restore tailboard.backup
    """
    with archive.reading(file) as saved:
        key_was_set = _adopt_secret(saved.secret)
        with access.servers():
            access.load_django()
            from dashboard.system import backups, schema

            with schema.connected():
                if not schema.is_empty():
                    raise _not_empty()
                backups.load(saved)
    found = environment.read()
    click.echo(f"Restored {file}. Start it with `tailboard up`.", err=True)
    if not found.embeds_postgres and not key_was_set:
        click.echo(f"Set TAILBOARD_SECRET_KEY to the key in {found.folder.secret}.", err=True)


def _adopt_secret(secret: str) -> bool:
    """Have the backup's key in force, and return whether it was already."""
    found = environment.read()
    if found.secret == secret:
        return True
    if found.secret != read_text(found.folder.secret):
        raise TailboardError(
            "TAILBOARD_SECRET_KEY is not the key that this backup was written with: "
            "unset it, or set it to the `secret.key` inside the backup, which is a zip file."
        )
    # Another key in the folder may be all that unlocks some other data.
    if found.secret or found.folder.postgres.exists():
        raise _not_empty()
    found.folder.create()
    write_private(found.folder.secret, secret)
    return False


def _not_empty() -> TailboardError:
    return TailboardError(
        f"There is already an instance in {environment.read().data} or its database: "
        "restore into an empty data folder and an empty database."
    )
