"""`tailboard metrics`, `incidents` and `output`: what runs have logged, raised and printed."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from dashboard.cli.terminal import json_option, print_json, print_table
from dashboard.cli.wording import ago
from runs.text import number, printable
from tailboard.client import Client, run_path
from tailboard.errors import TailboardError, Unreachable

_POLL_SECONDS = 1


@click.command()
@click.argument("run")
@click.option(
    "--search", default="", metavar="TEXT", help="Only the metrics with this in the name."
)
@json_option
def metrics(run: str, search: str, as_json: bool) -> None:
    """List a run's metrics, the main one first.

    The first, lowest and highest values are of the finite ones. They include steps that were
    trained again after a resume. In the JSON, `last` is the last finite value too, and
    `turned_non_finite` says whether a later one is NaN or infinite.

    \b
    Examples:
      tailboard metrics my-run
      tailboard metrics my-run --search val --json
    """
    found = list(Client().items(f"{run_path(run)}/metrics", search=search, limit=1000))
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["metric", "points", "first", "last", "lowest", "highest", "NaN or infinite"],
            map(_metric_cells, found),
        )
    else:
        cause = f"with {search!r} in its name" if search else "yet"
        click.echo(f"{run} has no metric {cause}.", err=True)


def _metric_cells(metric: dict[str, Any]) -> list[str]:
    cells = {name: number(metric[name]) for name in ("count", "first", "last", "min", "max")}
    if metric["turned_non_finite"]:
        cells["last"] = "not finite"
    lost = metric["non_finite"]
    return [metric["name"], *cells.values(), f"{lost:,}" if lost else ""]


@click.command()
@click.argument("run", default="")
@click.option("--all", "with_resolved", is_flag=True, help="Also list those that have ended.")
@click.option("--limit", type=click.IntRange(1), default=100, help="At most this many.")
@json_option
def incidents(run: str, with_resolved: bool, limit: int, as_json: bool) -> None:
    """List the open incidents, newest first.

    Without RUN, those of every run and host are listed.

    \b
    Examples:
      tailboard incidents
      tailboard incidents my-run --all --json
    """
    found = Client().incidents(run, with_resolved=with_resolved, limit=limit + 1)
    if len(found) > limit:
        click.echo(f"These are the newest {limit:,}. For more, raise --limit.", err=True)
    if as_json:
        print_json(found[:limit])
    elif found:
        print_table(["id", "run or host", "state", "opened", "what"], map(_cells, found[:limit]))
    else:
        click.echo("There are no incidents." if with_resolved else "No incident is open.", err=True)


def _cells(incident: dict[str, Any]) -> list[str]:
    place, opened = incident["run"] or incident["host"], ago(incident["opened_at"])
    return [str(incident["id"]), place or "Tailboard", incident["state"], opened, incident["title"]]


@click.command()
@click.argument("run")
@click.option(
    "--lines", "-n", type=click.IntRange(1), metavar="N",
    help="Start with only the last N lines.  [default: all that are kept]",
)  # fmt: skip
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run has finished.")
@json_option
def output(run: str, lines: int | None, follow: bool, as_json: bool) -> None:
    """Print what a run's trainer has printed, with secrets masked.

    With --follow, the command outlasts a crash of the trainer and a restart of Tailboard, and
    --json prints one object for each line.

    \b
    Examples:
      tailboard output my-run -n 50
      tailboard output my-run --follow
    """
    client = Client()
    printed = client.output(run, last=lines)
    if printed["error"]:
        click.echo(f"Warning: {printable(printed['error'])}", err=True)
    if not printed["path"] and (follow or not printed["lines"]):
        raise TailboardError(f"No output file of {run} is watched. Set one in the run's settings.")
    if not (printed["lines"] or printed["unfinished"]):
        click.echo(f"Nothing has been read from {printable(printed['path'])} yet.", err=True)
    if follow:
        with suppress(KeyboardInterrupt):
            for line in _following(client, run, printed):
                click.echo(json.dumps(line) if as_json else _for_terminal(line["text"]))
    elif as_json:
        print_json(printed)
    else:
        for text in [line["text"] for line in printed["lines"]] + printed[
            "unfinished"
        ].splitlines():
            click.echo(_for_terminal(text))


def _for_terminal(text: str) -> str:
    return "\t".join(map(printable, text.split("\t")))


def _following(client: Client, run: str, printed: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A line that is still being drawn, such as a progress bar, is given once it is complete."""
    after, trouble, has_finished = 0, printed["error"], False
    while True:
        yield from printed["lines"]
        after = max([after, *(line["id"] for line in printed["lines"])])
        # One poll more, since the output can be read a moment after the last row.
        if has_finished and printed["finished"] and not printed["lines"]:
            yield from ({"id": None, "text": text} for text in printed["unfinished"].splitlines())
            return
        has_finished = printed["finished"]
        time.sleep(_POLL_SECONDS)
        try:
            printed = client.output(run, after=after)
        except Unreachable as error:
            printed |= {"lines": [], "finished": False, "error": f"{error} Trying again."}
        if printed["error"] and printed["error"] != trouble:
            click.echo(f"Warning: {printable(printed['error'])}", err=True)
        trouble = printed["error"]
