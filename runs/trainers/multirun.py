"""Hydra's `--multirun` runs a sweep's jobs in one process. Its ending is only one job's."""

import ast
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import yaml

from runs.discovery import programs
from runs.hosts.restrictions import all_folders
from runs.layouts.hydra import OVERRIDES_FILE
from runs.layouts.tree import natural_order
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read, Span
from runs.remote.restricted import read_within
from runs.tailing.commit import file_time
from runs.trainers.models import Trainer

# Hydra goes on after a job has failed, and prints the first error only after the last job.
_FAILED_JOB = re.compile(r"Error executing job with overrides: (\[.*\])")
# Only the start of `hydra.yaml` is read, so it is searched and not parsed.
_LAUNCHER = re.compile(rb"\n  launcher:\s+_target_: [\w.]+\.(\w+)")
_READ_BYTES = 16 * 1024


@dataclass(frozen=True, slots=True)
class Job:
    folder: str
    has_failed: bool


def is_multirun(run: Run, trainer: Trainer) -> bool:
    flags = programs.invocation(trainer.script_arguments)[1:]
    return hasattr(run, "folder") and not {"-m", "--multirun"}.isdisjoint(flags)


def other_job_that_ended(files: Files, run: Run, last_lines: Sequence[str]) -> Job | None:
    """The job that Hydra names in its error, or else the last to begin, unless it is this run."""
    sweep = posixpath.dirname(run.folder.path)
    try:
        names = [each.name for each in files.entries(sweep) if each.is_dir]
    except FileError:
        return None
    folders = [posixpath.join(sweep, name) for name in sorted(names, key=natural_order)]
    reads = [Read(f"{each}/{OVERRIDES_FILE}", (Span(0, _READ_BYTES),)) for each in folders]
    granted = all_folders(run)
    results = zip(folders, read_within(files, [(each, granted) for each in reads]), strict=True)
    jobs = {folder: each for folder, each in results if isinstance(each, Contents)}
    if run.folder.path not in jobs:
        return None
    in_order = sorted(jobs, key=lambda folder: jobs[folder].mtime)
    failed = _failed_job({folder: jobs[folder].parts[0] for folder in in_order}, last_lines)
    if not failed and _ran_in_parallel(files, run, jobs[in_order[-1]].mtime):
        return None
    job = Job(failed or in_order[-1], has_failed=bool(failed))
    return None if job.folder == run.folder.path else job


def _ran_in_parallel(files: Files, run: Run, other_began_at: float) -> bool:
    """Whether a launcher such as joblib's still ran this job when the other one began."""
    read = Read(f"{run.folder.path}/.hydra/hydra.yaml", (Span(0, _READ_BYTES),))
    [settings] = read_within(files, [(read, all_folders(run))])
    launcher = isinstance(settings, Contents) and _LAUNCHER.search(settings.parts[0])
    if not launcher or launcher[1] == b"BasicLauncher":
        return False
    return run.logs.filter(modified_at__gte=file_time(other_began_at)).exists()


def _failed_job(overrides: dict[str, bytes], last_lines: Sequence[str]) -> str:
    printed = [found[1] for found in map(_FAILED_JOB.search, last_lines) if found]
    with suppress(IndexError, ValueError, SyntaxError, RecursionError, yaml.YAMLError):
        named = ast.literal_eval(printed[-1][:_READ_BYTES])
        for folder, text in reversed(overrides.items()):
            if yaml.load(text, yaml.BaseLoader) == named:
                return folder
    return ""
