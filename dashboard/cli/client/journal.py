"""`tailboard journal` and `tailboard note`: print a run's journal, and write into it."""

import sys

import click

from dashboard.cli.terminal import json_option, print_json
from runs.text import figure, sanitize
from tailboard.client import Client, run_path

_KINDS = ["change", "trial", "trainer", "incident", "note", "setup"]


@click.command()
@click.argument("run")
@click.option("--kind", type=click.Choice(_KINDS), help="Print only the entries of this kind.")
@json_option
def journal(run: str, kind: str | None, as_json: bool) -> None:
    """Print a run's journal as Markdown, oldest first.

    It has the changes of the config with their reasons, the trials, the starts and stops of the
    trainer, the incidents and the notes.

    \b
    Examples:
      tailboard journal my-run > my-run.md
      tailboard journal my-run --kind note --json
    """
    client, wanted = Client(), {"kind": kind} if kind else {}
    if as_json:
        print_json(list(client.items(f"{run_path(run)}/journal", **wanted))[::-1])
        return
    for piece in client.stream(f"{run_path(run)}/journal.md", **wanted):
        sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()


@click.command()
@click.argument("run")
@click.argument("text")
@click.option("--step", type=float, help="The step that it is about, if not the run's latest.")
@json_option
def note(run: str, text: str, step: float | None, as_json: bool) -> None:
    """Add a note to a run's journal. If TEXT is -, the note is read from standard input.

    \b
    Examples:
      tailboard note my-run 'Draws rose after the cap was lowered. Wait 50 more iterations.'
      tailboard note my-run --step 1200 - < findings.txt
    """
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    # As text, a step such as `nan` reaches the server, which says what is wrong with it.
    body = {"text": sanitize(text), "step": None if step is None else str(step)}
    added = Client().post(f"{run_path(run)}/notes", body)
    if as_json:
        print_json(added)
    else:
        at = "" if added["step"] is None else f" at step {figure(added['step'])}"
        click.echo(f"Added note {added['id']} to {run}{at}.")
