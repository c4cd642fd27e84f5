"""The `tailboard` command. Each subcommand is imported only when it runs, to start at once."""

import os
import sys
from importlib import import_module

import click

from runs.errors import TailboardError

_COMMANDS = {
    "up": "up:up",
    "demo": "demo:demo",
    "user": "users:user",
    "token": "users:token",
    "backup": "backup:backup",
    "restore": "backup:restore",
    "service": "up:service",
    "manage": "manage:manage",
    "host": "hosts:host",
    "doctor": "hosts:doctor",
    "watch": "watch:watch",
    "status": "status:status",
    "push": "push:push",
    "export": "export:export",
    "inspect": "inspect:inspect",
    "diff": "compare:diff",
    "plan": "compare:plan",
    "helper": "helper:helper",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"dashboard.cli.{module}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tailboard")
def tailboard() -> None:
    """Watch training runs over SSH, and know which config they train on.

    \b
    Examples:
      tailboard demo
      tailboard up
      tailboard host add pod 'ssh -p 2222 root@203.0.113.7'
      tailboard watch my-run --host pod --log /workspace/losses.jsonl
    """


def main() -> None:
    try:
        tailboard(prog_name="tailboard")
    except TailboardError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except BrokenPipeError:
        # The reader has all that it wants, as with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
