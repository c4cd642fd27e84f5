"""`tailboard stop` and `tailboard restart`, and the commands that arm them."""

import time
from collections.abc import Callable
from typing import Any

import click

from dashboard.cli.client import push
from dashboard.cli.terminal import confirm, print_json, yes_option
from dashboard.cli.wording import state_label
from runs.errors import TailboardError
from runs.text import printable
from tailboard.client import Client, run_path

# It is added to the time that the trainer has to exit.
_WAIT_SECONDS = 300
_AT_WORK = ("approved", "stopping", "starting", "started")
_hours_option = click.option(
    "--hours", default=24.0, show_default=True, help="Hours until the arming expires."
)


def _stop_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("run"),
        yes_option,
        click.option("--reason", default="", help="Shown to the approver and in the audit log."),
        click.option(
            "--wait",
            "wait_seconds",
            type=int,
            metavar="SECONDS",
            help="How long the trainer has to exit after SIGTERM. The default is 60.",
        ),
        click.option("--kill", is_flag=True, help="Send SIGKILL if it has not exited by then."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@_stop_options
def stop(run: str, yes: bool, **body: Any) -> None:
    """Stop a run's trainer with SIGTERM, or cancel its Slurm job.

    This shows what would be done, and asks you to confirm. If you are an admin, the command waits
    until the trainer is gone. If you are an operator, the stop waits for an admin's approval.

    \b
    Examples:
      tailboard stop my-run
      tailboard stop my-run --wait 300 --kill --reason "it has diverged" --yes
    """
    _request("stop", run, body, yes)


@click.command()
@_stop_options
@click.option("--command", help="Run this in place of the trainer's own command. Admins only.")
@click.option("--folder", metavar="PATH", help="Run it in this folder. Admins only.")
@click.option("--output", metavar="PATH", help="Append its output to this file. Admins only.")
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    help="Set a variable that chooses its Python or GPUs. Repeat it for more. Admins only.",
)
@click.option("--push", "with_push", is_flag=True, help="Push the repo's values first.")
@click.option("--key", "keys", multiple=True, help="Push only this key first. Repeat it for more.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Push this value first, as a deliberate override. Repeat it for more.",
)
@click.option("--config", default="", metavar="PATH", help="The config, if the run has several.")
@push.trial_options
def restart(
    run: str,
    yes: bool,
    env: tuple[str, ...],
    with_push: bool,
    keys: tuple[str, ...],
    settings: tuple[str, ...],
    config: str,
    **body: Any,
) -> None:
    """Stop a run's trainer and start its command again, or requeue its Slurm job.

    This shows the command and the folder, and asks you to confirm. Tailboard cannot know whether
    the command resumes from a checkpoint. If you are an admin, the command waits until the new
    trainer has written a row. If you are an operator, the restart waits for an admin's approval.

    \b
    Examples:
      tailboard restart my-run
      tailboard restart my-run --push
      tailboard restart my-run --set batch_size=64 --trial
      tailboard restart my-run --command "python train.py --resume" --env CUDA_VISIBLE_DEVICES=1
    """
    trial = push.take_trial(body)
    if with_push or keys or settings:
        body["push"] = push.request_body(keys=keys, settings=settings, config=config) | trial
    elif trial:
        raise TailboardError("A trial judges a change of the config. Add --push, --key or --set.")
    if not all("=" in each for each in env):
        raise TailboardError("--env takes NAME=VALUE, such as CUDA_VISIBLE_DEVICES=1.")
    _request("restart", run, body | {"variables": dict(each.split("=", 1) for each in env)}, yes)


@click.command("stop-on-nan")
@click.argument("run")
@click.option("--metric", default="", help="By default, the run's main metric.")
@click.option("--rows", default=3, show_default=True, help="How many in a row must be NaN.")
@click.option("--kill", is_flag=True, help="Send SIGKILL if it has not exited after a minute.")
@_hours_option
@yes_option
def stop_on_nan(run: str, hours: float, yes: bool, **settings: Any) -> None:
    """Arm a stop for when a metric stays NaN or infinite.

    Only an admin can. `tailboard disarm` ends it.

    \b
    Examples:
      tailboard stop-on-nan my-run --metric loss --hours 72
    """
    _arm(f"{run_path(run)}/stop-on-nan", settings, {"expires_in_hours": hours}, yes)


@click.command("restart-after-crash")
@click.argument("run")
@click.option("--times", default=3, show_default=True, help="The most times that it may restart.")
@click.option("--cooldown", default=1.0, show_default=True, help="Minutes between two restarts.")
@_hours_option
@yes_option
def restart_after_crash(run: str, times: int, cooldown: float, hours: float, yes: bool) -> None:
    """Arm a restart for when the trainer crashes.

    Only an admin can, and only once `tailboard restart` has been seen to resume the run with its
    present command. `tailboard disarm` ends it.

    \b
    Examples:
      tailboard restart-after-crash my-run --times 5
    """
    limits = {"max_firings": times, "cooldown_minutes": cooldown, "expires_in_hours": hours}
    _arm(f"{run_path(run)}/restart-after-crash", {}, limits, yes)


def _arm(path: str, settings: dict[str, Any], limits: dict[str, Any], yes: bool) -> None:
    client = Client()
    preview = client.get(path, **settings)
    for line in preview["description"]:
        click.echo(printable(line))
    confirm("Arm this?", undone="Nothing was armed", yes=yes)
    made = client.post(f"{path}/arm", settings | limits | {"digest": preview["digest"]})
    waits = f"A second admin must now confirm it, at {client.url}/armings/."
    click.echo(
        printable(f"{'It is armed.' if made['state'] == 'armed' else waits} {made['limits']}")
    )


def _request(kind: str, run: str, body: dict[str, Any], yes: bool) -> None:
    client, path = Client(), f"{run_path(run)}/{kind}"
    body = {name: value for name, value in body.items() if value is not None}
    preview = client.post(f"{path}/preview", body)
    show(preview)
    confirm(f"Request this {kind}?", undone="Nothing was requested", yes=yes)
    report(client, client.post(path, body | {"digest": preview["digest"]}))


def show(action: dict[str, Any]) -> None:
    """Print a preview, or an action that waits for approval."""
    if action["push"]:
        push.show(action["push"] | {"warnings": []})
    for number, step in enumerate(action["steps"], 1):
        click.echo(printable(f"{number}. {step}"))
    facts = action["launch"] or {"command": action.get("trainer_command", "")}
    for name, text in facts.items():
        for line in text.splitlines() if name == "variables" else filter(None, [text]):
            click.echo(printable(f"   {name.capitalize().removesuffix('s') + ':':<10}{line}"))
    for warning in action["warnings"]:
        click.echo(f"Warning: {printable(warning)}", err=True)


def report(client: Client, action: dict[str, Any], *, as_json: bool = False) -> None:
    """Wait for the outcome of an approved action, and print it."""
    action = _wait_for_outcome(client, action)
    if as_json:
        print_json(action)
    title, state = f"{action['kind'].capitalize()} {action['id']}", action["state"]
    note = printable(action["note"])
    if state == "requested":
        outcome = "is requested. It waits for an admin's approval."
    elif state in ("stopped", "confirmed"):
        outcome = f"is {'done' if state == 'stopped' else state}. {note}"
    elif state == "started" and action["slurm_job"]:
        outcome = f"is under way. {note}"
    elif state in _AT_WORK:
        raise TailboardError(f"{title} has no outcome yet, and goes on in the background. {note}")
    else:
        raise TailboardError(f"{title} has ended as {state_label(state)}: {note}")
    if not as_json:
        click.echo(f"{title} {outcome}")
        click.echo(f"{client.url}/actions/{action['id']}/")


def _wait_for_outcome(client: Client, action: dict[str, Any]) -> dict[str, Any]:
    deadline, said = time.monotonic() + action["wait_seconds"] + _WAIT_SECONDS, ""
    # A requeued job can wait in Slurm's queue for days.
    at_work = _AT_WORK[:-1] if action["slurm_job"] else _AT_WORK
    while action["state"] in at_work and time.monotonic() < deadline:
        if action["note"] not in ("", said):
            click.echo(printable(said := action["note"]), err=True)
        time.sleep(0.25)
        action = client.get(f"/actions/{action['id']}")
    return action
