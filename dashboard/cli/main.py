"""The `tailboard` command. Each subcommand is imported only when it runs, to start quickly."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

import click

from tailboard.errors import TailboardError

_COMMANDS = {
    "up": "server.server:up",
    "demo": "server.demo:demo",
    "user": "server.users:user",
    "token": "server.users:token",
    "backup": "server.backup:backup",
    "restore": "server.backup:restore",
    "rotate-key": "server.keys:rotate_key",
    "service": "server.server:service",
    "manage": "server.server:manage",
    "host": "client.hosts:host",
    "provider": "client.providers:provider",
    "doctor": "client.hosts:doctor",
    "scan": "client.scan:scan",
    "watch": "client.runs:watch",
    "project": "client.projects:project",
    "status": "client.status:status",
    "summary": "client.summary:summary",
    "runs": "client.run_table:runs",
    "metrics": "client.reading:metrics",
    "incidents": "client.reading:incidents",
    "output": "client.reading:output",
    "push": "client.push:push",
    "trial": "client.gates:trial",
    "gates": "client.gates:gates",
    "arm": "client.gates:arm",
    "disarm": "client.gates:disarm",
    "stop": "client.actions:stop",
    "restart": "client.actions:restart",
    "stop-on-nan": "client.actions:stop_on_nan",
    "restart-after-crash": "client.actions:restart_after_crash",
    "requests": "client.approvals:requests",
    "approve": "client.approvals:approve",
    "reject": "client.approvals:reject",
    "rollback": "client.approvals:rollback",
    "export": "client.runs:export",
    "journal": "client.journal:journal",
    "note": "client.journal:note",
    "checkpoints": "client.checkpoints:checkpoints",
    "mcp": "client.agents:mcp",
    "inspect": "offline.inspect:inspect",
    "diff": "offline.configs:diff",
    "plan": "offline.configs:plan",
    "helper": "offline.configs:helper",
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

    Tailboard reads a run's log of metrics, compares the config on its host with the one in your git
    repo, and can push the repo's values to the host. To look around, run `tailboard demo`. For your
    own runs, leave `tailboard up` running, and use the other commands in a second terminal.

    To use a Tailboard on another computer, set TAILBOARD_URL and TAILBOARD_TOKEN.

    \b
    Examples:
      tailboard demo
      tailboard up
      tailboard host add pod 'ssh -p 2222 root@203.0.113.7'
      tailboard scan pod
      tailboard watch my-run --host pod --pid 412
    """


def _prefer_own_packages() -> None:
    """With `PYTHONPATH=.`, a project's own `runs` package would be imported in place of ours."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    own = Path(__file__).resolve().parents[2]

    def shadows(folder: str) -> bool:
        found = PathFinder.find_spec("runs", [folder])
        return bool(found and found.origin) and Path(folder).resolve() != own

    if os.environ.get("PYTHONPATH") and any(map(shadows, folders)):
        # The services that `up` starts read the variable again.
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in folders if not shadows(each))
        sys.path[:] = [each for each in sys.path if not shadows(each)]


def main() -> None:
    _prefer_own_packages()
    try:
        tailboard(prog_name="tailboard")
    except TailboardError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except BrokenPipeError:
        # The program that reads the output has stopped, as `head` does. That is no error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
