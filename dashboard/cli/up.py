"""`tailboard up`, and `tailboard service` for one part of it."""

import os
from collections.abc import Callable
from typing import Any

import click

from dashboard import environment


def port_option(command: Callable[..., Any]) -> Callable[..., Any]:
    return click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=environment.DEFAULT_PORT,
        show_default=True,
        help="The web server's port. 0 picks a free one.",
    )(command)


_bind_option = click.option(
    "--bind", default="127.0.0.1", show_default=True, help="The address to listen on."
)


@click.command()
@port_option
@_bind_option
def up(port: int, bind: str) -> None:
    """Run everything in the foreground, until Ctrl-C.

    The first start makes the owner, and prints a one-time sign-in link.

    \b
    Examples:
      tailboard up
      TAILBOARD_DATA=/srv/tailboard tailboard up --port 9000
    """
    from dashboard.local.instance import started, until_stopped

    click.echo(f"Starting Tailboard on {environment.read().data}", err=True)
    with until_stopped(), started(bind, port) as instance:
        greeting = f"Tailboard is running at {environment.read().public_url}"
        if instance.sign_in_link:
            greeting += f"\nSign in with this one-time link: {instance.sign_in_link}"
        instance.open(greet=lambda: click.echo(greeting))
        instance.supervise()


@click.command()
@click.argument(
    "name", type=click.Choice(["migrate", "web", "follow", "backfill", "default", "beat"])
)
@port_option
@_bind_option
@click.option("--check", is_flag=True, help="Only check that this worker is alive on this machine.")
def service(name: str, port: int, bind: str, check: bool) -> None:
    """Run one part of an instance, on external Postgres and Redis.

    Run `migrate` first, then `web`, one `beat`, and at least one each of the workers `follow`,
    `backfill` and `default`.

    \b
    Examples:
      tailboard service migrate
      tailboard service web --bind 0.0.0.0
      tailboard service follow
      tailboard service follow --check
    """
    from dashboard.local import standalone

    os.environ["TAILBOARD_SERVICE"] = name
    if check:
        standalone.check(name)
    elif name == "migrate":
        standalone.migrate()
        click.echo("The database is up to date.", err=True)
    elif name == "web":
        standalone.web(bind, port, announce=click.echo)
    else:
        standalone.worker(name)
