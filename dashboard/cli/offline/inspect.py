"""`tailboard inspect`: what Tailboard reads from a log or a run's folder, with no server."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from dashboard.cli.offline.pipes import read_chunks
from dashboard.cli.terminal import json_option
from runs.errors import TailboardError
from runs.layouts import naming, reading
from runs.layouts.jobs import find_jobs
from runs.layouts.reading import RunLayout
from runs.logs import limits, readability
from runs.logs.cursor import Cursor
from runs.logs.detect import FORMATS
from runs.logs.keys import Keys
from runs.logs.log_file import LogFile, main_path
from runs.logs.merged_tail import read_history
from runs.logs.merging import Merger, MergeState
from runs.logs.reader import Advance, Reader
from runs.logs.repeats import Stored
from runs.logs.survey import Survey
from runs.logs.window import Window, windows
from runs.remote.local import LocalFiles
from runs.series.storage import step_axis
from runs.text import counted, printable

_SLICE_BYTES = 4 * limits.MIB
_SHOWN = ("count", "non_finite", "first", "last", "min", "max")
_RUNS_NAMED = 3


@dataclass(slots=True)
class _Inspected:
    """One log, read to its end."""

    path: str
    survey: Survey = field(default_factory=Survey)
    counter: step_axis.ResumeCounter = field(default_factory=step_axis.ResumeCounter)
    rows: int = 0
    warnings: list[str] = field(default_factory=list)


@click.command()
@click.argument("log", type=click.Path(path_type=Path, readable=False))
@json_option
@click.option(
    "--format",
    "log_format",
    type=click.Choice(list(FORMATS)),
    help="The log's format.  [default: detected]",
)
@click.option(
    "--line-pattern",
    default="",
    metavar="REGEX",
    help="For a text log: a regular expression with a named group for each metric.",
)
@click.option(
    "--step-key", metavar="KEY", help="The column that holds the step.  [default: detected]"
)
def inspect(
    log: Path, as_json: bool, log_format: str | None, line_pattern: str, step_key: str | None
) -> None:
    """Show the metrics in a log or a run's folder.

    LOG is a file or a folder on this computer, and Tailboard need not be running. Lines that cannot
    be read are listed with the reason.

    \b
    Examples:
      tailboard inspect losses.jsonl
      tailboard inspect runs/bert
      tailboard inspect progress.csv --step-key timesteps_total --json
      tailboard inspect train.log --line-pattern 'iter (?P<step>[0-9]+): loss (?P<loss>[^,]+)'
    """
    reader = Reader(str(log), format=log_format or "", line_pattern=line_pattern, ended=True)
    layout = _layout_of(log) if _is_folder(log) else None
    logs = _read_folder(layout, reader, step_key) if layout else [_read_file(log, reader, step_key)]
    report, latest = _report(logs)
    report |= _folder_report(layout) if layout else {}
    click.echo(json.dumps(report, indent=2) if as_json else _describe(report, latest))
    for each in logs:
        for warning in each.warnings:
            click.echo(f"{each.path}: {warning}", err=True)


def _is_folder(path: Path) -> bool:
    """Why a path cannot be reached is said when it is read as a file."""
    with suppress(OSError):
        return path.is_dir()
    return False


def _layout_of(folder: Path) -> RunLayout:
    files, path = LocalFiles(), os.path.normpath(folder.absolute())
    jobs = find_jobs(files, path)
    if len(jobs) > 1:
        names = naming.names([naming.Candidate.of(job) for job in jobs], path)[:_RUNS_NAMED]
        raise TailboardError(
            f"{folder} holds {len(jobs):,} runs, such as {printable('; '.join(names))}: inspect "
            f"one of them, such as {jobs[0].folder.path}, or watch them all with --folder."
        )
    if not jobs or not (layout := reading.describe(files, jobs[0])).logs:
        raise TailboardError(reading.nothing_in(files, path))
    return layout


def _read_folder(layout: RunLayout, reader: Reader, step_key: str | None) -> list[_Inspected]:
    logs: list[_Inspected] = []
    for files in layout.logs.values():
        earlier = [
            Stored(name, each.survey.cursor.layout.format, figures.first)
            for each in logs
            for name, figures in each.survey.metrics.items()
        ]
        logs.append(_read_files(files, reader, step_key, earlier))
    return logs


def _read_files(
    files: list[LogFile], reader: Reader, step_key: str | None, earlier: list[Stored]
) -> _Inspected:
    errors: list[str] = []
    mergers: list[Merger] = []

    def advances() -> Iterator[Advance]:
        state = MergeState()
        mergers.append(Merger(files, reader, state, step_key=step_key, other_metrics=earlier.copy))
        return read_history(mergers[-1], LocalFiles(), _SLICE_BYTES, errors)

    log = _inspected(main_path(files), lambda _: advances(), Keys())
    # A second logger may have nothing that the first lacks.
    if log.rows or not mergers[0].state.repeated:
        log.warnings = [*dict.fromkeys(errors)] or [*_warnings(log.survey, mergers[0].size_bytes)]
    return log


def _read_file(log: Path, reader: Reader, step_key: str | None) -> _Inspected:
    with _as_file(log) as path:
        files = LocalFiles()
        first = Window.read(files, path, 0, _SLICE_BYTES)

        def advances(keys: Keys) -> Iterator[Advance]:
            return reader.read_on(Cursor(keys=keys), windows(files, path, first, _SLICE_BYTES))

        read = _inspected(str(log), advances, Keys().with_step(step_key))
    return replace(read, warnings=list(_warnings(read.survey, first.size)))


@contextmanager
def _as_file(log: Path) -> Iterator[str]:
    """A pipe, as from `<(zcat log.gz)`, is copied first."""
    if not log.is_fifo():
        yield str(log.absolute())
        return
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(read_chunks(log))
        copy.flush()
        yield copy.name


def _inspected(path: str, advances: Callable[[Keys], Iterator[Advance]], keys: Keys) -> _Inspected:
    log, used = _Inspected(path), set()
    for advance in advances(keys):
        log.survey.add(advance)
        log.rows += advance.batch.rows
        used.add(axis_keys := _axis_keys(advance.cursor.keys))
        log.counter.add(advance.batch, axis_keys)
    if len(used) > 1:
        # A step, epoch or time key first appeared late in the log. The server would then place
        # the earlier rows again, so count the resumes as it would.
        log.counter, keys = step_axis.ResumeCounter(), log.survey.cursor.keys
        for advance in advances(keys):
            log.counter.add(advance.batch, _axis_keys(keys))
    return log


def _axis_keys(keys: Keys) -> step_axis.AxisKeys:
    return step_axis.AxisKeys(keys.step, keys.epoch, keys.time)


def _report(logs: list[_Inspected]) -> tuple[dict[str, Any], dict[str, float]]:
    """Also returns each metric's last value, whether it is finite or not."""
    metrics: dict[str, Any] = {}
    latest = {}
    for log in logs:
        for written, figures in log.survey.metrics.items():
            name = written
            while name in metrics:
                name = f"{name} ({Path(log.path).name})"
            first, last = log.counter.spans.get(written, (None, None))
            metrics[name] = asdict(figures) | {"first_step": first, "last_step": last}
            if written in log.survey.latest:
                latest[name] = log.survey.latest[written]
    cursor = min((log.survey.cursor for log in logs), key=lambda each: not each.keys.step)
    report = {
        "format": cursor.layout.format or None,
        "rows": sum(log.rows for log in logs),
        "bad_rows": sum(log.survey.bad_rows for log in logs),
        "bad_values": sum(log.survey.bad_values for log in logs),
        "step_key": cursor.keys.step or None,
        "time_key": cursor.keys.time or None,
        "resumes": sum(log.counter.resumes for log in logs),
        "metrics": metrics,
    }
    return report, latest


def _folder_report(layout: RunLayout) -> dict[str, Any]:
    return {
        "name": layout.name,
        "library": layout.library,
        "logs": layout.log_paths,
        "config": layout.config or None,
        "output": layout.output or None,
        "step_budget": layout.step_budget,
    }


def _describe(report: dict[str, Any], latest: dict[str, float]) -> str:
    skipped = counted(report["bad_rows"], "line"), counted(report["bad_values"], "value")
    facts = _folder_facts(report) if "logs" in report else []
    facts += [
        ("Format", FORMATS.get(report["format"], "unknown")),
        ("Rows", f"{report['rows']:,}"),
        ("Skipped", ", ".join(skipped)),
        ("Step", report["step_key"] or "the row number"),
        ("Time", report["time_key"] or "none"),
        ("Resumes", str(report["resumes"])),
    ]
    lines = [f"{label:<8} {printable(value)}" for label, value in facts]
    table = [["Metric", "Count", "NaN or ∞", "First", "Last", "Min", "Max"]]
    for name, figures in report["metrics"].items():
        shown = figures | {"last": latest.get(name)}
        table.append([printable(name), *(_figure(shown[key]) for key in _SHOWN)])
    if len(table) > 1:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines.append("")
        for name, *cells in table:
            lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    return "\n".join(lines)


def _folder_facts(report: dict[str, Any]) -> list[tuple[str, str]]:
    budget = report["step_budget"]
    return [
        ("Name", report["name"]),
        ("Library", report["library"]),
        *(("Log", path) for path in report["logs"]),
        ("Config", report["config"] or "none"),
        ("Output", report["output"] or "none"),
        ("Budget", f"{budget:,.0f}" if budget else "unknown"),
    ]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _warnings(survey: Survey, size: int) -> Iterator[str]:
    for problem in survey.problems:
        more = f" ({problem.values:,} values from here on)" if problem.values > 1 else ""
        yield f"line {problem.line}: {printable(problem.reason)}{more}"
    if (step := survey.cursor.keys.step) and step not in survey.columns:
        yield f"No row has a number under {step!r}. Name another column with --step-key."
    if doubt := readability.doubt_about(survey.cursor):
        yield printable(doubt)
    if survey.bad_rows and not survey.cursor.rows:
        yield f"No metrics were found. {printable(survey.cursor.last_problem)}"
    elif not survey.metrics:
        yield "No metrics were found. A CSV needs a header; for other text, try --line-pattern."
    elif survey.cursor.offset < size:
        yield f"The last {size - survey.cursor.offset:,} bytes are not a complete row yet."
