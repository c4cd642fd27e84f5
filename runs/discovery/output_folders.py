"""Finds the folder that a training library keeps for one run, starting from one of its logs."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from runs.discovery.candidates import Candidate
from runs.discovery.nearby import Listings
from runs.layouts import hydra, plain
from runs.layouts.reading import RunLayout, read_runs
from runs.layouts.tree import TooLarge
from runs.remote.files import FileError, FileMissing, Files

# The subfolders of a run's folder that a log may lie in.
_INSIDE_A_RUN = re.compile(
    r"/(checkpoint-\d+|train|validation|runs/[A-Z][a-z]{2}\d\d_[^/]*|(?<=[0-9a-f]{32}/)metrics(/.*)?)$"
)


def layout_around(
    files: Files, candidate: Candidate, log: str, output: str, listings: Listings
) -> RunLayout | None:
    """None where no library's layout fits, so that the trainer's logs are watched as files."""
    for folder in dict.fromkeys(_folders_around(candidate, log, listings)):
        # The next run would be started in the same working folder.
        if folder == candidate.folder or candidate.is_shared(folder):
            continue
        with suppress(FileError, TooLarge):
            found = read_runs(files, files.resolve(folder), output=output)
            if len(found) == 1 and found[0].logs and _is_a_librarys(found[0]):
                return found[0]
    return None


def sweep_around(files: Files, candidate: Candidate, job_folder: str) -> str:
    """The folder of the Hydra sweep that this job is part of, if it is."""
    folder = posixpath.dirname(job_folder)
    if folder != candidate.folder and not candidate.is_shared(folder):
        with suppress(FileError):
            files.stat(posixpath.join(folder, hydra.SWEEP_FILE))
            return folder
    return ""


def given_folder(files: Files, candidate: Candidate, others: Sequence[Candidate]) -> str:
    """The folder that it was told to write in, while none of its logs is there.

    Hugging Face's `Trainer` writes nothing there before its first checkpoint.
    """
    shared = {path for each in others if each is not candidate for path in each.output_arguments}
    for folder in candidate.output_arguments:
        if folder not in candidate.own_folders or folder in shared:
            continue
        with suppress(FileError, TooLarge):
            if _is_free(files, real := files.resolve(folder), may_be_missing=candidate.is_queued):
                return real
    return ""


def _is_free(files: Files, folder: str, *, may_be_missing: bool) -> bool:
    """A run in the folder itself is being resumed. One further down is another run."""
    try:
        if not files.stat(folder).is_dir:
            return False
    except FileMissing:
        return may_be_missing and not posixpath.splitext(folder)[1][1:].isalpha()
    found = read_runs(files, folder)
    return all(each.parts == [folder] and each.library != plain.PlainLogs.library for each in found)


def hydra_folder(folder: str, listings: Listings) -> str:
    """The output folder of the Hydra job that holds this folder, if there is one."""
    above = map(str, (PurePosixPath(folder), *PurePosixPath(folder).parents[:6]))
    has_record = (each for each in above if any(e.name == ".hydra" for e in listings.get(each, ())))
    return next(has_record, "")


def _folders_around(candidate: Candidate, log: str, listings: Listings) -> Iterator[str]:
    """The outermost first."""
    folder = posixpath.dirname(log)
    yield from filter(
        None, (hydra_folder(each, listings) for each in (folder, *candidate.held_folders))
    )
    yield run_folder_of(log)
    yield folder


def run_folder_of(log: str) -> str:
    """The log's folder, or the one above it where a library keeps its logs in a subfolder."""
    return _INSIDE_A_RUN.sub("", posixpath.dirname(log))


def _is_a_librarys(layout: RunLayout) -> bool:
    return layout.library not in (plain.PlainLogs.library, plain.Console.library)
