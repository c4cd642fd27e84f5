"""`tailboard watch` and `tailboard export`: start reading a run, and get its rows back out."""

import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from runs.discovery.patterns import is_pattern, split
from runs.errors import TailboardError
from tailboard.client import Client, run_path

_PROGRESS_SECONDS = 0.3
_STUCK_SECONDS = 60


def _absolute(path: str) -> str:
    # Links are not resolved, because one such as `latest` may point elsewhere tomorrow.
    return path and str(Path(path).expanduser().absolute())


def _with_absolute_paths(host: str, spec: dict[str, Any]) -> dict[str, Any]:
    """Make the paths on this computer absolute, because the server has another working folder."""
    if spec["repo"] and Path(spec["repo"]).expanduser().is_dir():
        spec["repo"] = os.path.normpath(_absolute(spec["repo"]))
    if host != "local":
        return spec
    first, *others = spec["logs"] or [""]

    def in_full(path: str) -> str:
        # With a pattern, a path is relative to each match, unless it begins as the pattern does.
        if is_pattern(first) and not path.removeprefix("./").startswith(f"{split(first)[0]}/"):
            return path
        # With a folder, it is relative to each run's, unless it names a file from here.
        if spec["folder"] and not Path(path).expanduser().exists():
            return path
        return _absolute(path)

    paths = {name: in_full(spec[name]) for name in ("config", "output", "heartbeat")}
    logs = [_absolute(first) if is_pattern(first) else in_full(first), *map(in_full, others)]
    return (
        spec | paths | {"logs": logs if spec["logs"] else [], "folder": _absolute(spec["folder"])}
    )


@click.command()
@click.argument("run")
@click.option(
    "--host", required=True, metavar="NAME",
    help="A name from `tailboard host add`, or `local` for the computer that runs Tailboard.",
)  # fmt: skip
@click.option(
    "--pid", type=click.IntRange(1), metavar="PID",
    help="A trainer from `tailboard scan`. Its files and repo are found, unless you give them.",
)  # fmt: skip
@click.option(
    "--folder", default="", metavar="PATH",
    help="A trainer's output folder on the host, or a folder of them. Its files are found.",
)  # fmt: skip
@click.option(
    "--log", "logs", multiple=True, metavar="PATH",
    help="A log of metrics on the host, or a pattern with * or **. Repeat it for more logs.",
)  # fmt: skip
@click.option("--config", default="", metavar="PATH", help="The trainer's config on the host.")
@click.option(
    "--repo", default="", metavar="URL_OR_FOLDER",
    help="A git URL, or a repo's folder on the computer that runs Tailboard.",
)  # fmt: skip
@click.option(
    "--repo-config", "repo_configs", multiple=True, metavar="PATH",
    help="The config in the repo. Repeat it for more: later files override earlier ones.",
)  # fmt: skip
@click.option("--ref", default="", help="The branch, tag or commit to use.  [default: HEAD]")
@click.option("--worktree", is_flag=True, help="Use the repo folder's files, committed or not.")
@click.option("--pin", is_flag=True, help="Keep comparing with this commit, not with later ones.")
@click.option(
    "--rules", default="", metavar="PATH",
    help="The rules file in the repo.  [default: tailboard.toml]",
)  # fmt: skip
@click.option(
    "--output", default="", metavar="PATH",
    help="The file on the host that holds what the trainer prints.",
)  # fmt: skip
@click.option(
    "--heartbeat", default="", metavar="PATH",
    help="A file on the host that the trainer keeps updating while it is alive.",
)  # fmt: skip
@click.option(
    "--slurm-job", default="", metavar="ID",
    help="The run's Slurm job. While it is queued, the run counts as waiting, not as stalled.",
)  # fmt: skip
@click.option(
    "--step-key", default="", metavar="KEY",
    help="The column that holds the step.  [default: detected]",
)  # fmt: skip
@click.option(
    "--format", "log_format", default="",
    help="The logs' format, as `tailboard inspect --help` lists them.  [default: detected]",
)  # fmt: skip
@click.option(
    "--line-pattern", default="", metavar="REGEX",
    help="For a text log: a regular expression with a named group for each metric.",
)  # fmt: skip
@click.option(
    "--project", default="", metavar="NAME",
    help="The run's project, which is made if need be.  [default: that of its repo]",
)  # fmt: skip
@click.option("--tag", "tags", multiple=True, help="A tag for the run. Repeat it for more tags.")
def watch(run: str, host: str, **spec: Any) -> None:
    """Start watching a training run.

    RUN is your own name for the run. The address of the run's page is printed.

    For a trainer that is running, give --pid, or --slurm-job, as `tailboard scan` shows it. To
    compare its config with a repo other than its clone, add --repo. For any other run, --folder or
    --log is enough to chart its metrics. To see drift too, add --config, --repo and --repo-config.

    If --folder holds several runs, RUN names their group, and each is named by what differs, such
    as lr=0.01,seed=2. Files and runs that appear later are added.

    If --log is a pattern, RUN names a group, and each matching log becomes a run that is named
    after its folder. Give the other paths on the host relative to a log's folder. A full path
    works too: --config /sweep/a/config.yaml means each run's own config.yaml.

    \b
    Examples:
      tailboard watch selfplay --host pod --pid 412 --repo .
      tailboard watch selfplay --host pod --log /workspace/losses.jsonl \\
          --config /workspace/config.yaml --repo . --repo-config configs/selfplay.yaml
      tailboard watch sweep --host login --log '/scratch/sweep/**/metrics.jsonl'
      tailboard watch bert --host pod --folder /workspace/out
    """
    if not (spec["logs"] or spec["folder"] or spec["pid"] or spec["slurm_job"]):
        raise TailboardError(
            f"Give --pid, --folder or --log. `tailboard scan {host}` lists the trainers."
        )
    if spec["ref"] and spec["worktree"]:
        raise TailboardError("Give either --ref or --worktree, not both.")
    client = Client()
    wanted = {"name": run, "host": host, "wait": False, **_with_absolute_paths(host, spec)}
    attached = client.post("/runs", wanted)
    # Many of the API's `warnings` only say how a path was understood, so they are shown as notes.
    for note in attached["warnings"]:
        click.echo(f"Note: {note}", err=True)
    home = f"{Path.home()}/"
    if host != "local" and any(warning.startswith(home) for warning in attached["warnings"]):
        click.echo("For the home folder on the host, quote the path: '~/…'.", err=True)
    for made in _all_runs_of(client, attached) if attached["waiting"] else attached["runs"]:
        click.echo(made["url"])


def _all_runs_of(client: Client, attached: dict[str, Any]) -> list[dict[str, Any]]:
    """Show the progress of a large group, whose runs a worker adds."""
    name, total = attached["group"], len(attached["runs"]) + attached["waiting"]
    click.echo(f"Adding {total:,} matches. This goes on if you press Ctrl+C.", err=True)
    group, shown, moved_at = attached, 0, time.monotonic()
    with click.progressbar(length=total, show_pos=True, file=sys.stderr) as bar:
        while group["waiting"] and time.monotonic() - moved_at < _STUCK_SECONDS:
            time.sleep(_PROGRESS_SECONDS)
            group = client.get(f"/groups/{quote(name, safe='')}")
            if (added := total - group["waiting"]) > shown:
                bar.update(added - shown)
                shown, moved_at = added, time.monotonic()
    if group["waiting"]:
        waiting = f"The last {group['waiting']:,} of the matches wait for a free worker."
        click.echo(f"Note: {waiting}", err=True)
    elif group["error"] and group["error"] not in attached["warnings"]:
        click.echo(f"Note: {group['error']}", err=True)
    runs: list[dict[str, Any]] = []
    wanted = {"group": name, "sort": "name", "limit": 1000}
    while page := client.get("/runs", offset=len(runs), **wanted)["items"]:
        runs += page
    return runs


@click.command()
@click.argument("run")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "jsonl"]),
    default="csv",
    show_default=True,
    help="CSV, or one JSON object per line.",
)
@click.option("--metric", default="", help="Print only this metric, as CSV.")
@click.option("--join-steps", is_flag=True, help="Print one row for each step, with all metrics.")
def export(run: str, kind: str, metric: str, join_steps: bool = False) -> None:
    """Print all of a run's rows, as CSV or JSON lines.

    The rows are in order, and no number is rounded. Rows whose steps were trained again after a
    resume are included. If the run has several logs, each row names its log.

    TensorBoard and MLflow write each metric in a row of its own. For those, use --join-steps. It
    gives each metric's last value at each step, and drops rows that were trained again.

    \b
    Examples:
      tailboard export my-run > my-run.csv
      tailboard export my-run --format jsonl | jq .loss
      tailboard export my-run --metric train/loss
      tailboard export my-run --join-steps
    """
    wanted = {"format": kind, "metric": metric, "join_steps": join_steps}
    for piece in Client().stream(f"{run_path(run)}/export", **wanted):
        sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
