"""How fast each shape of console output is parsed, beside JSON lines with the same numbers.

python -m benchmarks.parsing
"""

import json
import random
import time
from collections.abc import Callable

import click

from runs.logs.cursor import Cursor
from runs.logs.reader import Reader
from runs.logs.window import MARK_BYTES, Window

_SLICE_BYTES = 4 << 20
_Values = dict[str, float]


def _pairs(values: _Values, sign: str, separator: str) -> str:
    return separator.join(f"{name}{sign}{value}" for name, value in values.items())


def _date(step: int) -> str:
    return f"2026-01-01 {step // 3600 % 24:02}:{step // 60 % 60:02}:{step % 60:02}.123"


def _bar(step: int, values: _Values) -> str:
    drawing = f"{step // 10_000:3}%|###       | {step}/1000000 [01:02<10:20,  9.81it/s"
    return f"\r{drawing}, {_pairs(values, '=', ', ')}]"


def _box(step: int, values: _Values) -> str:
    rows = "".join(f"| {name:<15} | {value:<8} |\n" for name, value in values.items())
    return f"{'-' * 30}\n{rows}| total_timesteps | {step:<8} |\n{'-' * 30}\n"


def _with_messages(step: int, values: _Values) -> str:
    message = "" if step % 10 else f"Saved a checkpoint to out/{step}.pt\n"
    return f"step={step} {_pairs(values, '=', ' ')}\n{message}"


_SHAPES: dict[str, Callable[[int, _Values], str]] = {
    "JSON lines": lambda step, values: json.dumps({"step": step, **values}) + "\n",
    "JSON lines, with a date": lambda step, values: (
        json.dumps({"timestamp": _date(step), "step": step, **values}) + "\n"
    ),
    "`name=value`": lambda step, values: f"step={step} {_pairs(values, '=', ' ')}\n",
    "`name value`, after a date": lambda step, values: (
        f"{_date(step)} INFO iter {step}: {_pairs(values, ' ', ', ')}\n"
    ),
    "`name=value`, with a message after every tenth row": _with_messages,
    "A progress bar": _bar,
    "A progress bar that is drawn twice at each count": lambda step, values: _bar(step, values) * 2,
    "A block, with one value on each line": lambda step, values: (
        f"Iteration {step}\n" + _pairs(values, ": ", "\n") + "\n"
    ),
    "A box, with one value on each line": _box,
}


def _log(shape: Callable[[int, _Values], str], rows: int, metrics: int, digits: int) -> bytes:
    numbers = random.Random(1)
    names = ["loss", *(f"metric_{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")][:metrics]
    lines = (
        shape(step, {name: round(numbers.uniform(1, 9), digits) for name in names})
        for step in range(1, rows + 1)
    )
    return ("".join(lines) + "\n").encode()


def _seconds(data: bytes, rows: int) -> float:
    windows = (
        Window(
            start,
            data[start : start + _SLICE_BYTES],
            data[:MARK_BYTES],
            data[max(0, start - MARK_BYTES) : start],
            len(data),
            0,
        )
        for start in range(0, len(data), _SLICE_BYTES)
    )
    started = time.process_time()
    batches = [each.batch for each in Reader("log", ended=True).read_on(Cursor(), windows)]
    seconds = time.process_time() - started
    if (found := sum(len(b.columns["loss"].rows) for b in batches if b.rows)) != rows:
        raise click.ClickException(f"The log gave {found:,} of its {rows:,} losses.")
    return seconds


@click.command()
@click.option("--rows", default=30_000, show_default=True)
@click.option("--metrics", default=8, show_default=True, type=click.IntRange(1, 27))
@click.option("--digits", default=4, show_default=True, help="Digits after the decimal point.")
def main(rows: int, metrics: int, digits: int) -> None:
    click.echo("| Shape | Points a second | Share of JSON lines' rate |\n| --- | --- | --- |")
    logs = {name: _log(shape, rows, metrics, digits) for name, shape in _SHAPES.items()}
    # The shapes take turns, so that other work on the machine slows them all alike.
    rounds = [{name: _seconds(data, rows) for name, data in logs.items()} for _ in range(5)]
    best = {name: min(each[name] for each in rounds) for name in logs}
    for name, seconds in best.items():
        rate, share = rows * metrics / seconds, best["JSON lines"] / seconds
        click.echo(f"| {name} | {rate / 1e6:.2f} million | {share:.0%} |")


if __name__ == "__main__":
    main()
