"""`tailboard rotate-key`."""

from functools import partial

import click

from dashboard import environment
from dashboard.data_folder import write_private
from dashboard.local import bootstrap, key_rotation
from runs.errors import TailboardError
from tailboard.local_instance import is_locked


@click.command(name="rotate-key")
@click.option(
    "--new-ssh-key",
    is_flag=True,
    help="Also replace Tailboard's own SSH key, as you should if the old secret key has leaked. "
    "Hosts that trust the old SSH key cannot be read until you authorize the new one there.",
)
def rotate_key(new_ssh_key: bool) -> None:
    """Replace the secret key, and encrypt all data again.

    Stop Tailboard first. Its SSH key, API tokens and waiting requests keep working, and everyone
    has to sign in again. If this command is interrupted, nothing is lost.

    If the key is set in TAILBOARD_SECRET_KEY, the new key is printed, for you to set there.

    \b
    Examples:
      tailboard rotate-key
      tailboard rotate-key --new-ssh-key
    """
    bootstrap.require_data()
    found = environment.read()
    if is_locked(found.folder.instance_lock):
        raise TailboardError(f"Tailboard is running on {found.data}: stop it first.")
    with bootstrap.database():
        from dashboard.system import reencryption, schema
        from runs import crypto
        from runs.hosts.connections import public_key

        secret, old_ssh_key = crypto.next_secret(new_ssh_key=new_ssh_key), public_key()
        # A pool's spare connection would count as that of another process.
        schema.use_one_connection()
        save = partial(write_private, found.folder.new_secret)
        count = reencryption.reencrypt(secret, save_secret=save)
        key_rotation.finish()
    notes = [f"The secret key is rotated. Values that were encrypted again: {count:,}."]
    if found.secret_is_setting:
        click.echo(secret)
        notes.append(
            "Set TAILBOARD_SECRET_KEY to this new key wherever Tailboard runs. Until Tailboard "
            f"starts with it, a copy is kept in {found.folder.new_secret}."
        )
    if new_ssh_key:
        notes.append(
            "Authorize the new SSH key, which the Hosts page shows, on your hosts. Remove this "
            f"old one from their authorized_keys:\n{old_ssh_key}"
        )
    notes.append("Start Tailboard again, and take a new backup.")
    click.echo("\n".join(notes), err=True)
