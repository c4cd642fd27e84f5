"""`tailboard status`: each run's drift, evidence and trainer, with an exit code for scripts."""

import json
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from dashboard.cli.wording import reload_label, state_label
from runs.errors import TailboardError
from runs.secrets import MASK
from runs.text import counted, first_few, printable
from tailboard.client import Client, run_path

IN_SYNC, WRONG, UNKNOWN = 0, 1, 2
_FIRST_READ_SECONDS = 15
_QUIET_SECONDS = 10
_STILL_FETCHING = "Tailboard is still fetching the run's repo. This can take a few minutes."
_UNREAD_EVIDENCE = "No new rows can be read, so it is not known which values the trainer uses."
_DRIFT_LABELS = {
    "in_sync": "in sync with the repo",
    "drifted": "drifted from the repo",
    "unknown": "drift is not known",
}


def exit_status(run: dict[str, Any]) -> int:
    state = run["drift"]["state"]
    problems = [problem for problem in run["problems"] if problem != run.get("evidence_error")]
    if state in ("drifted", "invalid", "missing") or problems:
        return WRONG
    is_known = state == "in_sync" and not run["problems"]
    return IN_SYNC if is_known and not _has_unread_evidence(run) else UNKNOWN


def _has_unread_evidence(run: dict[str, Any]) -> bool:
    """A run's evidence is stale while its log cannot be read."""
    is_stale = run.get("activity") == "unknown" and bool(run["evidence"] and run["log_errors"])
    return is_stale and run["drift"]["state"] == "in_sync"


def _fails_strictly(run: dict[str, Any]) -> bool:
    return bool(run["incidents"]) or run["trainer"]["state"] in ("crashed", "ended")


def _overall(runs: list[dict[str, Any]], *, strict: bool = False) -> int:
    """A finished run, or one with no config, should not hold up the next launch."""
    gating = [r for r in runs if r["activity"] != "finished"]
    if strict and any(map(_fails_strictly, gating)):
        return WRONG
    statuses = {
        exit_status(r) for r in gating if r["drift"]["state"] != "unwatched" or r["problems"]
    }
    return WRONG if WRONG in statuses else max(statuses, default=IN_SYNC)


def _with_latest_commit(client: Client, name: str) -> dict[str, Any]:
    """Read the repo first, so that a commit made a moment ago counts.

    A viewer may not ask for that, and gets the result of the last poll.
    """
    waiting = threading.Timer(_QUIET_SECONDS, click.echo, [_STILL_FETCHING], {"err": True})
    waiting.daemon = True
    waiting.start()
    with suppress(TailboardError):
        client.post(f"{run_path(name)}/drift/refresh")
    waiting.cancel()
    deadline = time.monotonic() + _FIRST_READ_SECONDS
    run: dict[str, Any] = client.get(run_path(name))
    while _is_about_to_be_read(run) and time.monotonic() < deadline:
        time.sleep(0.3)
        run = client.get(run_path(name))
    return run


def _is_about_to_be_read(run: dict[str, Any]) -> bool:
    """Whether the run is too new to have been read, as when a script asks right after `watch`."""
    age = datetime.now(UTC) - datetime.fromisoformat(run["created_at"])
    answers = run["connection"] in ("connecting", "connected")
    return run["drift"]["state"] == "unknown" and answers and age < timedelta(minutes=1)


def _every_run(client: Client, *, brief: bool) -> tuple[list[dict[str, Any]], set[str]]:
    """The runs, and the names of those that have a live config but no repo."""
    runs: list[dict[str, Any]] = []
    without_repo: set[str] = set()
    while True:
        page = client.get("/status", sort="name", offset=len(runs), limit=1000, brief=brief)
        runs += page["items"]
        without_repo.update(page["without_repo"])
        if len(runs) >= page["count"]:
            return runs, without_repo


def _one_run(client: Client, name: str) -> tuple[list[dict[str, Any]], set[str]]:
    """As `_every_run`."""
    run = _with_latest_commit(client, name)
    is_unwatched = run["drift"]["state"] == "unwatched" and run["drift"]["notes"]
    configs = client.get(f"{run_path(name)}/configs")["items"] if is_unwatched else []
    return [run], {run["name"] for config in configs if config["path"]}


def _change_line(change: dict[str, Any], *, is_finished: bool = False) -> str:
    repo, live = (_value(change[side]) for side in ("repo", "live"))
    values = f"{repo} in the repo, {live} on the host"
    if repo == live == MASK:
        values = "a secret value that differs between the repo and the host"
    if change.get("live_in_use"):
        remarks = [f"the trainer {'used' if is_finished else 'uses'} the host's value"]
    else:
        remarks = [] if is_finished else [reload_label(change["reload"])]
    if change.get("reverted"):
        remarks.append("the repo's value was reverted after a failed trial")
    elif change["override"]:
        remarks.append("the host's value is a deliberate override")
    return f"{change['key']}: {values}" + (f" ({'; '.join(remarks)})" if remarks else "")


def _code_lines(run: dict[str, Any]) -> list[str]:
    if not (code := run.get("code", {})).get("commit"):
        return []
    line = f"The trainer started on commit {code['commit'][:7]}"
    if code["uncommitted_files"]:
        line += f", with uncommitted changes in {counted(code['uncommitted_files'], 'file')}"
    if files := code.get("outdated"):
        differ = f"{first_few(files, 3)} differ{'s' if len(files) == 1 else ''}"
        line += (
            f". That is {counted(code['commits_behind'], 'commit')} behind the repo, where {differ}"
        )
    if code["changed"]:
        line += f". Changed on the host since then: {first_few(code['changed'], 3)}"
    return [f"{line}."]


def _flag_line(flag: dict[str, Any]) -> str:
    sides = {"in the repo": flag["repo"], "on the host": flag["live"]}
    others = [f"{_value(value)} {where}" for where, value in sides.items() if value is not None]
    return (
        f"{flag['key']}: {flag['value']} from the launch flag {flag['flag']} ({', '.join(others)})"
    )


def _value(text: str | None) -> str:
    return "not set" if text is None else text or "empty"


def _drift_label(run: dict[str, Any], without_repo: set[str]) -> str:
    drift = run["drift"]
    if run["name"] in without_repo:
        return "no repo to compare with"
    if drift["state"] == "in_sync" and run["problems"]:
        return f"{counted(len(run['problems']), 'problem')} although the config file is in sync"
    if drift["state"] == "in_sync" and run.get("unconfirmed_keys"):
        return "the config file is in sync but has changed since the trainer started"
    if drift["state"] == "drifted" and all(each["override"] for each in drift["changes"]):
        return "the config differs from the repo by deliberate overrides"
    if drift["state"] == "drifted" and run["activity"] == "finished":
        return "the config file had drifted from the repo by the end"
    return _DRIFT_LABELS.get(drift["state"]) or state_label(drift["state"])


def _activity(run: dict[str, Any]) -> str:
    state = run["trainer"]["state"]
    if state in ("crashed", "ended") or (state, run["activity"]) == ("completed", "finished"):
        return f"the trainer has {state}"
    if run["activity"] == "unknown":
        return "not known whether the run is active"
    return f"the run is {run['activity']}"


def _trainer_lines(run: dict[str, Any]) -> list[str]:
    trainer = run["trainer"]
    if trainer["state"] == "running":
        name = (
            f"process {trainer['pid']}" if trainer["pid"] else f"Slurm job {trainer['slurm_job']}"
        )
        return [f"The trainer is running, as {name}."]
    if trainer["state"] == "unknown":
        is_over = run["activity"] == "finished"
        return [] if is_over else [f"The trainer's state is unknown. {trainer['why_unknown']}"]
    return [trainer["cause"]]


def _lines(run: dict[str, Any], without_repo: set[str]) -> list[str]:
    drift = run["drift"]
    facts = [
        _drift_label(run, without_repo),
        _activity(run),
        counted(run["rows"], "row"),
    ]
    if run["step"] is not None:
        facts.append(f"{run.get('step_unit', 'step')} {run['step']:,}")
    if run["bad_rows"]:
        facts.append(counted(run["bad_rows"], "unreadable row"))
    if run["backfill"] is not None:
        facts.append(f"reading the log's history: {run['backfill']:.0%}")
    details = [
        *_trainer_lines(run),
        *_code_lines(run),
        *(
            _change_line(each, is_finished=run["activity"] == "finished")
            for each in drift["changes"]
        ),
        *(
            [*map(_flag_line, run["trainer"]["flag_details"])]
            or run["trainer"].get("overrides", ())
        ),
        *(
            f"{key} changed after the trainer started, and is not known to be in use. If the "
            "trainer reads its config only once, restart it."
            for key in run.get("unconfirmed_keys", ())
        ),
        *run["problems"],
        *(f"Open incident: {incident['title']}" for incident in run["incidents"]),
        *run.get("unevaluated_rules", ()),
        *run["errors"],
        *run.get("log_warnings", ()),
        *drift["notes"],
    ]
    if drift["compared"]:
        details.append(f"{counted(drift['compared'], 'key')} compared, {drift['skipped']} skipped")
    return [f"{run['name']}: {', '.join(facts)}", *(f"  {detail}" for detail in details)]


@click.command()
@click.argument("run", required=False)
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON: one run, or a list if RUN is left out."
)
@click.option(
    "--strict",
    is_flag=True,
    help="Also exit with 1 for any open incident, and for a trainer that crashed or ended.",
)
def status(run: str | None, as_json: bool, strict: bool = False) -> None:
    """Say whether runs train on the repo's config.

    The exit code lets a script decide whether to go on. It is 0 if the run's config is in sync with
    the repo. It is 1 if the config has drifted, is invalid or is missing, if the metrics contradict
    it, if a rule fails, if a change awaits a restart, or if the run has two trainers or one on
    another config file. It is 2 if the host, the repo or the log that has the evidence cannot be
    read. A rule that cannot be evaluated is printed, and does not change the exit code. A trainer
    that is gone changes it only with --strict, so that a script can check a run before its start.

    Without RUN, every run is listed, and the exit code is that of the worst unfinished run that has
    a config.

    \b
    Examples:
      tailboard status
      tailboard status selfplay && ./launch-evaluation.sh
      tailboard status selfplay --strict || ./page-me.sh
      tailboard status selfplay --json | jq .drift.changes
    """
    client = Client()
    runs, without_repo = _one_run(client, run) if run else _every_run(client, brief=not as_json)
    if as_json:
        click.echo(json.dumps(runs[0] if run else runs, indent=2))
    elif runs:
        click.echo("\n".join(printable(line) for one in runs for line in _lines(one, without_repo)))
    else:
        click.echo("No runs are watched. Add one with `tailboard watch`.", err=True)
    if run:
        code = WRONG if strict and _fails_strictly(runs[0]) else exit_status(runs[0])
    else:
        code = _overall(runs, strict=strict)
    if code == UNKNOWN and any(one.get("evidence_error") for one in runs):
        click.echo(
            "It is not known which values the trainer uses, because checking the evidence failed.",
            err=True,
        )
    elif code == UNKNOWN and any(map(_has_unread_evidence, runs)):
        click.echo(_UNREAD_EVIDENCE, err=True)
    elif code == UNKNOWN:
        cause = (
            "no config is compared with a repo. That needs a repo, and a config file on the host: "
            "see `tailboard watch --help`"
            if run and runs[0]["drift"]["state"] == "unwatched"
            else "a config cannot be read now, as the lines above say"
        )
        click.echo(f"Drift is not known, because {cause}.", err=True)
    sys.exit(code)
