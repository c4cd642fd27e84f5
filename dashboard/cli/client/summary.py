"""`tailboard summary`: what ended and why, what is best, and what waits for you."""

from datetime import datetime, timedelta
from typing import Any

import click
import tzlocal

from dashboard.cli.durations import duration
from dashboard.cli.terminal import json_option, print_json
from runs.errors import TailboardError
from runs.text import printable
from tailboard.client import Client

_HEADINGS = {
    "waiting": "Waiting for a decision",
    "incidents": "Open incidents",
    "best": "Best",
    "ended": "Ended",
    "unfinished": "Not finished",
}
_MOST_LINES = 30


@click.command()
@click.option(
    "--since", type=duration, default="12h", show_default=True, metavar="DURATION",
    help="How far back to look, such as 90m, 12h or 3d.",
)  # fmt: skip
@click.option("--project", default="", metavar="NAME", help="Only the runs of this project.")
@click.option("--group", default="", metavar="NAME", help="Only the runs of this group.")
@click.option(
    "--email-at", type=click.DateTime(["%H:%M", "%I:%M%p", "%I:%M %p", "%I%p", "%I %p"]),
    metavar="HH:MM", help="From now on, email the summary to you each day at this time.",
)  # fmt: skip
@click.option(
    "--time-zone", default="", metavar="ZONE",
    help="For --email-at, such as Europe/Paris.  [default: this computer's]",
)  # fmt: skip
@click.option("--no-email", is_flag=True, help="Stop the daily email.")
@json_option
def summary(
    since: timedelta,
    project: str,
    group: str,
    email_at: datetime | None,
    time_zone: str,
    no_email: bool,
    as_json: bool,
) -> None:
    """Say what ended and why, what is best, and what waits for you.

    Requests and incidents are listed however old they are. Each daily email covers the time since
    the one before.

    \b
    Examples:
      tailboard summary --since 12h
      tailboard summary --email-at 08:00
      tailboard summary --no-email
    """
    if email_at and (no_email or group):
        raise TailboardError("--email-at cannot be combined with --no-email or --group.")
    if time_zone and not email_at:
        raise TailboardError("--time-zone is for --email-at.")
    client = Client()
    if email_at:
        _subscribe(client, email_at, time_zone, project, as_json)
    elif no_email:
        client.send("DELETE", "/me/summary-email")
        click.echo("null" if as_json else "You no longer get the daily summary.")
    else:
        found = client.summary(since / timedelta(hours=1), project=project, group=group)
        if as_json:
            print_json(found)
        else:
            _print(found)


def _print(found: dict[str, Any]) -> None:
    click.echo(found["headline"])
    for part, heading in _HEADINGS.items():
        if entries := found[part]:
            click.secho(f"\n{heading}", bold=True)
        for entry in entries[:_MOST_LINES]:
            click.echo(printable(f"  {entry['name']}: {entry['text']}"))
            if entry.get("may_decide"):
                command = "trial" if entry["kind"] == "trial" else f"approve {entry['kind']}"
                click.echo(f"    To review it: tailboard {command} {entry['id']}")
        if len(entries) > _MOST_LINES:
            click.echo(f"  … and {len(entries) - _MOST_LINES:,} more, which --json lists.")


def _subscribe(client: Client, at: datetime, zone: str, project: str, as_json: bool) -> None:
    zone = zone or tzlocal.get_localzone_name() or "UTC"
    body = {"at": f"{at:%H:%M}", "time_zone": zone, "project": project}
    daily = client.send("PUT", "/me/summary-email", json=body)
    if not daily["is_email_set_up"]:
        click.echo(f"Warning: email is not set up yet. See {client.url}/alerts/delivery/", err=True)
    if as_json:
        print_json(daily)
    else:
        click.echo(
            f"{daily['email']} gets the summary each day at {at:%H:%M}, {daily['time_zone']}."
        )
