"""Keeps the secret key in step with the database through a rotation.

The new key is saved as `secret.key.new` before the database changes, and replaces the old key
after the commit. So whenever a rotation is cut short, one of the two fits the database.
"""

from contextlib import suppress

import psycopg

from dashboard import environment
from tailboard.local_instance import read_text


def finish() -> None:
    """Start to use the new key if the database has it. Postgres must be running."""
    found = environment.read()
    folder = found.folder
    new = read_text(folder.new_secret)
    if not new or not _fits_database(new, found.database_url):
        return
    # Several services may start at once on one folder.
    with suppress(FileNotFoundError):
        if not found.secret_is_setting:
            folder.new_secret.replace(folder.secret)
        elif found.secret == new:
            folder.new_secret.unlink()


def _fits_database(secret: str, database_url: str) -> bool:
    from runs import crypto

    try:
        with psycopg.connect(database_url, connect_timeout=5) as database:
            # This waits for a rotation that is still under way.
            stored = database.execute("SELECT fingerprint FROM dashboard_installation").fetchone()
    except psycopg.Error:
        # The command meets the same error next, and names it.
        return False
    return stored == (crypto.fingerprint(secret),)
