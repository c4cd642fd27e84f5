import sys

import click

from dashboard.cli.client import Client, run_path


@click.command()
@click.argument("run")
@click.option("--format", "kind", type=click.Choice(["csv", "jsonl"]), default="csv")
@click.option("--metric", default="", help="Only this metric's points, as CSV.")
def export(run: str, kind: str, metric: str) -> None:
    """Print every stored row of RUN, in order, with every number exact.

    Superseded rows are included. Where the run has several logs, each row names its own.

    \b
    Examples:
      tailboard export my-run > my-run.csv
      tailboard export my-run --format jsonl | jq .loss
      tailboard export my-run --metric train/loss
    """
    for piece in Client().stream(f"{run_path(run)}/export", format=kind, metric=metric):
        sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
