"""`tailboard requests`, `approve`, `reject` and `rollback`: decide on what was requested."""

import re
from typing import Any

import click

from dashboard.cli.client import actions, push
from dashboard.cli.terminal import (
    aside_from_json,
    confirm,
    json_option,
    print_json,
    print_table,
    yes_option,
)
from dashboard.cli.wording import ago, state_label
from runs.errors import Conflict, NotFound, TailboardError
from runs.text import first_few, printable
from tailboard.client import Client

_request_argument = click.argument("words", nargs=-1, required=True, metavar="[KIND] NUMBER")


def _find(client: Client, words: tuple[str, ...]) -> tuple[str, str, dict[str, Any]]:
    """The request's name, such as "push 7", its path in the API, and the request."""
    typed = re.fullmatch(r"(push|stop|restart)?[ #-]*([0-9]{1,18})", " ".join(words).lower())
    if not typed:
        raise TailboardError(
            "Name a request as `tailboard requests` lists it, such as push 7, stop 3 or restart 4."
        )
    kind, number = typed[1] or "push", int(typed[2])
    path = f"/{'pushes' if kind == 'push' else 'actions'}/{number}"
    found = client.get(path)
    if kind not in ("push", found["kind"]):
        raise NotFound(f"There is no {kind} {number}, but there is a {found['kind']} {number}.")
    return f"{kind} {number}", path, found


@click.command()
@click.argument("run", default="")
@click.option("--all", "with_decided", is_flag=True, help="Also list those that no longer wait.")
@json_option
def requests(run: str, with_decided: bool, as_json: bool) -> None:
    """List the pushes, stops and restarts that wait for approval, newest first.

    \b
    Examples:
      tailboard requests
      tailboard requests my-run --all --json
    """
    client, wanted = Client(), {"run": run, "state": "" if with_decided else "requested"}
    if run:
        client.run(run)
    found = [
        {"request": f"push {each['id']}", **each} for each in client.items("/pushes", **wanted)
    ]
    found += [
        {"request": f"{each['kind']} {each['id']}", **each}
        for each in client.items("/actions", **wanted)
    ]
    found.sort(key=lambda each: each["requested_at"], reverse=True)
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["request", "run", "state", "by", "asked", "keys", "reason"], map(_cells, found)
        )
    else:
        click.echo("There are no requests." if with_decided else "Nothing waits.", err=True)


def _requester(request: dict[str, Any]) -> str:
    if request.get("gate"):
        return f"The gate “{request['gate']}”"
    return (
        "Tailboard" if request.get("is_automatic") else request["requested_by"] or "A former user"
    )


def _cells(request: dict[str, Any]) -> list[str]:
    return [
        request["request"],
        request["run"],
        state_label(request["state"]),
        _requester(request),
        ago(request["requested_at"]),
        first_few([change["key"] for change in request.get("changes", ())], 3),
        request["reason"],
    ]


@click.command()
@_request_argument
@click.option(
    "--digest", default="", help="Approve only if the request has this digest, as seen earlier."
)
@yes_option
@json_option
def approve(words: tuple[str, ...], digest: str, yes: bool, as_json: bool) -> None:
    """Approve a push, a stop or a restart.

    This shows what would be done, asks you to confirm, and waits for the outcome. KIND is push,
    stop or restart, and is push by default.

    \b
    Examples:
      tailboard approve 7
      tailboard approve restart 3 --yes --json
    """
    client = Client()
    name, path, found = _find(client, words)
    if found["state"] != "requested":
        raise Conflict(f"Nothing was approved, because {name} is {state_label(found['state'])}.")
    command = push if name.startswith("push") else actions
    with aside_from_json(as_json):
        who, why = _requester(found), found["reason"]
        click.echo(
            printable(f"{who} asks for {name} of {found['run']}{f': {why}' if why else '.'}")
        )
        command.show(found)
    confirm(f"Approve {name}?", undone="Nothing was approved", yes=yes)
    approved = client.post(f"{path}/approve", {"digest": digest or found["digest"]})
    command.report(client, approved, as_json=as_json)


@click.command()
@_request_argument
@click.option("--reason", required=True, help="Why, for whoever asked and for the audit log.")
@json_option
def reject(words: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Reject a push, a stop or a restart.

    KIND is push, stop or restart, and is push by default.

    \b
    Examples:
      tailboard reject 7 --reason "Wait for the evaluation."
      tailboard reject stop 3 --reason "It has recovered."
    """
    client = Client()
    name, path, _ = _find(client, words)
    rejected = client.post(f"{path}/reject", {"reason": reason})
    if as_json:
        print_json(rejected)
    else:
        click.echo(f"{name.capitalize()} is rejected.")


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="PUSH_NUMBER")
@click.option("--reason", default="", help="A reason, shown to the approver and in the audit log.")
@yes_option
@json_option
def rollback(words: tuple[str, ...], reason: str, yes: bool, as_json: bool) -> None:
    """Put back the values that a push replaced.

    The rollback is a new push. An admin's is written at once, and an operator's waits for approval.

    \b
    Examples:
      tailboard rollback 7
      tailboard rollback 7 --reason "The loss went up." --yes
    """
    client = Client()
    name, path, _ = _find(client, words)
    if not name.startswith("push"):
        raise TailboardError("Only a push can be rolled back.")
    preview = client.post(f"{path}/rollback/preview")
    with aside_from_json(as_json):
        push.show(preview)
    confirm("Request this rollback?", undone="Nothing was requested", yes=yes)
    made = client.post(f"{path}/rollback", {"reason": reason, "digest": preview["digest"]})
    push.report(client, made, as_json=as_json)
