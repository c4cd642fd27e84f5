"""Hosts, and the connection test."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from dashboard.cli.client import Client
from runs.errors import TailboardError
from runs.remote.line import SshLine, parse

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_system_ssh = click.option(
    "--system-ssh",
    is_flag=True,
    help="Connect through the system's ssh. Automatic with an open master or a ProxyCommand.",
)


@click.group()
def host() -> None:
    """Add and manage the machines that runs train on.

    \b
    Examples:
      tailboard host add pod 'ssh -p 2222 -i ~/.ssh/id_ed25519 root@203.0.113.7'
      tailboard host list
    """


@host.command()
@click.argument("name")
@click.argument("line")
@click.option("--trust", default="", metavar="SHA256:…", help="Accept only this host key.")
@click.option("--interval", type=float, metavar="SECONDS", help="Time between polls.  [default: 1]")
@click.option(
    "--passphrase",
    "has_passphrase",
    is_flag=True,
    help="Ask for the key's passphrase, or read it from standard input. It is stored encrypted.",
)
@_system_ssh
def add(
    name: str, line: str, trust: str, interval: float | None, has_passphrase: bool, system_ssh: bool
) -> None:
    """Add a host from an ssh line or an alias, or give a host its new line.

    The host's key is pinned. A terminal asks you to confirm one that is not in known_hosts.
    Without a terminal, a first key is accepted and printed, and a changed one needs --trust.

    \b
    Examples:
      tailboard host add pod 'ssh root@203.0.113.7 -p 2222 -i ~/.ssh/id_ed25519'
      tailboard host add pod 'ssh root@203.0.113.7 -p 4100' --trust SHA256:uNiV…
      tailboard host add cluster my-alias --interval 10
    """
    body = {"name": name, "line": _anchored(line), "system_ssh": system_ssh}
    client = Client()
    if has_passphrase:
        body["passphrase"] = _passphrase()
    if not trust and sys.stdin.isatty():
        offer = client.post("/ssh/scan", body)
        question = f"{offer['text']}.\nTrust it?"
        if offer["needs_confirmation"] and not click.confirm(question, err=True):
            raise TailboardError("The host key was not trusted, so nothing has changed.")
        trust = offer["fingerprint"]
    added = client.post("/hosts", {**body, "trust": trust, "interval_seconds": interval})
    click.echo(f"{'Added' if added['created'] else 'Updated'} {name}. {added['pinned']}")
    for warning in added["warnings"]:
        click.echo(f"Warning: {warning}", err=True)


@host.command(name="list")
def list_hosts() -> None:
    """Show each host and its connection.

    \b
    Example:
      tailboard host list
    """
    hosts = list(_hosts(Client()))
    width = max(len(each["name"]) for each in hosts)
    for each in hosts:
        row = f"{each['name']:{width}}  {each['connection']:11}  {each['destination']}"
        click.echo(f"{row}  {each['error']}".rstrip())


@host.command()
@click.argument("name")
def pause(name: str) -> None:
    """Stop connecting to a host. Its runs are unknown meanwhile.

    \b
    Example:
      tailboard host pause pod
    """
    Client().post(f"{_path(name)}/pause")
    click.echo(f"Paused {name}.")


@host.command()
@click.argument("name")
def resume(name: str) -> None:
    """Follow a paused host again, from where its runs stopped.

    \b
    Example:
      tailboard host resume pod
    """
    Client().post(f"{_path(name)}/resume")
    click.echo(f"Resumed {name}.")


@host.command()
@click.argument("name")
@click.argument("seconds", type=float)
def interval(name: str, seconds: float) -> None:
    """Set the time between a host's polls.

    \b
    Example:
      tailboard host interval cluster 10
    """
    Client().send("PATCH", _path(name), json={"interval_seconds": seconds})
    click.echo(f"{name} is polled every {seconds:g} s.")


@host.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a host that has no runs.

    \b
    Example:
      tailboard host remove pod
    """
    Client().send("DELETE", _path(name))
    click.echo(f"Removed {name}.")


@host.command()
def key() -> None:
    """Print the public half of the instance's own SSH key, for a provider's settings.

    \b
    Example:
      tailboard host key | ssh cluster 'cat >> ~/.ssh/authorized_keys'
    """
    click.echo(Client().get("/ssh/key")["public_key"])


@click.command()
@click.argument("target", metavar="[HOST | SSH_LINE]", default="")
@click.option("--read", multiple=True, metavar="PATH", help="A path that must be readable.")
@click.option("--write", multiple=True, metavar="PATH", help="A config that pushes must replace.")
@_system_ssh
def doctor(target: str, read: tuple[str, ...], write: tuple[str, ...], system_ssh: bool) -> None:
    """Test a connection step by step, and say how to fix what fails.

    Tests one host, an ssh line that you have not added, or every host that is not paused, with
    the files of its runs. It writes nothing. Exits 1 if a step fails.

    \b
    Examples:
      tailboard doctor
      tailboard doctor pod --read /workspace/losses.jsonl --write /workspace/config.yaml
      tailboard doctor 'ssh -p 2222 root@203.0.113.7'
    """
    client = Client()
    paths = {"read": read, "write": write}
    hosts = {each["name"]: each["connection"] for each in _hosts(client)}
    names = [target] if target else [name for name in hosts if hosts[name] != "paused"]
    failed = False
    for name in names:
        if name in hosts:
            checks = client.post(f"{_path(name)}/test", paths)
        else:
            body = {"line": _anchored(name), "system_ssh": system_ssh}
            checks = client.post("/ssh/test", {**body, **paths})
        click.secho(name, bold=True)
        for check in checks:
            result = click.style(f"{check['result']:7}", fg=_COLOURS[check["result"]])
            click.echo(f"  {result}  {check['step']:10}  {check['text']}".rstrip())
            failed |= check["result"] == "failed"
    sys.exit(1 if failed else 0)


def _path(name: str) -> str:
    return f"/hosts/{quote(name, safe='', errors='replace')}"


def _hosts(client: Client) -> Iterator[dict[str, Any]]:
    offset = 0
    while page := client.get("/hosts", offset=offset)["items"]:
        yield from page
        offset += len(page)


def _passphrase() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Passphrase", hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _anchored(text: str) -> str:
    """The line with its relative paths made absolute, since the server runs in another folder."""
    line = parse(text)
    options = tuple(
        (name, str(Path(value).absolute()))
        if name.endswith(("File", "Path")) and os.path.lexists(value)
        else (name, value)
        for name, value in line.options
    )
    return str(SshLine(line.host, options))
