"""`tailboard provider`: accounts at RunPod and Vast.ai, and adding their machines as hosts."""

from typing import Any
from urllib.parse import quote

import click

from dashboard.cli.client.hosts import print_added
from dashboard.cli.terminal import json_option, print_json, print_table, read_secret
from runs.errors import TailboardError
from runs.text import dollars
from tailboard.client import Client

_ACCOUNTS = "/provider-accounts"
_READ_AFTER_RESTART = (
    "After a restart that the provider reports, read the host under its new key at once. Nothing "
    "on it is changed until an admin confirms the key."
)


def _path(name: str) -> str:
    return f"{_ACCOUNTS}/{quote(name, safe='', errors='replace')}"


@click.group()
def provider() -> None:
    """Follow the machines that you rent from RunPod or Vast.ai.

    With a read-only API key, Tailboard lists your machines, takes their prices, and finds a
    machine's new address after a restart. It never starts, stops or deletes one.

    \b
    Examples:
      tailboard provider add runpod
      tailboard provider add-host runpod my-pod
    """


@provider.command()
@click.argument("provider_name", metavar="PROVIDER", type=click.Choice(["runpod", "vast"]))
@click.option("--name", default="", help="Your name for the account.  [default: the provider's]")
@click.option("--read-after-restart", is_flag=True, help=_READ_AFTER_RESTART)
def add(provider_name: str, name: str, read_after_restart: bool) -> None:
    """Add an account at runpod or vast, and list its machines.

    The API key is asked for, or read from standard input. It is stored encrypted.

    \b
    Examples:
      tailboard provider add runpod
      tailboard provider add vast --read-after-restart < key.txt
    """
    client = Client()
    body = {"provider": provider_name, "name": name, "read_after_restart": read_after_restart}
    account = client.post(_ACCOUNTS, body | {"api_key": read_secret("API key")})
    _print_machines([_with_machines(client, account)])


@provider.command(name="list")
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts, and their machines as they were last listed.

    \b
    Example:
      tailboard provider list
    """
    client = Client()
    found = [_with_machines(client, account) for account in client.items(_ACCOUNTS)]
    if as_json:
        print_json({"accounts": found})
        return
    _print_machines(found)
    if not found:
        click.echo("There are no accounts. Add one with `tailboard provider add`.", err=True)


@provider.command(name="add-host")
@click.argument("account")
@click.argument("machine")
@click.option("--name", default="", help="The host's name.  [default: from the machine's]")
@click.option(
    "--trust",
    default="",
    metavar="SHA256:…",
    help="Accept only the host key with this fingerprint.",
)
def add_host(account: str, machine: str, name: str, trust: str) -> None:
    """Add a running machine as a host.

    MACHINE is its id or name. The host key that it shows is remembered and printed. If a host
    already has the name that you give, it keeps its runs and moves to this machine.

    \b
    Example:
      tailboard provider add-host runpod my-pod
    """
    body = {"machine": machine, "name": name, "trust": trust}
    print_added(Client().post(f"{_path(account)}/hosts", body))


@provider.command(name="set")
@click.argument("account")
@click.option(
    "--new-key", is_flag=True, help="Ask for a new API key, or read it from standard input."
)
@click.option(
    "--read-after-restart/--no-read-after-restart", default=None, help=_READ_AFTER_RESTART
)
def change(account: str, new_key: bool, read_after_restart: bool | None) -> None:
    """Change an account's API key, or what happens after a restart.

    \b
    Example:
      tailboard provider set runpod --read-after-restart
    """
    if not new_key and read_after_restart is None:
        raise TailboardError("Give --new-key, --read-after-restart or --no-read-after-restart.")
    api_key = read_secret("API key") if new_key else None
    body = {"api_key": api_key, "read_after_restart": read_after_restart}
    Client().send("PATCH", _path(account), json=body)
    click.echo(f"Saved {account}.")


@provider.command()
@click.argument("account")
def remove(account: str) -> None:
    """Forget an account and its API key. Its hosts stay.

    \b
    Example:
      tailboard provider remove runpod
    """
    Client().send("DELETE", _path(account))
    click.echo(f"Removed {account}.")


def _with_machines(client: Client, account: dict[str, Any]) -> dict[str, Any]:
    return account | {"machines": list(client.items(f"{_path(account['name'])}/machines"))}


def _print_machines(accounts: list[dict[str, Any]]) -> None:
    rows = [
        [
            account["name"],
            *(machine[field] for field in ("id", "name", "state", "gpus")),
            dollars(price) if (price := machine["dollars_per_hour"]) else "",
            machine["host"] or "",
        ]
        for account in accounts
        for machine in account["machines"]
    ]
    if rows:
        print_table(["Account", "Id", "Machine", "State", "GPUs", "An hour", "Host"], rows)
    for account in accounts:
        if account["error"]:
            click.echo(f"{account['name']} may be out of date. {account['error']}", err=True)
        elif not account["machines"]:
            click.echo(f"{account['name']} has no machines.", err=True)
