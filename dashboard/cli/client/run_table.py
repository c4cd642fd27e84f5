"""`tailboard runs`: the run table, or its means over seeds."""

from collections.abc import Sequence
from typing import Any

import click

from dashboard.cli.terminal import json_option, print_json, print_table
from runs.text import counted, number
from tailboard.client import Client, few_keys


@click.command()
@click.argument("conditions", nargs=-1, metavar="[FILTER]...")
@click.option("--group", default="", metavar="NAME", help="Only the runs of this group.")
@click.option("--project", default="", metavar="NAME", help="Only the runs of this project.")
@click.option("--tag", default="", help="Only the runs with this tag.")
@click.option("--archived", is_flag=True, help="List the archived runs in place of the others.")
@click.option(
    "--column", "columns", multiple=True, metavar="NAME",
    help="A config key, or a metric as last.NAME, min.NAME or max.NAME. Repeat it for more.",
)  # fmt: skip
@click.option(
    "--sort", metavar="COLUMN",
    help="Lowest first. A minus puts the highest first, as in --sort=-max.accuracy. "
    "By default, runs go by name, and with --by the best setting comes first.",
)  # fmt: skip
@click.option(
    "--by", multiple=True, metavar="KEY",
    help="Give the mean and deviation of the runs that agree on this key. Repeat it for more, "
    "or give '*' for all the keys but the seed.",
)  # fmt: skip
@json_option
def runs(conditions: tuple[str, ...], as_json: bool, **asked: Any) -> None:
    """List runs, with their config values and results.

    By default, the columns are the config keys that differ, the main metric, and any metric that
    you filter or sort by. A FILTER is a condition on any column, or a word to search for. Quote a
    condition that has < or >.

    \b
    Examples:
      tailboard runs
      tailboard runs --group sweep --sort min.val_loss
      tailboard runs lr=0.01 'val/acc>0.9' --column batch_size --column max.val/acc
      tailboard runs --group sweep --by lr --sort val_loss
    """
    asked["sort"] = asked["sort"] or ("" if asked["by"] else "name")
    table = Client().table(filter=" ".join(conditions), **asked)
    if as_json:
        print_json(table["sets"] if asked["by"] else table["items"])
    elif not table["items"]:
        click.echo("No run fits. To add one, use `tailboard watch`.", err=True)
    elif asked["by"]:
        _print_sets(table)
    else:
        columns = table["columns"] if asked["columns"] else few_keys(table["columns"])
        _print_runs(table["items"], columns)
        if hidden := len(table["columns"]) - len(columns):
            click.echo(f"Not shown: {counted(hidden, 'more key')}. Use --column.", err=True)


def _print_runs(items: Sequence[dict[str, Any]], columns: Sequence[str]) -> None:
    columns = [name for name in columns if name not in ("name", "activity", "step")]
    print_table(
        ["run", "project", "state", "step", *columns],
        (
            [run["name"], run["project"], _state(run), number(run["step"])]
            + [_cell(run, column) for column in columns]
            for run in items
        ),
    )
    if any(column in run["changed"] for run in items for column in columns):
        click.echo("* This value changed during the run.", err=True)


def _state(run: dict[str, Any]) -> str:
    drift = "overridden" if run["overridden"] else "drifted" * (run["drift_state"] == "drifted")
    words = [run["activity"], drift]
    words += [counted(run["open_incidents"], "incident")] if run["open_incidents"] else []
    return ", ".join(filter(None, words))


def _cell(run: dict[str, Any], column: str) -> str:
    if kind := run["non_finite"].get(column):
        return {"nan": "NaN"}.get(kind, kind)
    value = run["values"].get(column)
    # A config value is never rounded, since two runs may differ only in its last digit.
    text = str(value) if column.startswith("config.") and value is not None else number(value)
    return f"{text}*" if column in run["changed"] else text


def _print_sets(table: dict[str, Any]) -> None:
    columns = list(table["sets"][0]["values"])
    print_table(
        ["setting", "runs", *columns],
        (
            [each["label"], _count(each), *(_result(each, column) for column in columns)]
            for each in table["sets"]
        ),
    )


def _count(runs: dict[str, Any]) -> str:
    crashed = f" ({len(runs['crashed'])} crashed)" if runs["crashed"] else ""
    return f"{len(runs['runs'])}{crashed}"


def _result(runs: dict[str, Any], column: str) -> str:
    text = _spread(runs["values"][column], len(runs["runs"]))
    if ends := runs["uneven_ends"].get(column):
        text += f", ending at steps {number(ends[0])} to {number(ends[1])}"
    return text


def _spread(spread: dict[str, Any], runs: int) -> str:
    if spread["non_finite"]:
        return f"NaN or infinite in {spread['non_finite']} of {spread['count']}"
    text = " ± ".join(
        number(spread[name]) for name in ("mean", "stdev") if spread[name] is not None
    )
    return f"{text} (of {spread['count']})" if 0 < spread["count"] < runs else text or "–"
