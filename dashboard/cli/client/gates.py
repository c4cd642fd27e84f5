"""`tailboard gates`, `arm` and `disarm`, and `tailboard trial`."""

from typing import Any

import click

from dashboard.cli.terminal import confirm, json_option, print_json, yes_option
from dashboard.cli.wording import state_label
from runs.errors import TailboardError
from runs.text import counted, did_you_mean, figure, nearest, printable
from tailboard.client import Client, run_path

_MARKS = {True: "holds", False: "fails", None: "not known"}


@click.command()
@click.argument("run")
@click.option("--reset", metavar="GATE", help="Let this paused or done gate count again.")
@json_option
def gates(run: str, reset: str | None, as_json: bool) -> None:
    """Show how near each of a run's gates is to holding.

    \b
    Examples:
      tailboard gates my-run
      tailboard gates my-run --reset "three provinces are learned"
    """
    client, path = Client(), f"{run_path(run)}/gates"
    found = client.post(f"{path}/reset", {"gate": reset}) if reset else client.get(path)
    if as_json:
        print_json(found)
    elif not found:
        click.echo(f"The rules of {printable(run)} have no gates.", err=True)
    for gate in () if as_json else found:
        _show_gate(gate)


def _show_gate(gate: dict[str, Any]) -> None:
    streak = f"{gate['streak']} of {counted(gate['rows'], 'row')}"
    state = streak if gate["state"] == "counting" else state_label(gate["state"])
    arming = gate["arming"] or {"state": ""}
    armed = {"armed": ", armed", "pending": ", awaits a second admin"}.get(arming["state"], "")
    click.secho(printable(f"{gate['name']}: {state}{armed}"), bold=True)
    _indented(f"It sets {', '.join(gate['changes'])}.", gate["note"])
    if gate["latest"] and gate["state"] != "counting":
        _indented(f"The row on which it asked, at step {figure(gate['latest']['step'])}:")
    for reading in gate["latest"]["readings"] if gate["latest"] else ():
        _indented(f"{reading['condition']}: {_MARKS[reading['holds']]}. {reading['detail']}")
    if gate["streak"] and gate["state"] == "counting" and (row := gate["last_failure"]):
        details = " ".join(each["detail"] for each in row["readings"] if not each["holds"])
        _indented(f"It last failed at step {figure(row['step'])}: {details}")


def _indented(*lines: str) -> None:
    for line in filter(None, lines):
        click.echo(f"  {printable(line)}")


def _gate(client: Client, run: str, name: str) -> dict[str, Any]:
    found = {each["name"]: each for each in client.get(f"{run_path(run)}/gates")}
    if name not in found:
        hint = did_you_mean(nearest(name, found))
        raise TailboardError(printable(f"{run} has no gate named {name!r}.{hint}"))
    return dict(found[name])


@click.command()
@click.argument("run")
@click.argument("gate")
@click.option("--firings", default=1, show_default=True, help="The most times that it may act.")
@click.option("--cooldown", default=10.0, show_default=True, help="Minutes between two firings.")
@click.option("--hours", default=24.0, show_default=True, help="Hours until it expires.")
@click.option(
    "--bound",
    "bounds",
    multiple=True,
    type=(str, float, float),
    metavar="KEY LOW HIGH",
    help="The values allowed for a key that the gate computes. Repeat it for more.",
)
@yes_option
def arm(run: str, gate: str, yes: bool, **limits: Any) -> None:
    """Let a gate push without asking, within limits.

    Only an admin can. Where the run requires a second person, this asks for that person, who
    confirms by running the same command.

    \b
    Examples:
      tailboard arm my-run "three provinces are learned"
      tailboard arm my-run harder --firings 4 --bound difficulty 1 5 --hours 48
    """
    client = Client()
    found = _gate(client, run, gate)
    click.secho(printable(gate), bold=True)
    held = f"Once `{found['when']}` has held for {counted(found['rows'], 'row')} in a row"
    _indented(f"{held}, it sets {', '.join(found['changes'])}.", *found["trial_terms"])
    if (asked := found["arming"]) and asked["state"] == "pending":
        _indented(f"{asked['armed_by']} asks to arm it. {asked['limits']}")
        confirm("Confirm that request?", undone="Nothing was armed", yes=yes)
        made = client.post(f"/armings/{asked['id']}/confirm", {})
    else:
        confirm("Arm this gate?", undone="Nothing was armed", yes=yes)
        body = {
            "gate": gate,
            "digest": found["digest"],
            "max_firings": limits["firings"],
            "cooldown_minutes": limits["cooldown"],
            "expires_in_hours": limits["hours"],
            "bounds": {key: pair for key, *pair in limits["bounds"]},
        }
        made = client.post(f"{run_path(run)}/gates/arm", body)
    state = "It is armed." if made["state"] == "armed" else "A second admin must now confirm it."
    click.echo(printable(f"{state} {made['limits']}"))


@click.command()
@click.argument("run", required=False)
@click.argument("gate", required=False)
@click.option("--all", "everything", is_flag=True, help="Every run, and approved reverts too.")
def disarm(run: str | None, gate: str | None, everything: bool) -> None:
    """Disarm one gate, all of a run's gates and actions, or everything.

    \b
    Examples:
      tailboard disarm my-run harder
      tailboard disarm my-run
      tailboard disarm --all
    """
    if everything == bool(run):
        raise TailboardError("Name a run, or else give --all.")
    client = Client()
    if run is None:
        count = client.post("/armings/disarm", {})["disarmed"]
    else:
        armed = [_gate(client, run, gate)["arming"]] if gate else client.items("/armings", run=run)
        numbers = [each["id"] for each in armed if each]
        for each in numbers:
            client.post(f"/armings/{each}/disarm", {})
        count = len(numbers)
    click.echo(f"{counted(count, 'arming')} ended.")


@click.command()
@click.argument("push", type=int)
@click.option("--keep", is_flag=True, help="Keep the change, and end the trial if it is open.")
@json_option
def trial(push: int, keep: bool, as_json: bool) -> None:
    """Show the trial of a push: its conditions, before and after, and its verdict.

    \b
    Examples:
      tailboard trial 12
      tailboard trial 12 --keep
    """
    client, path = Client(), f"/pushes/{push}"
    found = (client.post(f"{path}/keep", {}) if keep else client.get(path))["trial"]
    if found is None:
        raise TailboardError(f"Push {push} has no trial.")
    if as_json:
        print_json(found)
        return
    rows = f"{found['rows_seen']} of {counted(found['rows'], 'row')}"
    click.secho(f"The trial of push {push}: {found['state']}, {rows}", bold=True)
    reverted = found["revert_id"] and f"Push {found['revert_id']} puts the old values back."
    kept = found["kept_by"] and f"{found['kept_by']} decided to keep the change."
    _indented(found["note"], found["caveat"], reverted, found["restart_note"])
    _indented(found["revert_note"], kept, found["checkpoint"])
    for each in found["conditions"]:
        role = "To pass" if each["role"] == "succeed" else "To abort"
        holds = "does not hold" if each["holds"] is False else _MARKS[each["holds"]]
        _indented(f"{role}, {each['condition']}: {holds}. {each['detail']}")
    _indented(*(each["sentence"] for each in found["comparisons"]))
