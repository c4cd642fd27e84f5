import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from dashboard.cli.client import Client, run_path
from runs.errors import TailboardError
from runs.text import counted, printable

IN_SYNC, WRONG, UNKNOWN = 0, 1, 2
_FIRST_READ_SECONDS = 15


def exit_status(run: dict[str, Any]) -> int:
    state = run["drift"]["state"]
    if state in ("drifted", "invalid", "missing") or run["problems"]:
        return WRONG
    return IN_SYNC if state == "in_sync" else UNKNOWN


def _overall(runs: list[dict[str, Any]]) -> int:
    """A finished run, or one with no config, should not hold up the next launch."""
    gating = [r for r in runs if r["activity"] != "finished"]
    statuses = {
        exit_status(r) for r in gating if r["drift"]["state"] != "unwatched" or r["problems"]
    }
    return WRONG if WRONG in statuses else max(statuses, default=IN_SYNC)


def _with_latest_commit(client: Client, name: str) -> dict[str, Any]:
    """A commit made a moment ago must not pass the gate. A viewer gets the last poll's word."""
    with suppress(TailboardError):
        client.post(f"{run_path(name)}/drift/refresh")
    deadline = time.monotonic() + _FIRST_READ_SECONDS
    run: dict[str, Any] = client.get(run_path(name))
    while _is_about_to_be_read(run) and time.monotonic() < deadline:
        time.sleep(0.3)
        run = client.get(run_path(name))
    return run


def _is_about_to_be_read(run: dict[str, Any]) -> bool:
    """As when a launch script asks straight after `watch`."""
    age = datetime.now(UTC) - datetime.fromisoformat(run["created_at"])
    answers = run["connection"] in ("connecting", "connected")
    return run["drift"]["state"] == "unknown" and answers and age < timedelta(minutes=1)


def _every_run(client: Client) -> list[dict[str, Any]]:
    names: list[str] = []
    while page := client.get("/runs", sort="name", offset=len(names), limit=1000)["items"]:
        names += [run["name"] for run in page]
    return [client.get(run_path(name)) for name in names]


def _change_line(change: dict[str, Any]) -> str:
    repo, live = (change[side] or "unset" for side in ("repo", "live"))
    deliberate = ", a deliberate override" if change["override"] else ""
    return f"{change['key']}: repo {repo}, live {live} ({change['reload']}{deliberate})"


def _lines(run: dict[str, Any]) -> list[str]:
    drift = run["drift"]
    facts = [drift["state"].replace("_", " "), run["activity"], counted(run["rows"], "row")]
    if run["step"] is not None:
        facts.append(f"step {run['step']:,}")
    if run["bad_rows"]:
        facts.append(counted(run["bad_rows"], "bad row"))
    if run["backfill"] is not None:
        facts.append(f"reading history: {run['backfill']:.0%}")
    details = [
        *map(_change_line, drift["changes"]),
        *run["problems"],
        *run["errors"],
        *drift["notes"],
    ]
    if drift["compared"]:
        details.append(f"{counted(drift['compared'], 'key')} compared, {drift['skipped']} skipped")
    return [f"{run['name']}: {', '.join(facts)}", *(f"  {detail}" for detail in details)]


@click.command()
@click.argument("run", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print the API's reply; a list without RUN.")
def status(run: str | None, as_json: bool) -> None:
    """Say whether a run trains on the repo's config, as a gate for scripts.

    Exits 0 in sync; 1 on drift, an invalid or missing config, contradicting evidence, a failed
    rule or a pending restart; 2 when it is not known. Without RUN, it is the worst of the
    unfinished runs that have a config.

    \b
    Examples:
      tailboard status
      tailboard status selfplay && ./launch-evaluation.sh
      tailboard status selfplay --json | jq .drift.changes
    """
    client = Client()
    runs = [_with_latest_commit(client, run)] if run else _every_run(client)
    if as_json:
        click.echo(json.dumps(runs[0] if run else runs, indent=2))
    elif runs:
        click.echo("\n".join(printable(line) for one in runs for line in _lines(one)))
    else:
        click.echo("No runs are watched; add one with `tailboard watch`.", err=True)
    code = exit_status(runs[0]) if run else _overall(runs)
    if code == UNKNOWN:
        cause = (
            "no config is compared with a repo"
            if run and runs[0]["drift"]["state"] == "unwatched"
            else "a side of the config cannot be read now"
        )
        click.echo(f"Drift is unknown: {cause}.", err=True)
    sys.exit(code)
