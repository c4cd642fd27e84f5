import os
from pathlib import Path
from typing import Any

import click

from dashboard.cli.client import Client
from runs.errors import TailboardError
from runs.patterns import is_pattern


def _absolute(path: str) -> str:
    # Links stay as typed: `latest` may point elsewhere tomorrow.
    return path and str(Path(path).expanduser().absolute())


def _from_here(host: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The server has another working folder, so paths on this computer go in full."""
    if spec["repo"] and Path(spec["repo"]).expanduser().is_dir():
        spec["repo"] = os.path.normpath(_absolute(spec["repo"]))
    if host != "local":
        return spec
    first, *others = spec["logs"]
    if is_pattern(first):
        return spec | {"logs": [_absolute(first), *others]}
    paths = {name: _absolute(spec[name]) for name in ("config", "output", "heartbeat")}
    return spec | paths | {"logs": [_absolute(log) for log in spec["logs"]]}


@click.command()
@click.argument("run")
@click.option("--host", required=True, help="A name from `tailboard host add`, or `local`.")
@click.option(
    "--log", "logs", multiple=True, required=True, metavar="PATH",
    help="A log on the host, or a pattern with * or **. Repeatable.",
)  # fmt: skip
@click.option("--config", default="", metavar="PATH", help="The live config on the host.")
@click.option("--repo", default="", metavar="URL_OR_FOLDER", help="The git repo.")
@click.option(
    "--repo-config", "repo_configs", multiple=True, metavar="PATH",
    help="The config in the repo. Repeat it for layers, lowest first.",
)  # fmt: skip
@click.option("--ref", default="", help="A branch, tag or commit.  [default: HEAD]")
@click.option("--worktree", is_flag=True, help="Compare with the repo's uncommitted files.")
@click.option("--pin", is_flag=True, help="Stay on the commit that the ref names now.")
@click.option("--rules", default="", metavar="PATH", help="In the repo.  [default: tailboard.toml]")
@click.option("--output", default="", metavar="PATH", help="The trainer's text log on the host.")
@click.option("--heartbeat", default="", metavar="PATH", help="A file that it touches while alive.")
@click.option("--slurm-job", default="", metavar="ID", help="While queued, the run is waiting.")
@click.option("--step-key", default="", metavar="KEY", help="The step's name.  [default: detected]")
@click.option("--format", "log_format", default="", help="The logs' format.  [default: detected]")
@click.option("--line-pattern", default="", metavar="REGEX", help="Named groups, for text logs.")
def watch(run: str, host: str, **spec: Any) -> None:
    """Start following a run, and print its page's address.

    With a pattern, RUN names a group, and each match becomes a run named for its folder. The
    other paths on the host are then relative to each log.

    \b
    Examples:
      tailboard watch selfplay --host pod --log /workspace/losses.jsonl \\
          --config /workspace/config.yaml --repo . --repo-config configs/selfplay.yaml
      tailboard watch sweep --host login --log '/scratch/sweep/**/metrics.jsonl'
      tailboard watch selfplay --host pod --log /workspace    # lists the folder's logs
    """
    if spec["ref"] and spec["worktree"]:
        raise TailboardError("Give either --ref or --worktree, not both.")
    client = Client()
    attached = client.post("/runs", {"name": run, "host": host, **_from_here(host, spec)})
    for warning in attached["warnings"]:
        click.echo(f"Warning: {warning}", err=True)
    home = f"{Path.home()}/"
    if host != "local" and any(warning.startswith(home) for warning in attached["warnings"]):
        click.echo("For the home folder on the host, quote the path: '~/…'.", err=True)
    for made in attached["runs"]:
        click.echo(made["url"])
