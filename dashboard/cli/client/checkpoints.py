"""`tailboard checkpoints`: list what a run's trainer has saved."""

from collections.abc import Iterator
from typing import Any

import click

from dashboard.cli.terminal import json_option, print_json, print_table
from runs.text import byte_size, number, printable
from tailboard.client import Client, run_path


@click.command()
@click.argument("run")
@click.option("--metric", default="", help="Show this metric instead of the run's main one.")
@click.option(
    "--direction",
    type=click.Choice(["min", "max"]),
    help="Whether the lowest or the highest value is best. By default the metric's name decides.",
)
@json_option
def checkpoints(run: str, metric: str, direction: str | None, as_json: bool) -> None:
    """List a run's checkpoints, with the step, the size and a metric's value of each.

    The best one is marked, as are the last one before each change of the config and any that is
    empty. Tailboard lists the folders on the host now, and reads no checkpoint.

    \b
    Examples:
      tailboard checkpoints my-run
      tailboard checkpoints my-run --metric eval/loss --json
    """
    query = {"metric": metric} | ({"direction": direction} if direction else {})
    found = Client().get(f"{run_path(run)}/checkpoints", **query)
    for warning in found["warnings"]:
        click.echo(f"Note: {printable(warning)}", err=True)
    if as_json:
        print_json(found)
    elif found["items"]:
        headings = ("Step", found["metric"] or "Metric", "Size", "Path")
        print_table(headings, map(_cells, found["items"]))
    else:
        click.echo(
            "Tailboard found no checkpoints. Name their folder on the run's Checkpoints tab.",
            err=True,
        )


def _cells(item: dict[str, Any]) -> tuple[str, str, str, str]:
    size, marks = item["size_bytes"], "; ".join(_marks(item))
    no_value = "unknown" if item["value_step"] is None else "not finite"
    return (
        "unknown" if item["step"] is None else number(item["step"]),
        no_value if item["value"] is None else number(item["value"]),
        "unknown" if size is None else byte_size(size) if size else "0 B",
        f"{item['path']}  ({marks})" if marks else item["path"],
    )


def _marks(item: dict[str, Any]) -> Iterator[str]:
    flags = {
        "is_best": "best",
        "is_empty": "empty",
        "is_small": "under half the size of the one before",
        "step_is_inferred": "its step is inferred",
    }
    yield from (words for flag, words in flags.items() if item[flag])
    yield from (f"the last one before {', '.join(c['changes'])}" for c in item["last_before"])
