"""Users and tokens, on the server. Each command prints its link or token alone, for scripts."""

from typing import TYPE_CHECKING

import click

from dashboard.local.access import database
from runs.errors import NotFound

# Models can be imported only once `database()` has set Django up.
if TYPE_CHECKING:
    from runs.accounts.models import User


@click.group()
def user() -> None:
    """Add users, and let them back in. Run this on the server.

    \b
    Examples:
      tailboard user add operator --role operator --email operator@example.org
      tailboard user link owner
    """


@user.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "admin"]),
    default="viewer",
    show_default=True,
)
@click.option("--email", default="", metavar="ADDRESS", help="Where the user's alerts go.")
def add(name: str, role: str, email: str) -> None:
    """Add a user, and print a one-time sign-in link. No email is sent.

    \b
    Examples:
      tailboard user add operator --role operator --email operator@example.org
      tailboard user add ci --role viewer
    """
    with database():
        from runs.accounts import links, users

        click.echo(links.sign_in_link(users.add(name, role, email)))


@user.command()
@click.argument("name", default="owner")
def link(name: str) -> None:
    """Print a one-time sign-in link for the user NAME, by default the owner.

    It is the way back in after a lost password: its session can set a new one.

    \b
    Examples:
      tailboard user link
      tailboard user link operator
    """
    with database():
        from runs.accounts import passwords

        click.echo(passwords.issue_sign_in_link(_existing(name), actor=None))


@user.command(name="list")
def list_users() -> None:
    """Print each user's name, role and address, separated by tabs.

    \b
    Examples:
      tailboard user list
    """
    with database():
        from runs.accounts.models import User

        for found in User.objects.order_by("name"):
            role = found.role if found.is_active else "disabled"
            click.echo(f"{found.name}\t{role}\t{found.email}")


@click.command()
@click.argument("name")
@click.option("--label", default="Command line", help="Tells the token from others on its page.")
def token(name: str, label: str) -> None:
    """Print a new API token for the user NAME. Run this on the server.

    The token has its user's role. The first user is named `owner`.

    \b
    Examples:
      export TAILBOARD_TOKEN=$(tailboard token owner)
      tailboard token ci --label 'Launch script'
    """
    with database():
        from runs.accounts import tokens

        click.echo(tokens.create(_existing(name), label))


def _existing(name: str) -> "User":
    from runs.accounts import users

    if name == users.OWNER_NAME:
        return users.ensure_owner()[0]
    try:
        return users.named(name)
    except NotFound:
        # Making the user, or falling back to the owner, would turn a typo into access.
        raise NotFound(
            f"There is no user named {name!r}: use `owner`, a name from `tailboard user list`, "
            "or add it first with `tailboard user add`."
        ) from None
