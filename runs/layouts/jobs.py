"""Decides which of the folders below a folder were written by the same job."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import PurePosixPath

from runs.caching import cached_property
from runs.layouts import hydra, lightning, plain, wandb
from runs.layouts.huggingface import HuggingFace
from runs.layouts.layout import FolderLayout
from runs.layouts.mlflow import Mlflow
from runs.layouts.ray import Ray
from runs.layouts.tensorboard import TensorBoard
from runs.layouts.tree import Folder, read_tree
from runs.layouts.ultralytics import Ultralytics
from runs.remote.files import FileMissing, Files

LAYOUTS: tuple[type[FolderLayout], ...] = (
    *(hydra.Hydra, Ray, Ultralytics, HuggingFace, lightning.Lightning),
    *(TensorBoard, Mlflow, wandb.Wandb),
)

# The names that say what is in a folder, and not which run it is.
_COMMON_NAME = re.compile(
    r"(?i)((tb|tensorboard|csv|lightning|train|training)[_-]?)?(logs?|runs?|logdir)"
    r"|tb|tensorboard|csv|wandb|summaries|events|out|outputs?|results|checkpoints"
)
_MLFLOW_RUN = re.compile(r"(^|(?<=/))(mlruns/)?\d+/[0-9a-f]{32}$")
# A job starts its loggers within this time, and not this far apart.
_TOGETHER_SECONDS = 30
_APART_SECONDS = 3600


@dataclass(eq=False)
class Job:
    layouts: list[FolderLayout]
    # The outermost folder that holds no other job. Its loose files are this job's.
    folder: Folder
    is_in_sweep: bool = False

    @cached_property
    def loggers(self) -> frozenset[str]:
        return frozenset(filter(None, (layout.logger() for layout in self.layouts)))

    @cached_property
    def started_at(self) -> float | None:
        return min(filter(None, (layout.started_at() for layout in self.layouts)), default=None)

    @cached_property
    def estimated_start(self) -> float:
        folders = (each for layout in self.layouts for each in layout.folder.walk())
        times = (entry.mtime for folder in folders for entry in folder.files.values())
        return self.started_at or min(times, default=0)


def find_jobs(
    files: Files,
    path: str,
    known: Collection[str] = (),
    *,
    as_group: bool = False,
    seconds: float = math.inf,
) -> list[Job]:
    """`known` are the paths of logs that were found before, which need not be read again.

    With `as_group`, the folder's loose files are no job's, even while it holds only one.
    If listing the folder takes more than `seconds`, it counts as too large.
    """
    return _jobs_in(files, read_tree(files, path, _needs_listing, seconds), known, as_group)


def _needs_listing(folder: Folder, name: str) -> bool:
    return all(kind.needs_listing(folder, name) for kind in LAYOUTS)


def with_folders(files: Files, job: Job, paths: Iterable[str]) -> Job:
    """Adds the job's loggers that lie outside its folder, as in a `wandb` that many jobs share."""
    layouts = list(job.layouts)
    for path in paths:
        known = [job.folder, *(layout.folder for layout in layouts)]
        is_known = any(PurePosixPath(path).is_relative_to(folder.path) for folder in known)
        # A folder above the job's was its own only until other jobs appeared there.
        if not (is_known or PurePosixPath(job.folder.path).is_relative_to(path)):
            with suppress(FileMissing):
                layouts += _layouts_in(files, read_tree(files, path, _needs_listing), ())
    return replace(job, layouts=layouts)


def own_words(path: str) -> tuple[str, ...]:
    """The parts of a path that tell one run from another."""
    parts = PurePosixPath(_MLFLOW_RUN.sub("", path)).parts
    return tuple(
        part
        for part in parts
        if part != "/" and not (_COMMON_NAME.fullmatch(part) or wandb.RUN_FOLDER.fullmatch(part))
    )


def _jobs_in(
    files: Files, folder: Folder, known: Collection[str], as_group: bool = False
) -> list[Job]:
    layouts = _layouts_in(files, folder, known)
    own = {name for layout in layouts for name in layout.own_subfolders()}
    jobs = [Job(layouts, folder)] if layouts else []
    for name, subfolder in folder.folders.items():
        if name not in own and name != ".hydra":
            jobs += _jobs_in(files, subfolder, known)
    if not (jobs or as_group) and (output := plain.output_in([folder])):
        has_rows = output in known or plain.has_printed_rows(files, output)
        jobs = [Job([plain.Console(files, folder)], folder)] if has_rows else []
    jobs = _with_loggers_joined(_with_resumes_joined(jobs), folder)
    if len(jobs) > 1:
        # Such as the folder `logs` with all the jobs' output, or a Hydra job that holds many runs.
        jobs = [job for job in jobs if _has_logs(job) or _words(job, folder)] or jobs
    for job in jobs:
        job.is_in_sweep |= hydra.SWEEP_FILE in folder.files
    if len(jobs) == 1 and not (jobs[0].is_in_sweep or as_group):
        jobs[0].folder = folder
    return jobs


def _layouts_in(files: Files, folder: Folder, known: Collection[str]) -> list[FolderLayout]:
    layouts = []
    for kind in LAYOUTS:
        if found := kind.find(files, folder):
            layouts.append(found)
            if found.is_complete:
                return layouts
    taken = {each.path for layout in layouts for log in layout.logs().values() for each in log}
    others = plain.PlainLogs.among(files, folder, taken, known)
    return [*layouts, others] if others else layouts


def _has_logs(job: Job) -> bool:
    return any(layout.logs() for layout in job.layouts)


def _words(job: Job, parent: Folder) -> tuple[str, ...]:
    return own_words(str(PurePosixPath(job.layouts[0].folder.path).relative_to(parent.path)))


def _with_resumes_joined(jobs: list[Job]) -> list[Job]:
    by_id: dict[object, Job] = {}
    for job in jobs:
        key = job.layouts[0].run_id() or job
        by_id[key] = Job([*by_id[key].layouts, *job.layouts], job.folder) if key in by_id else job
    return list(by_id.values())


def _with_loggers_joined(jobs: list[Job], parent: Folder) -> list[Job]:
    """Two folders are joined only if neither could be joined as well with another of that kind."""
    for find_pairs in (_named_alike, _only_ones, _started_together):
        while len({job.loggers for job in jobs}) > 1:
            pairs = [(a, b) for a, b in find_pairs(jobs, parent) if not a.loggers & b.loggers]
            choices = Counter(key for a, b in pairs for key in ((a, b.loggers), (b, a.loggers)))
            joined: dict[Job, Job | None] = {}
            for a, b in pairs:
                is_clear = choices[a, b.loggers] == choices[b, a.loggers] == 1
                if is_clear and a not in joined and b not in joined:
                    joined[a], joined[b] = _joined(a, b, parent), None
            if not joined:
                break
            jobs = list(filter(None, (joined.get(job, job) for job in jobs)))
    return jobs


def _joined(a: Job, b: Job, parent: Folder) -> Job:
    a, b = sorted((a, b), key=lambda job: not _words(job, parent) and job.folder is not parent)
    return Job([*a.layouts, *b.layouts], a.folder, a.is_in_sweep or b.is_in_sweep)


def _named_alike(jobs: list[Job], parent: Folder) -> Iterator[tuple[Job, Job]]:
    """Such as `csv/version_3` and `tb/version_3`."""
    by_words = defaultdict(list)
    for job in jobs:
        if words := _words(job, parent):
            by_words[words].append(job)
    for alike in by_words.values():
        yield from combinations(alike, 2)


def _only_ones(jobs: list[Job], parent: Folder) -> Iterator[tuple[Job, Job]]:
    """Such as `out` and the one run in `wandb`."""
    counts = Counter(logger for job in jobs for logger in job.loggers)
    only = [job for job in jobs if all(counts[logger] == 1 for logger in job.loggers)]
    for a, b in combinations(only, 2):
        if _may_be_one_job(a, b, parent):
            are_dated = a.started_at and b.started_at
            if not are_dated or abs(a.estimated_start - b.estimated_start) < _APART_SECONDS:
                yield a, b


def _started_together(jobs: list[Job], parent: Folder) -> Iterator[tuple[Job, Job]]:
    by_start = sorted(jobs, key=lambda job: job.estimated_start)
    for index, a in enumerate(by_start):
        for b in by_start[index + 1 :]:
            if b.estimated_start - a.estimated_start > _TOGETHER_SECONDS:
                break
            if not a.loggers & b.loggers and _may_be_one_job(a, b, parent):
                yield a, b


def _may_be_one_job(a: Job, b: Job, parent: Folder) -> bool:
    """Folders that people named differently are different runs."""
    return any(all(map(lightning.VERSION.fullmatch, _words(job, parent))) for job in (a, b))
