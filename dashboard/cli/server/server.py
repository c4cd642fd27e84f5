"""`tailboard up`, `service` and `manage`: run all of Tailboard, one part, or a Django command."""

import os
import pwd
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from dashboard import environment
from dashboard.local import systemd
from dashboard.local.bootstrap import servers

_WITHOUT_DATABASE = {"check", "makemigrations", "collectstatic", "help", "--help", "version"}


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
@click.option(
    "--logdir",
    "logdirs",
    multiple=True,
    metavar="PATH",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder on this computer with a run or many, to be watched. Repeat it for more.",
)
@click.option(
    "--print-systemd-unit",
    "prints_unit",
    is_flag=True,
    help="Start nothing, and print a systemd unit that keeps this same command running.",
)
def up(port: int, bind: str, logdirs: tuple[Path, ...] = (), prints_unit: bool = False) -> None:
    """Start Tailboard, and run it until Ctrl-C.

    This runs the web server, the workers and, unless you have set external ones, Postgres and
    Redis. The data is kept in the folder that TAILBOARD_DATA names, or else in your user data
    folder.

    The first start creates an admin named `owner`, and prints a one-time sign-in link.

    \b
    Examples:
      tailboard up
      tailboard up --logdir runs
      TAILBOARD_DATA=/srv/tailboard tailboard up --port 9000
      tailboard up --print-systemd-unit | sudo tee /etc/systemd/system/tailboard.service
    """
    folders = [Path(os.path.normpath(folder.expanduser().absolute())) for folder in logdirs]
    if prints_unit:
        _print_unit(port, bind, folders)
        return
    from dashboard.local.instance import started, until_stopped

    click.echo(f"Starting Tailboard, with its data in {environment.read().data}", err=True)
    with until_stopped(), started(bind, port) as instance:
        greeting = f"Tailboard is running at {environment.read().public_url}"
        if instance.sign_in_link:
            greeting += f"\nSign in with this one-time link: {instance.sign_in_link}"
        greeting += "".join(f"\n{_watch(folder)}" for folder in folders)
        instance.open(greet=lambda: click.echo(greeting))
        instance.supervise()


def _print_unit(port: int, bind: str, folders: list[Path]) -> None:
    found = environment.read()
    found.check()
    command = [str(Path(sys.argv[0]).absolute()), "up", "--port", str(port), "--bind", bind]
    command += [word for folder in folders for word in ("--logdir", str(folder))]
    variables = os.environ | {"TAILBOARD_DATA": str(found.data)}
    click.echo(systemd.unit(command, pwd.getpwuid(os.getuid()).pw_name, variables), nl=False)
    if private := systemd.private_settings(variables):
        click.echo(
            f"Note: every user can read a unit, so it leaves out {', '.join(private)}. Put these "
            f"settings in {systemd.SETTINGS_FILE}, with mode 0600.",
            err=True,
        )
    click.echo(
        "Save this as /etc/systemd/system/tailboard.service, stop any `tailboard up` that is "
        "running, and run `sudo systemctl enable --now tailboard`.",
        err=True,
    )


def _watch(folder: Path) -> str:
    """Returns a line that says where its runs are shown."""
    from dashboard.local import logdir
    from dashboard.system import schema

    with schema.connected():
        page, warnings = logdir.watch(folder)
    for warning in warnings:
        click.echo(f"Note: {warning}", err=True)
    return f"{folder} is shown at {environment.read().public_url}{page}"


@click.command()
@click.argument(
    "name", type=click.Choice(["migrate", "web", "follow", "backfill", "default", "beat"])
)
@port_option
@_bind_option
@click.option(
    "--check",
    is_flag=True,
    help="Start nothing, and only check that this worker or the scheduler runs on this computer.",
)
def service(name: str, port: int, bind: str, check: bool) -> None:
    """Run one part of Tailboard, as in Docker Compose.

    Most users want `tailboard up`, which runs every part. This command needs an external Postgres
    and Redis, set in TAILBOARD_DATABASE_URL and TAILBOARD_REDIS_URL.

    First run `migrate`, which updates the database. Then run `web`, exactly one `beat` (the
    scheduler of periodic tasks), and at least one of each worker: `follow` polls hosts, `backfill`
    reads the history of long logs, and `default` does pushes, git checks and alerts.

    \b
    Examples:
      tailboard service migrate
      tailboard service web --bind 0.0.0.0
      tailboard service follow
      tailboard service follow --check
    """
    from dashboard.local import entrypoints

    os.environ["TAILBOARD_SERVICE"] = name
    if check:
        entrypoints.check(name)
    elif name == "migrate":
        entrypoints.migrate()
        click.echo("The database is up to date.", err=True)
    elif name == "web":
        entrypoints.web(bind, port, announce=click.echo)
    else:
        entrypoints.worker(name)


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[COMMAND]...")
def manage(arguments: tuple[str, ...]) -> None:
    """Run a Django management command.

    This is for maintenance. It works on Tailboard's data, whether or not Tailboard is running.

    \b
    Examples:
      tailboard manage check --deploy
      tailboard manage help
    """
    run_django(["tailboard manage", *arguments])


def run_django(arguments: list[str]) -> None:
    from django.conf import settings
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    command = arguments[1] if arguments[1:] else "help"
    if command == "makemigrations":
        # Otherwise it would wait for a database, only to see which migrations are applied.
        settings.DATABASES["default"]["ENGINE"] = "django.db.backends.dummy"
    with nullcontext() if command in _WITHOUT_DATABASE else servers():
        execute_from_command_line(arguments)
