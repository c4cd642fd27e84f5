"""`tailboard push`: show what a push would change, then request it."""

import time
from collections.abc import Callable
from typing import Any

import click

from dashboard.cli.terminal import confirm, print_json
from dashboard.cli.wording import reload_label, state_label
from runs.errors import TailboardError
from runs.text import printable
from tailboard.client import Client, run_path

_WAIT_SECONDS = 60
_TRIAL_OPTIONS = ("trial", "trial_rows", "succeed", "abort", "abort_rows", "revert")
_MARKS = {"removed": ("-", "red"), "added": ("+", "green")}


def trial_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--trial", is_flag=True, help="Judge the change by the rows that follow it."),
        click.option(
            "--trial-rows", type=int, help="How many rows the trial lasts.  [default: 50]"
        ),
        click.option(
            "--succeed", metavar="CONDITION", help="The trial passes if this holds at its end."
        ),
        click.option(
            "--abort",
            multiple=True,
            metavar="CONDITION",
            help="The trial fails as soon as this holds. Repeat it for more.",
        ),
        click.option(
            "--abort-rows", type=int, help="For how many rows in a row --abort must hold."
        ),
        click.option("--revert", is_flag=True, help="Put the old values back if the trial fails."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def take_trial(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the trial's options from a command's, and return them as part of a push's body."""
    return _trial(**{name: options.pop(name) for name in _TRIAL_OPTIONS})


@click.command()
@click.argument("run")
@click.option("--key", "keys", multiple=True, help="Push only this key. Repeat it for more.")
@click.option("--prune", is_flag=True, help="Also remove keys that only the host's config has.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
@click.option("--reason", default="", help="A reason, shown to the approver and in the audit log.")
@click.option(
    "--config",
    default="",
    metavar="PATH",
    help="The config's path on the host, if the run has several.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Write this value in place of the repo's, as a deliberate override. Repeat it for more.",
)
@click.option(
    "--whole-file", is_flag=True, help="Replace the host's file with the repo's, comments included."
)
@click.option(
    "--restore",
    is_flag=True,
    help="Put back the last valid config, if the host's is missing or does not parse.",
)
@trial_options
def push(run: str, yes: bool, reason: str, **what: Any) -> None:
    """Write the repo's values to a run's config.

    This shows what would change in the config file on the host, and asks you to confirm. If you are
    an admin, the file is written at once, and the command waits until it is. If you are an
    operator, the push waits for an admin's approval.

    \b
    Examples:
      tailboard push my-run
      tailboard push my-run --key max_turns --yes
      tailboard push my-run --set optim.lr=1e-4 --reason "loss is unstable"
      tailboard push my-run --set optim.lr=1e-2 --trial --revert
    """
    trial = take_trial(what)
    client, body = Client(), request_body(**what) | trial
    preview = client.post(f"{run_path(run)}/pushes/preview", body)
    show(preview)
    confirm("Request this push?", undone="Nothing was requested", yes=yes)
    confirmed = {"reason": reason, "digest": preview["digest"]}
    report(client, client.post(f"{run_path(run)}/pushes", body | confirmed))


def report(client: Client, made: dict[str, Any], *, as_json: bool = False) -> None:
    """Wait for an approved push to be written, and print how it went."""
    made = _wait_until_written(client, made)
    if as_json:
        print_json(made)
    state, note = state_label(made["state"]), printable(made["note"])
    if made["state"] in ("stale", "failed", "rejected", "cancelled", "expired"):
        raise TailboardError(f"Push {made['id']} is {state}: {note}")
    if made["state"] in ("approved", "writing"):
        raise TailboardError(
            f"Push {made['id']} is still {state}, and not yet written. {note}".strip()
        )
    if made["reload"] == "failed":
        steps = [event for event in made["timeline"] if event["action"] == "push.reload_failed"]
        cause = printable(steps[-1]["detail"])
        raise TailboardError(f"Push {made['id']} is written, but its reload step failed: {cause}")
    waits = "It waits for an admin's approval." if state == "requested" else note
    if not as_json:
        click.echo(f"Push {made['id']} is {state}. {waits}".strip())
        click.echo(f"{client.url}/pushes/{made['id']}/")


def request_body(
    keys: tuple[str, ...],
    config: str,
    settings: tuple[str, ...],
    prune: bool = False,
    whole_file: bool = False,
    restore: bool = False,
) -> dict[str, Any]:
    if sum(map(bool, [keys or prune, settings, whole_file, restore])) > 1:
        raise TailboardError(
            "These options cannot be combined. Use --key and --prune, or else only one of "
            "--set, --whole-file and --restore."
        )
    if not all("=" in setting for setting in settings):
        raise TailboardError("--set takes KEY=VALUE, such as optim.lr=1e-4.")
    return {
        "config": config,
        "kind": "file" if whole_file else "restore" if restore else "repo",
        "keys": list(keys) or None,
        "prune": prune,
        "values": dict(setting.split("=", 1) for setting in settings) or None,
    }


def _trial(
    trial: bool,
    trial_rows: int | None,
    succeed: str | None,
    abort: tuple[str, ...],
    abort_rows: int | None,
    revert: bool,
) -> dict[str, Any]:
    """Any one of these options asks for a trial."""
    if abort_rows is not None and not abort:
        raise TailboardError("--abort-rows needs a condition. Add --abort.")
    aborts = [{"when": each, "rows": 1 if abort_rows is None else abort_rows} for each in abort]
    table = {
        "rows": trial_rows,
        "succeed": succeed,
        "abort": aborts or None,
        "revert": revert or None,
    }
    given = {name: value for name, value in table.items() if value is not None}
    return {"trial": given} if trial or given else {}


def show(preview: dict[str, Any]) -> None:
    click.secho(printable(f"{preview['host']}:{preview['path']}"), bold=True)
    for change in preview["changes"]:
        old, new = (
            "(not set)" if change[side] is None else change[side] for side in ("old", "new")
        )
        click.echo(
            printable(f"  {change['key']}: {old} → {new}  ({reload_label(change['reload'])})")
        )
    click.echo()
    for line in preview["lines"]:
        mark, colour = _MARKS.get(line["kind"], (" ", None))
        text = line["text"] or "…" if line["kind"] == "gap" else line["text"]
        click.secho(f"{mark} {printable(text)}", fg=colour)
    click.echo()
    if preview["reload_step"]:
        click.echo(printable(f"After the write: {preview['reload_step']}."))
    for line in preview["trial_terms"]:
        click.echo(printable(line))
    for warning in preview["warnings"]:
        click.echo(f"Warning: {printable(warning)}", err=True)


def _is_under_way(made: dict[str, Any]) -> bool:
    return made["state"] in ("approved", "writing") or made["reload"] in ("due", "running")


def _wait_until_written(client: Client, made: dict[str, Any]) -> dict[str, Any]:
    deadline = time.monotonic() + _WAIT_SECONDS
    while _is_under_way(made) and time.monotonic() < deadline:
        time.sleep(0.25)
        made = client.get(f"/pushes/{made['id']}")
    return made
