"""`tailboard host` and `tailboard doctor`: manage hosts, and test their connections."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from dashboard.cli.terminal import read_secret
from dashboard.cli.wording import state_label
from runs.errors import TailboardError
from runs.remote import containers
from runs.remote.line import SshLine, parse
from tailboard.client import Client, host_path

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_system_ssh = click.option(
    "--system-ssh",
    is_flag=True,
    help="Connect with this computer's own ssh program. This is automatic for a host that has a "
    "ProxyCommand or an open ControlMaster connection.",
)


@click.group()
def host() -> None:
    """Add and manage the machines that runs train on.

    The host `local` always exists. It is the computer that runs Tailboard.

    \b
    Examples:
      tailboard host add pod 'ssh -p 2222 -i ~/.ssh/id_ed25519 root@203.0.113.7'
      tailboard host list
    """


@host.command()
@click.argument("name")
@click.argument("line")
@click.option(
    "--trust",
    default="",
    metavar="SHA256:…",
    help="Accept only the host key with this fingerprint.",
)
@click.option(
    "--interval", type=float, metavar="SECONDS", help="How often to check its files.  [default: 1]"
)
@click.option(
    "--passphrase",
    "has_passphrase",
    is_flag=True,
    help="Ask for your SSH key's passphrase, or read it from standard input. "
    "It is stored encrypted.",
)
@_system_ssh
def add(
    name: str, line: str, trust: str, interval: float | None, has_passphrase: bool, system_ssh: bool
) -> None:
    """Add a host, or change how one is reached.

    NAME is your own name for the host. LINE is the ssh command that you log in with, in quotes, or
    an alias from ~/.ssh/config. Tailboard reads the address, port and key from it. If NAME exists,
    that host keeps its runs and uses LINE from now on.

    For a container, LINE is a `kubectl exec` or `docker exec` command. In place of a pod's name,
    -l names a label, so that Tailboard follows the pod's replacement.

    Tailboard remembers the host's key, and refuses to connect if it changes. In a terminal, you are
    asked to confirm a key that is not in known_hosts. In a script, a new host's key is accepted and
    printed, and a changed key needs --trust.

    \b
    Examples:
      tailboard host add pod 'ssh root@203.0.113.7 -p 2222 -i ~/.ssh/id_ed25519'
      tailboard host add pod 'ssh root@203.0.113.7 -p 4100' --trust SHA256:uNiV…
      tailboard host add cluster my-alias --interval 10
      tailboard host add job 'kubectl exec -n research -l app=trainer'
      tailboard host add box 'docker exec trainer'
    """
    body = {"name": name, "line": _with_absolute_paths(line), "system_ssh": system_ssh}
    client = Client()
    if has_passphrase:
        body["passphrase"] = read_secret("Passphrase")
    if not trust and sys.stdin.isatty():
        offer = client.post("/ssh/scan", body)
        question = f"{offer['text']}.\nTrust it?"
        if offer["needs_confirmation"] and not click.confirm(question, err=True):
            raise TailboardError("The host key was not trusted, so nothing has changed.")
        trust = offer["fingerprint"]
    print_added(client.post("/hosts", {**body, "trust": trust, "interval_seconds": interval}))


def print_added(added: dict[str, Any]) -> None:
    name = added["host"]["name"]
    click.echo(f"{'Added' if added['created'] else 'Updated'} {name}. {added['pinned']}")
    for warning in added["warnings"]:
        click.echo(f"Warning: {warning}", err=True)
    if added["created"]:
        click.echo(f"To list its trainers, run `tailboard scan {name}`.", err=True)


@host.command()
@click.argument("name")
@click.option(
    "--trust", default="", metavar="SHA256:…", help="The new key's fingerprint. Nothing is asked."
)
def confirm(name: str, trust: str) -> None:
    """Trust the new host key of a machine that has restarted.

    This is for a host that Tailboard has followed through `tailboard provider`. In a terminal, you
    are shown the key's fingerprint, and asked. In a script, give it with --trust.

    \b
    Example:
      tailboard host confirm pod
    """
    client = Client()
    if not trust and (trust := client.get(host_path(name))["fingerprint_to_confirm"]):
        text = f"The new host key of {name} is {trust}"
        if not sys.stdin.isatty():
            raise TailboardError(f"{text}: if you expect that, add --trust {trust}.")
        if not click.confirm(f"{text}.\nTrust it?", err=True):
            raise TailboardError("The host key was not trusted, so nothing has changed.")
    print_added(client.post(f"{host_path(name)}/confirm-key", {"fingerprint": trust}))


@host.command(name="list")
def list_hosts() -> None:
    """List the hosts and their connection states.

    \b
    Example:
      tailboard host list
    """
    hosts = list(Client().items("/hosts"))
    width = max(len(each["name"]) for each in hosts)
    states = [state_label(each["connection"]) for each in hosts]
    state_width = max(11, *map(len, states))
    for each, state in zip(hosts, states, strict=True):
        row = f"{each['name']:{width}}  {state:{state_width}}  {each['destination']}"
        click.echo(f"{row}  {each['error']}".rstrip())


@host.command()
@click.argument("name")
def pause(name: str) -> None:
    """Stop connecting to a host.

    Until you resume it, its runs get no new rows, and their drift is not known.

    \b
    Example:
      tailboard host pause pod
    """
    Client().post(f"{host_path(name)}/pause")
    click.echo(f"Paused {name}.")


@host.command()
@click.argument("name")
def resume(name: str) -> None:
    """Connect to a paused host again.

    Each log is read from where Tailboard stopped, so no rows are lost.

    \b
    Example:
      tailboard host resume pod
    """
    Client().post(f"{host_path(name)}/resume")
    click.echo(f"Resumed {name}.")


@host.command()
@click.argument("name")
@click.argument("seconds", type=float)
def interval(name: str, seconds: float) -> None:
    """Set how often a host's files are checked.

    \b
    Example:
      tailboard host interval cluster 10
    """
    Client().send("PATCH", host_path(name), json={"interval_seconds": seconds})
    click.echo(f"{name} is polled every {seconds:g} s.")


@host.command()
@click.argument("name")
@click.argument("dollars")
@click.option(
    "--replace-earlier",
    is_flag=True,
    help="Use this price for the host's past too.",
)
def price(name: str, dollars: str, replace_earlier: bool) -> None:
    """Set what a host costs an hour. A price of 0 removes it.

    With a price, each run shows its cost, and you are told when the host's GPUs have been idle for
    30 minutes.

    \b
    Example:
      tailboard host price pod 2.49
    """
    # A shell turns an unquoted $2.49 into .49, so the number must begin with a digit.
    if not re.fullmatch(r"\$?[0-9]{1,9}(\.[0-9]+)?", dollars):
        raise TailboardError(f"The price must be a number, such as 2.49, not {dollars!r}.")
    body = {"dollars_per_hour": float(dollars.lstrip("$")), "replace_earlier": replace_earlier}
    click.echo(Client().send("PUT", f"{host_path(name)}/price", json=body)["text"])


@host.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a host that has no runs.

    \b
    Example:
      tailboard host remove pod
    """
    Client().send("DELETE", host_path(name))
    click.echo(f"Removed {name}.")


@host.command()
def key() -> None:
    """Print Tailboard's own public SSH key.

    To let Tailboard log in, add it to a host's ~/.ssh/authorized_keys, or to your provider's SSH
    keys.

    \b
    Example:
      tailboard host key | ssh cluster 'cat >> ~/.ssh/authorized_keys'
    """
    click.echo(Client().get("/ssh/key")["public_key"])


@click.command()
@click.argument("target", metavar="[HOST | SSH_LINE]", default="")
@click.option("--read", multiple=True, metavar="PATH", help="Test that this file can be read.")
@click.option(
    "--write", multiple=True, metavar="PATH", help="Test that a push could replace this file."
)
@_system_ssh
def doctor(target: str, read: tuple[str, ...], write: tuple[str, ...], system_ssh: bool) -> None:
    """Test a connection, and say how to fix it.

    Give a host's name, or an ssh, kubectl or docker command in quotes for a host that you have not
    added. With neither, every host that is not paused is tested. Without --read and --write, the
    files of the host's runs are tested. Nothing is written.

    Exits with 1 if a step fails.

    \b
    Examples:
      tailboard doctor
      tailboard doctor pod --read /workspace/losses.jsonl --write /workspace/config.yaml
      tailboard doctor 'ssh -p 2222 root@203.0.113.7'
    """
    client = Client()
    paths = {"read": read, "write": write}
    hosts = {each["name"]: each["connection"] for each in client.items("/hosts")}
    names = [target] if target else [name for name in hosts if hosts[name] != "paused"]
    failed = False
    for name in names:
        if name in hosts:
            checks = client.post(f"{host_path(name)}/test", paths)
        else:
            if re.fullmatch(r"[\w-]+", name):
                click.echo(f"No host is named {name}, so it is tested as an SSH address.", err=True)
            body = {"line": _with_absolute_paths(name), "system_ssh": system_ssh}
            checks = client.post("/ssh/test", {**body, **paths})
        click.secho(name, bold=True)
        for check in checks:
            result = click.style(f"{check['result']:7}", fg=_COLOURS[check["result"]])
            click.echo(f"  {result}  {check['step']:10}  {check['text']}".rstrip())
            failed |= check["result"] == "failed"
    sys.exit(1 if failed else 0)


def _with_absolute_paths(text: str) -> str:
    """The line with its relative paths made absolute, since the server runs in another folder."""
    if containers.program_of(text):
        return text
    line = parse(text)
    options = tuple(
        (name, str(Path(value).absolute()))
        if name.endswith(("File", "Path")) and os.path.lexists(value)
        else (name, value)
        for name, value in line.options
    )
    return str(SshLine(line.host, options))
