"""`tailboard diff` and `tailboard plan`: two files on this machine, with no server."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import click

from configsync.comparison import hydra
from configsync.comparison import plan as planning
from configsync.comparison.drift import Change, Comparison, compare
from configsync.comparison.rules import Rules, parse_rules
from configsync.comparison.sides import Side, live_side, repo_side
from configsync.comparison.validation import validate
from configsync.formats import MAX_BYTES, Format, check_filename, parse
from runs.errors import TailboardError
from runs.text import counted, printable

_MAX_CELL_LENGTH = 70


def _two_files(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--rules", "rules_file", metavar="FILE", help="A rules file."),
        click.option(
            "--base",
            "bases",
            multiple=True,
            metavar="FILE",
            help="A layer under REPO_FILE. Repeat it, lowest first.",
        ),
        click.argument("live_file"),
        click.argument("repo_file"),
    ):
        command = option(command)
    return command


@click.command()
@_two_files
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def diff(
    repo_file: str, live_file: str, bases: Sequence[str], rules_file: str | None, as_json: bool
) -> None:
    """Compare two configs by meaning. Exits 0 in sync, and 1 on drift.

    \b
    Examples:
      tailboard diff configs/train.yaml /mnt/pod/train.yaml
      tailboard diff breakout.ini live.ini --base default.ini --rules tailboard.toml
      tailboard diff conf/config.yaml outputs/run/.hydra/config.yaml --json
    """
    repo, live, rules = _load([*bases, repo_file], live_file, rules_file)
    comparison = compare(repo, live, rules)
    comparison.notes.extend(
        f"The rule “{outcome.name}” {'fails' if outcome.state == 'fails' else 'is unknown'} "
        f"on the live file: {outcome.detail}"
        for outcome in validate(live, rules)
        if outcome.state != "holds"
    )
    click.echo(json.dumps(comparison.to_json()) if as_json else _report(comparison))
    sys.exit(1 if comparison.changes else 0)


@click.command()
@_two_files
@click.option("--key", "keys", multiple=True, help="Only this key or table. Repeatable.")
@click.option("--prune", is_flag=True, help="Also remove keys that only LIVE_FILE has.")
@click.option("--whole-file", is_flag=True, help="Take REPO_FILE's layout and comments too.")
def plan(
    repo_file: str,
    live_file: str,
    bases: Sequence[str],
    rules_file: str | None,
    keys: Sequence[str],
    prune: bool,
    whole_file: bool,
) -> None:
    """Print the exact bytes that a push would write, secrets included. Changes no file.

    \b
    Examples:
      tailboard plan configs/train.yaml live.yaml
      tailboard plan configs/train.yaml live.yaml --key max_turns | diff live.yaml -
    """
    if whole_file and keys:
        raise TailboardError("--whole-file takes every key, so it cannot go with --key.")
    repo, live, rules = _load([*bases, repo_file], live_file, rules_file)
    try:
        if whole_file:
            result = planning.plan_file(repo, live, rules, filename=live.layers[0].filename)
        else:
            result = planning.plan(repo, live, rules, keys=keys or None, prune=prune)
    except planning.Moved as error:
        raise TailboardError(f"{str(error).rstrip('.')} (--whole-file, --prune).") from None
    click.echo(result.data, nl=False)


def _load(
    layers: Sequence[str], live_file: str, rules_file: str | None
) -> tuple[Side, Side, Rules]:
    rules = parse_rules(_read(rules_file), rules_file) if rules_file else Rules()
    for name in (*layers, live_file):
        check_filename(name)
    # A dump is known by its folder, which a relative name may leave out.
    live_path = str(Path(live_file).absolute())
    is_dump = hydra.is_dump(live_path)
    documents = [parse(_read(name), name) for name in layers]
    live = parse(_read(live_file), live_path if is_dump else live_file)
    if is_dump and documents[-1].format is Format.YAML and not hydra.is_dump(layers[-1]):
        overrides = _read_if_there(hydra.overrides_path(live_path))
        documents[-1] = hydra.compose(_read_if_there, str(Path(layers[-1]).absolute()), overrides)
    return repo_side(documents, rules), live_side(live, rules), rules


def _read_if_there(name: str) -> bytes | None:
    with suppress(OSError):
        return _read(name) if Path(name).is_file() else None
    return None


def _read(name: str) -> bytes:
    try:
        with Path(name).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TailboardError(f"{name} cannot be read: {error.strerror}.") from None


def _report(comparison: Comparison) -> str:
    count = len(comparison.changes)
    verdict = f"Drifted in {counted(count, 'key')}" if count else "In sync"
    lines = [f"{verdict}: {comparison.compared} compared, {comparison.skipped} skipped."]
    if count:
        rows = [("KEY", "REPO", "LIVE", "RELOAD", ""), *map(_row, comparison.changes)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    if comparison.notes:
        lines += ["", *(f"Note: {printable(note)}" for note in comparison.notes)]
    return "\n".join(lines)


def _row(change: Change) -> tuple[str, str, str, str, str]:
    remark = "only the type differs" if change.kind == "type" else ""
    if change.moved:
        remark = f"moved {'from' if change.kind == 'repo_only' else 'to'} {change.moved}"
    return change.key, _cell(change.repo), _cell(change.live), change.reload, remark


def _cell(text: str | None) -> str:
    if not text:
        return "(absent)" if text is None else "(empty)"
    text = printable(text)
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"
