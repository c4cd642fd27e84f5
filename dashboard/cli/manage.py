"""`tailboard manage`, which is also what `manage.py` runs."""

import os
from contextlib import nullcontext

import click

from dashboard.local.access import servers

_WITHOUT_DATABASE = {"check", "makemigrations", "collectstatic", "help", "--help", "version"}


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[COMMAND]...")
def manage(arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands on the same data, whether or not Tailboard is running.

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
        # It would wait for a database, only to look at which migrations that has applied.
        settings.DATABASES["default"]["ENGINE"] = "django.db.backends.dummy"
    with nullcontext() if command in _WITHOUT_DATABASE else servers():
        execute_from_command_line(arguments)
