"""What many commands do alike: ask for confirmation, and print JSON or a table."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Any

import click

from runs.errors import TailboardError
from runs.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


def confirm(question: str, *, undone: str, yes: bool) -> None:
    """`undone` says what a refusal means, as in "Nothing was requested"."""
    if not yes and not sys.stdin.isatty():
        raise TailboardError(f"{undone}, because there is no terminal to confirm in. Add --yes.")
    if not yes and not click.confirm(question, err=True):
        raise TailboardError(f"{undone}.")


def read_secret(prompt: str) -> str:
    """From standard input if there is no terminal. An argument would show in the process list."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def aside_from_json(as_json: bool) -> AbstractContextManager[object]:
    """With --json, what is shown for review goes to standard error."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """One line for each row, however wide, so that `grep` and `less -S` work."""
    lines = [list(map(printable, cells)) for cells in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for place, cells in enumerate(lines):
        click.secho("  ".join(map(str.ljust, cells, widths)).rstrip(), bold=not place)
