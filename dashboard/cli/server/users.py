"""`tailboard user` and `tailboard token`. A link or token is printed alone, for scripts."""

from datetime import timedelta
from typing import TYPE_CHECKING

import click

from dashboard.cli.durations import duration
from dashboard.local.bootstrap import database
from runs.errors import NotFound, TailboardError

# Models can be imported only once `database()` has set Django up.
if TYPE_CHECKING:
    from runs.accounts.models import User


@click.group()
def user() -> None:
    """Add users, and make sign-in links.

    Run these commands on the computer that runs Tailboard.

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
    help="A viewer can only look. An operator can also watch runs and request pushes. "
    "An admin can also approve pushes, and manage hosts and users.",
    show_default=True,
)
@click.option("--email", default="", metavar="ADDRESS", help="Where the user's alerts go.")
def add(name: str, role: str, email: str) -> None:
    """Add a user, and print a sign-in link.

    The link works once. No email is sent, so pass it on yourself.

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
    """Print a one-time sign-in link for a user.

    NAME is `owner` by default. Use this after a lost password: whoever signs in with the link can
    set a new one.

    \b
    Examples:
      tailboard user link
      tailboard user link operator
    """
    with database():
        from runs.accounts import passwords

        click.echo(passwords.issue_sign_in_link(_existing(name), actor=None))


@user.command(name="reset-second-factor")
@click.argument("name", default="owner")
def reset_second_factor(name: str) -> None:
    """Remove a user's second factor, and end their sessions.

    NAME is `owner` by default. Use this when the user has lost both the authenticator app and the
    recovery codes. Where a second factor is required, they set up a new one at their next sign-in.

    \b
    Examples:
      tailboard user reset-second-factor
      tailboard user reset-second-factor operator
    """
    with database():
        from runs.accounts import second_factor

        second_factor.reset(_existing(name), actor=None)
    click.echo(f"{name} can sign in without a code again.", err=True)


@user.command(name="list")
def list_users() -> None:
    """List the users.

    Each line has a name, a role and an email address, separated by tabs.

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
@click.option(
    "--label",
    default="Command line",
    help="A name for the token, shown in the user's list of tokens.",
)
@click.option("--read-only", is_flag=True, help="The token can only read.")
@click.option(
    "--request-only",
    is_flag=True,
    help="The token can read, add notes, and make requests that wait for a person.",
)
@click.option(
    "--expires",
    type=duration,
    metavar="DURATION",
    help="How long the token works, such as 12h or 30d.  [default: for ever]",
)
def token(
    name: str,
    label: str,
    read_only: bool = False,
    request_only: bool = False,
    expires: timedelta | None = None,
) -> None:
    """Print a new API token for a user.

    Run this on the computer that runs Tailboard. Unless you limit it, the token can do all that the
    user NAME can. The first user is named `owner`.

    \b
    Examples:
      export TAILBOARD_TOKEN=$(tailboard token owner)
      tailboard token ci --label 'Launch script' --read-only
      tailboard token owner --label Agent --request-only --expires 7d
    """
    if read_only and request_only:
        raise TailboardError("Give either --read-only or --request-only, not both.")
    scope = "read_only" if read_only else "request_only" if request_only else "full"
    with database():
        from runs.accounts import tokens

        expires_at = tokens.expiry_after(None if expires is None else expires / timedelta(days=1))
        click.echo(tokens.create(_existing(name), label, scope=scope, expires_at=expires_at))


def _existing(name: str) -> "User":
    from runs.accounts import users

    if name == users.OWNER_NAME:
        return users.ensure_owner()[0]
    try:
        return users.get_user(name)
    except NotFound:
        # Making the user, or falling back to the owner, would turn a typo into access.
        raise NotFound(
            f"There is no user named {name!r}: use `owner`, a name from `tailboard user list`, "
            "or add it first with `tailboard user add`."
        ) from None
