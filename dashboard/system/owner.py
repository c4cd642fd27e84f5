"""The owner's ways in: a token for the commands on this machine, and the first sign-in."""

from dashboard.local.folder import DataFolder, read_text, write_private
from runs.accounts import links, tokens, users


def admit(folder: DataFolder) -> str:
    """Keep a working token in the folder. Return a sign-in link until a password is set."""
    owner, _ = users.ensure_owner()
    kept = read_text(folder.owner_token)
    if not kept or tokens.user_for(kept) != owner:
        write_private(folder.owner_token, tokens.create(owner, "Commands on the server"))
    return "" if owner.has_password else links.sign_in_link(owner)
