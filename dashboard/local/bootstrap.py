"""How a command reaches the instance on this data folder. Importing this loads no Django."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dashboard import environment
from dashboard.data_folder import DataFolder, naming_system_errors, write_private
from runs.errors import TailboardError
from tailboard.local_instance import is_locked, read_text

_START_SECONDS = 120


def load_django() -> None:
    """The settings are read once, so the folder's secrets and address must be in place."""
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()


def prepare_owner_access(folder: DataFolder) -> str:
    """Keep a working token in the folder. Return a sign-in link until a password is set."""
    from runs.accounts import links, tokens, users

    owner, _ = users.ensure_owner()
    kept = read_text(folder.owner_token)
    if not kept or tokens.user_for(kept) != owner:
        write_private(folder.owner_token, tokens.create(owner, "Commands on the server"))
    return "" if owner.has_password else links.sign_in_link(owner)


def require_data() -> None:
    found = environment.read()
    if found.embeds_postgres and not found.folder.postgres.exists():
        raise TailboardError(f"There is no Tailboard data in {found.data}: check TAILBOARD_DATA.")


@contextmanager
def servers() -> Iterator[bool]:
    """Make sure that Postgres runs. Yield whether it belongs to a running instance."""
    from dashboard.local.servers import prepare_folder, running

    with naming_system_errors():
        prepare_folder()
        found = environment.read()
        if not found.embeds_postgres:
            yield is_locked(found.folder.instance_lock)
        elif _wait_for_instance():
            yield True
        else:
            with running():
                yield False


@contextmanager
def database() -> Iterator[None]:
    """Set Django up on the running instance's servers, or on ones started for the command."""
    with servers() as shared:
        load_django()
        from dashboard.system import schema

        with schema.connected():
            # An external database may be in use by older services on other machines.
            if not shared and (environment.read().embeds_postgres or schema.is_empty()):
                schema.upgrade()
            else:
                schema.require_current()
            yield


def _wait_for_instance() -> bool:
    """Whether `up` runs on the folder, waiting for one that is starting or stopping."""
    folder = environment.read().folder
    deadline = time.monotonic() + _START_SECONDS
    while is_locked(folder.instance_lock):
        if is_locked(folder.ready_lock) or time.monotonic() > deadline:
            return True
        time.sleep(0.1)
    return False
