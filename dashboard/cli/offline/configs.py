"""`tailboard diff`, `plan` and `helper`: the commands about configs that need no server."""

import gc
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import click

from configsync.comparison import dumps, hydra, inheritance, json_comments
from configsync.comparison import plan as planning
from configsync.comparison.drift import Change, Comparison, compare
from configsync.comparison.rules import Rules, parse_rules
from configsync.comparison.sides import Side, live_side, repo_side
from configsync.comparison.validation import validate
from configsync.formats import MAX_BYTES, Document, Format, check_filename, parse
from dashboard.cli.offline.pipes import read_chunks
from dashboard.cli.terminal import json_option
from dashboard.cli.wording import reload_label
from runs.errors import TailboardError
from runs.text import counted, printable

_MAX_CELL_LENGTH = 70


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A large config is millions of objects, which the garbage collector would keep going over."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _two_files(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--rules", "rules_file", metavar="FILE", help="A rules file, such as tailboard.toml."
        ),
        click.option(
            "--base",
            "bases",
            multiple=True,
            metavar="FILE",
            help="A config that REPO_FILE overrides, such as a file of defaults. "
            "Repeat it for more: later files override earlier ones.",
        ),
        click.argument("live_file"),
        click.argument("repo_file"),
    ):
        command = option(command)
    return command


@click.command()
@_two_files
@json_option
def diff(
    repo_file: str, live_file: str, bases: Sequence[str], rules_file: str | None, as_json: bool
) -> None:
    """Compare the values in two config files.

    REPO_FILE is the config as it should be, and LIVE_FILE is the one that a trainer reads. Both are
    on this computer, and Tailboard need not be running. Comments, the order of keys and spellings
    such as 1e-4 or 0.0001 do not count as differences.

    Exits with 0 if the files are in sync, 1 if they differ (drift), and 2 on an error.

    \b
    Examples:
      tailboard diff configs/train.yaml /mnt/pod/train.yaml
      tailboard diff breakout.ini live.ini --base default.ini --rules tailboard.toml
      tailboard diff conf/config.yaml outputs/run/.hydra/config.yaml --json
    """
    comparison = _compare([*bases, repo_file], live_file, rules_file)
    click.echo(json.dumps(comparison.to_json()) if as_json else _report(comparison))
    sys.exit(1 if comparison.changes else 0)


@_without_collecting()
def _compare(layers: Sequence[str], live_file: str, rules_file: str | None) -> Comparison:
    repo, live, rules = _load(layers, live_file, rules_file)
    comparison = compare(repo, live, rules)
    comparison.notes.extend(
        f"The rule “{outcome.name}” {'fails' if outcome.state == 'fails' else 'is unknown'} "
        f"on the live file: {outcome.detail}"
        for outcome in validate(live, rules)
        if outcome.state != "holds"
    )
    return comparison


@click.command()
@_two_files
@click.option(
    "--key", "keys", multiple=True, help="Change only this key or section. Repeat it for more."
)
@click.option("--prune", is_flag=True, help="Also remove keys that only LIVE_FILE has.")
@click.option(
    "--whole-file", is_flag=True, help="Use all of REPO_FILE, with its layout and comments."
)
@_without_collecting()
def plan(
    repo_file: str,
    live_file: str,
    bases: Sequence[str],
    rules_file: str | None,
    keys: Sequence[str],
    prune: bool,
    whole_file: bool,
) -> None:
    """Print the file that a push would write.

    The output is LIVE_FILE with the values of REPO_FILE, byte for byte as a push would write it,
    secrets included. Both files are on this computer, and neither is changed. Tailboard need not be
    running.

    \b
    Examples:
      tailboard plan configs/train.yaml live.yaml
      tailboard plan configs/train.yaml live.yaml --key max_turns | diff live.yaml -
    """
    if whole_file and keys:
        raise TailboardError("--whole-file writes every key, so leave out either it or --key.")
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
    # A dump is recognized by its folder, which a relative path may leave out.
    live_path = str(Path(live_file).absolute())
    live_name = live_path if dumps.writer_of(live_path) else live_file
    documents = [parse(_read(name), name, allow_comments=True) for name in layers]
    live = parse(_read(live_file), live_name, allow_comments=True)
    json_comments.check(live, allowed=json_comments.allowed_by(documents))
    if not inheritance.bases_of(live):
        documents = inheritance.with_bases(documents, _parse_if_there)
    if (
        hydra.is_dump(live_path)
        and documents[-1].format is Format.YAML
        and not hydra.is_dump(layers[-1])
    ):
        overrides = _read_if_there(hydra.overrides_path(live_path))
        documents[-1] = hydra.compose(_read_if_there, str(Path(layers[-1]).absolute()), overrides)
    return repo_side(documents, rules), live_side(live, rules), rules


def _parse_if_there(name: str) -> Document | None:
    data = _read_if_there(name)
    return None if data is None else Document(data, name, allow_comments=True)


def _read_if_there(name: str) -> bytes | None:
    with suppress(OSError):
        return _read(name) if Path(name).is_file() else None
    return None


def _read(name: str) -> bytes:
    """Stop reading once the file is past the size limit. The parser then reports that."""
    data = b""
    for chunk in read_chunks(name):
        data += chunk
        if len(data) > MAX_BYTES:
            break
    return data


def _report(comparison: Comparison) -> str:
    count = len(comparison.changes)
    result = f"Drifted in {counted(count, 'key')}" if count else "In sync"
    lines = [f"{result}: {comparison.compared} compared, {comparison.skipped} skipped."]
    if count:
        rows = [("KEY", "REPO", "LIVE", "TO APPLY", ""), *map(_row, comparison.changes)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    if comparison.notes:
        lines += ["", *(f"Note: {printable(note)}" for note in comparison.notes)]
    return "\n".join(lines)


def _row(change: Change) -> tuple[str, str, str, str, str]:
    remark = "only the type differs" if change.kind == "type" else ""
    if change.encoding_only:
        remark = "only the encoding differs"
    if change.moved:
        remark = f"moved {'from' if change.kind == 'repo_only' else 'to'} {change.moved}"
    return change.key, _cell(change.repo), _cell(change.live), reload_label(change.reload), remark


def _cell(text: str | None) -> str:
    if not text:
        return "(absent)" if text is None else "(empty)"
    text = printable(text)
    return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"


@click.command()
def helper() -> None:
    """Print Python code that reloads a config.

    Save the output beside your training script. With it, the training loop picks up a pushed value
    without a restart, and prints a line that lets Tailboard confirm the push. It does not need
    Tailboard to be installed on the host. The file's first lines say how to call it.

    \b
    Examples:
      tailboard helper > live_config.py
    """
    click.echo(files("configsync.helper").joinpath("live_config.py").read_bytes(), nl=False)
