"""`tailboard scan`: list the trainers on a host."""

import json
from collections.abc import Iterator
from shlex import quote
from typing import Any

import click

from dashboard.cli.terminal import json_option
from runs.text import printable
from tailboard.client import Client, host_path


@click.command()
@click.argument("host")
@json_option
def scan(host: str, as_json: bool) -> None:
    """List the trainers on a host.

    Each is shown with its command, folder, logs, output, config and commit, and with the command
    that watches it. Tailboard sees the processes and Slurm jobs of the account that it signs in
    with. It installs nothing, and leaves no file on the host.

    \b
    Examples:
      tailboard scan pod
      tailboard scan local --json
    """
    result = Client().get(f"{host_path(host)}/scan")
    for note in result["notes"]:
        click.echo(f"Note: {printable(note)}", err=True)
    if as_json:
        click.echo(json.dumps({"trainers": result["trainers"]}, indent=2))
    elif result["trainers"]:
        blocks = ("\n".join(map(printable, _lines(host, each))) for each in result["trainers"])
        click.echo("\n\n".join(blocks))
    else:
        click.echo(
            f"Tailboard found no trainer on {host}. For one that it missed, or that has ended, "
            f"use `tailboard watch RUN --host {quote(host)} --log PATH`.",
            err=True,
        )


def _lines(host: str, trainer: dict[str, Any]) -> Iterator[str]:
    if trainer["pid"]:
        title, flag = f"Process {trainer['pid']}", f"--pid {trainer['pid']}"
    else:
        title = f"Slurm job {trainer['slurm_job']} ({trainer['slurm_state'].lower()})"
        flag = f"--slurm-job {trainer['slurm_job']}"
    yield f"{title}: {trainer['command']}" if trainer["command"] else title
    branch = f" on {trainer['branch']}" if trainer["branch"] else ""
    watch = f"tailboard watch {trainer['name']} --host {quote(host)} {flag}"
    can_be_watched = trainer["logs"] or trainer["output_folder"]
    rows = [
        ("Folder", trainer["folder"]),
        ("Writes", trainer["output_folder"]),
        *(("Log", path) for path in trainer["logs"]),
        ("Output", trainer["output"]),
        ("Config", trainer["config"]),
        ("Repo", trainer["remote"] or trainer["clone"]),
        ("Commit", trainer["commit"] and trainer["commit"][:7] + branch),
        *(("Note", note) for note in trainer["notes"]),
        ("Run", trainer["run"]) if trainer["run"] else ("Watch", can_be_watched and watch),
    ]
    yield from (f"  {label:7} {text}" for label, text in rows if text)
