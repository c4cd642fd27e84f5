"""`tailboard inspect`: what Tailboard reads from a log, with no server."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from runs.logs import limits
from runs.logs.cursor import Cursor
from runs.logs.detect import FORMATS
from runs.logs.keys import Keys
from runs.logs.reader import Advance, Reader
from runs.logs.survey import Survey
from runs.logs.window import Window, windows
from runs.remote.local import LocalFiles
from runs.series import axis
from runs.text import counted, printable

_SLICE_BYTES = 4 * limits.MIB


@click.command()
@click.argument("log", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--format", "log_format", type=click.Choice(list(FORMATS)), help="Do not detect it.")
@click.option("--line-pattern", default="", help="A regular expression with named groups.")
@click.option("--step-key", help="The column to use as the step.")
def inspect(
    log: Path, as_json: bool, log_format: str | None, line_pattern: str, step_key: str | None
) -> None:
    """Show what Tailboard reads from a log on this machine.

    \b
    Examples:
      tailboard inspect losses.jsonl
      tailboard inspect progress.csv --step-key timesteps_total --json
      tailboard inspect train.log --line-pattern 'iter (?P<step>[0-9]+): loss (?P<loss>[^,]+)'
    """
    reader = Reader(str(log), format=log_format or "", line_pattern=line_pattern, ended=True)
    with _as_file(log) as path:
        survey, resumes, size = _survey(reader, path, Keys().with_step(step_key))
    report = _report(survey, resumes)
    click.echo(json.dumps(report, indent=2) if as_json else _describe(report))
    for warning in _warnings(survey, size):
        click.echo(f"{log}: {warning}", err=True)


@contextmanager
def _as_file(log: Path) -> Iterator[str]:
    """A pipe, as from `<(zcat log.gz)`, is copied first."""
    if not log.is_fifo():
        yield str(log.absolute())
        return
    with tempfile.NamedTemporaryFile() as copy, log.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield copy.name


def _survey(reader: Reader, path: str, keys: Keys) -> tuple[Survey, int, int]:
    files = LocalFiles()
    first = Window.read(files, path, 0, _SLICE_BYTES)

    def advances(keys: Keys) -> Iterator[Advance]:
        return reader.read_on(Cursor(keys=keys), windows(files, path, first, _SLICE_BYTES))

    survey, counter, used = Survey(), axis.ResumeCounter(), set()
    for advance in advances(keys):
        survey.add(advance)
        used.add(placing := _placing(advance.cursor.keys))
        counter.add(advance.batch, placing)
    if len(used) > 1:
        # A key turned up late, and the server too would place the earlier rows again.
        counter = axis.ResumeCounter()
        for advance in advances(survey.cursor.keys):
            counter.add(advance.batch, _placing(survey.cursor.keys))
    return survey, counter.resumes, first.size


def _placing(keys: Keys) -> axis.Keys:
    return axis.Keys(keys.step, keys.epoch, keys.time)


def _report(survey: Survey, resumes: int) -> dict[str, Any]:
    cursor = survey.cursor
    return {
        "format": cursor.layout.format or None,
        "rows": cursor.rows,
        "bad_rows": survey.bad_rows,
        "bad_values": survey.bad_values,
        "step_key": cursor.keys.step or None,
        "time_key": cursor.keys.time or None,
        "resumes": resumes,
        "metrics": {name: asdict(figures) for name, figures in survey.metrics.items()},
    }


def _describe(report: dict[str, Any]) -> str:
    skipped = counted(report["bad_rows"], "line"), counted(report["bad_values"], "value")
    facts = {
        "Format": FORMATS.get(report["format"], "unknown"),
        "Rows": f"{report['rows']:,}",
        "Skipped": ", ".join(skipped),
        "Step": printable(report["step_key"] or "the row number"),
        "Time": printable(report["time_key"] or "none"),
        "Resumes": report["resumes"],
    }
    lines = [f"{label:<8} {value}" for label, value in facts.items()]
    table = [["Metric", "Count", "Non-finite", "First", "Last", "Min", "Max"]]
    for name, figures in report["metrics"].items():
        table.append([printable(name), *map(_figure, figures.values())])
    if len(table) > 1:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines.append("")
        for name, *cells in table:
            lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    return "\n".join(lines)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _warnings(survey: Survey, size: int) -> Iterator[str]:
    for problem in survey.problems:
        more = f" ({problem.values:,} values from here on)" if problem.values > 1 else ""
        yield f"line {problem.line}: {printable(problem.reason)}{more}"
    if (step := survey.cursor.keys.step) and step not in survey.columns:
        yield f"No row has a number under {step!r}."
    if not survey.metrics:
        yield "No metrics were found. A CSV needs a header; for other text, try --line-pattern."
    elif survey.cursor.offset < size:
        yield f"The last {size - survey.cursor.offset:,} bytes are no whole row yet."
