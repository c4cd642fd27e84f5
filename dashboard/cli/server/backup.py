"""`tailboard backup` and `tailboard restore`."""

import os
from pathlib import Path

import click

from dashboard import environment
from dashboard.data_folder import write_private
from dashboard.local import bootstrap
from dashboard.system import archive
from runs.errors import TailboardError
from tailboard.local_instance import read_text

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
def backup(file: Path) -> None:
    """Save all of Tailboard's data to FILE.

    This works whether or not Tailboard is running. The file holds the secret key that decrypts the
    stored configs and credentials, so it is made readable by you alone.

    \b
    Examples:
      tailboard backup tailboard.backup
      tailboard backup "/backups/tailboard-$(date +%F).backup"
    """
    bootstrap.require_data()
    if file.exists() and not file.is_file():
        raise TailboardError(f"{file} is not a regular file, and a backup would replace it.")
    with bootstrap.servers():
        bootstrap.load_django()
        from dashboard.system import backups, schema

        with schema.connected():
            backups.save(Path(os.path.realpath(file)))
    click.echo(
        f"Wrote {file}. It holds the secret key, which unlocks every stored config and "
        "credential, so only you can read it (mode 0600). Keep it as you would a password.",
        err=True,
    )


@click.command()
@click.argument("file", type=_FILE)
def restore(file: Path) -> None:
    """Load the backup FILE into a new installation.

    The data folder (TAILBOARD_DATA) must be empty, and so must an external database
    (TAILBOARD_DATABASE_URL). Existing data is never overwritten.

    \b
    Examples:
      TAILBOARD_DATA=~/restored tailboard restore tailboard.backup
      TAILBOARD_DATABASE_URL=postgres://tailboard@db/tailboard tailboard restore tailboard.backup
    """
    with archive.reading(file) as saved:
        key_was_set = _adopt_secret(saved.secret)
        with bootstrap.servers():
            bootstrap.load_django()
            from dashboard.system import backups, schema

            with schema.connected():
                if not schema.is_empty():
                    raise _not_empty()
                backups.load(saved)
    found = environment.read()
    click.echo(f"Restored {file}. Start Tailboard with `tailboard up`.", err=True)
    if not found.embeds_postgres and not key_was_set:
        click.echo(f"Set TAILBOARD_SECRET_KEY to the key in {found.folder.secret}.", err=True)


def _adopt_secret(secret: str) -> bool:
    """Make the backup's secret key the one in use. Return whether it already was."""
    found = environment.read()
    if found.secret == secret:
        return True
    if found.secret != read_text(found.folder.secret):
        raise TailboardError(
            "TAILBOARD_SECRET_KEY is not the key that this backup was written with: "
            "unset it, or set it to the `secret.key` inside the backup, which is a zip file."
        )
    # A different key in the folder may be the only way to decrypt other data, so it is kept.
    if found.secret or found.folder.postgres.exists():
        raise _not_empty()
    found.folder.create()
    write_private(found.folder.secret, secret)
    return False


def _not_empty() -> TailboardError:
    return TailboardError(
        f"There is already Tailboard data in {environment.read().data} or its database: "
        "restore into an empty data folder and an empty database."
    )
