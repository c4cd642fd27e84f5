"""Reads a folder as one run or as several: for each, its logs, config, output, budget and name."""

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from runs.layouts import plain
from runs.layouts.huggingface import CONSOLE_LOG
from runs.layouts.jobs import LAYOUTS, Job, find_jobs, own_words
from runs.layouts.layout import FolderLayout, Logs
from runs.logs.detect import EVENTS, MLFLOW, WANDB
from runs.logs.log_file import LogFile
from runs.remote.files import Files

# Of two loggers with the same metric, the one that is read first supplies it. TensorBoard has
# times and is written at once, and W&B is written last. The other logs come between.
_READING_ORDER = {EVENTS: -1, MLFLOW: 1, CONSOLE_LOG: 2, WANDB: 3}

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class RunLayout:
    folder: str
    # Its folder, and those that its libraries write to. They identify it from scan to scan.
    parts: list[str] = field(default_factory=list)
    library: str = ""
    name: str = ""
    logs: Logs = field(default_factory=dict)
    config: str = ""
    config_is_dump: bool = False
    output: str = ""
    step_budget: float | None = None
    # The library that recorded a good end of the run, if one did.
    finished_by: str = ""

    @property
    def log_paths(self) -> list[str]:
        return [each.path for log in self.logs.values() for each in log]


def read_runs(files: Files, folder: str, *, output: str = "") -> list[RunLayout]:
    """`output` is the file that holds what the trainer prints, if the folder is one run."""
    jobs = find_jobs(files, folder)
    return [describe(files, job, output=output if len(jobs) == 1 else "") for job in jobs]


def before_first_file(files: Files, folder: str, output: str) -> RunLayout:
    """A folder in which no log has appeared yet. The trainer may be printing its metrics."""
    return RunLayout(folder, logs=_logs(files, [], output), output=output)


def nothing_in(files: Files, folder: str) -> str:
    """What to tell a user about a folder in which no log was found."""
    message = f"{folder} holds no metrics that Tailboard can read yet."
    if any(entry.name == "mlflow.db" for entry in files.entries(folder)):
        message += (
            " It cannot read MLflow's SQLite database, only the files that MLflow writes when "
            "its tracking URI is a folder."
        )
    return message


def parts_of(job: Job) -> list[str]:
    return list(dict.fromkeys([job.folder.path, *(each.folder.path for each in job.layouts)]))


def are_several(jobs: list[Job]) -> bool:
    """A sweep counts as several runs from its first job on."""
    return len(jobs) > 1 or any(job.is_in_sweep for job in jobs)


def describe(files: Files, job: Job, *, output: str = "") -> RunLayout:
    layouts = by_preference(job)
    folders = [job.folder, *(layout.folder for layout in layouts)]
    folders += [job.folder.folders["logs"]] if "logs" in job.folder.folders else []
    output = output or plain.output_in(folders) or first(layouts, lambda each: each.output()) or ""
    dump = first(layouts, lambda each: each.config())
    config, config_is_dump = (dump, True) if dump else plain.config_in(folders)
    # Only the latest start of a resumed run says how it ended.
    latest = {layout.library: layout for layout in layouts}
    return RunLayout(
        folder=job.folder.path,
        parts=parts_of(job),
        library=", ".join(latest),
        name=name_of(job),
        logs=_logs(files, layouts, output),
        config=config,
        config_is_dump=config_is_dump,
        output=output,
        step_budget=first(layouts, lambda each: each.step_budget()),
        finished_by=next((name for name, each in latest.items() if each.has_finished()), ""),
    )


def by_preference(job: Job) -> list[FolderLayout]:
    order = {kind: index for index, kind in enumerate(LAYOUTS)}
    return sorted(job.layouts, key=lambda layout: order.get(type(layout), len(order)))


def first(layouts: Iterable[FolderLayout], ask: Callable[[FolderLayout], _Value]) -> _Value | None:
    return next(filter(None, map(ask, layouts)), None)


def name_of(job: Job) -> str:
    """The name that a person gave its folder says more than one that a library made up."""
    is_named = own_words(job.folder.path)[-1:] == (job.folder.name,)
    given = "" if is_named else first(by_preference(job), lambda each: each.name())
    return given or name_of_folder(job.folder.path)


def name_of_folder(path: str) -> str:
    words = own_words(path) or (posixpath.basename(path),)
    # A number or a date alone, or `version_0`, needs the name of what it counts.
    named = [index for index, word in enumerate(words) if _is_a_name(word)]
    return "-".join(words[named[-1] if named else 0 :])


def _is_a_name(word: str) -> bool:
    return any(map(str.isalpha, word.removeprefix("version_"))) and word != "multirun"


def _logs(files: Files, layouts: list[FolderLayout], output: str) -> Logs:
    logs: Logs = {}
    for layout in layouts:
        for key, log in layout.logs().items():
            logs[key] = [*logs.get(key, []), *log]
    console = LogFile(output, is_console=True)
    if output and CONSOLE_LOG in logs:
        logs[CONSOLE_LOG].append(console)
    elif output and not logs and plain.has_printed_rows(files, output):
        logs[CONSOLE_LOG] = [console]
    in_order = sorted(logs, key=lambda key: _READING_ORDER.get(key, 0))
    return {key: logs[key] for key in in_order if logs[key]}
