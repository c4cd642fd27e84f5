"""Keeps the files that an operator added to a run within the grant that they were added under."""

from pathlib import PurePosixPath
from typing import cast

from runs.models import Run
from runs.remote.files import Files
from runs.remote.restricted import RestrictedFiles

# By path, as an operator gave it: the real folder of the grant that allows it.
Granted = dict[str, str]


def restrict(run: Run, granted: Granted) -> None:
    """Call it in a transaction, no later than the one that adds the paths to the run."""
    if not granted:
        return
    runs = Run.objects.filter(pk=run.pk)
    known = runs.select_for_update(no_key=True).values_list("granted_folders", flat=True).get()
    run.granted_folders = with_grants(known, granted)
    runs.update(granted_folders=run.granted_folders)


def with_grants(folders: dict[str, list[str]], granted: Granted) -> dict[str, list[str]]:
    """A run's `granted_folders`, with these grants added."""
    folders = dict(folders)
    for path, folder in granted.items():
        folders[_parent(path)] = sorted({*folders.get(_parent(path), ()), folder})
    return folders


def folders_for(run: Run, path: str) -> list[str]:
    """Where one of the run's files must lie. Empty where it may lie anywhere."""
    return run.granted_folders.get(_parent(path), []) if run.granted_folders else []


def all_folders(run: Run) -> list[str]:
    """Where anything else that is read for the run must lie. Empty where it may lie anywhere."""
    return sorted({folder for folders in run.granted_folders.values() for folder in folders})


def restricted(files: Files, run: Run, *, like: str = "") -> Files:
    """The files as the run may use them.

    With `like`, any other path is restricted as that one is. A push needs this, since it works
    beside the file that its path resolves to.
    """
    if not run.granted_folders:
        return files
    others = folders_for(run, like) if like else []
    return cast(Files, RestrictedFiles(files, lambda path: folders_for(run, path) or others))


def _parent(path: str) -> str:
    """Files in one folder share their grants, so that a log's rotated files are covered too."""
    return str(PurePosixPath(path).parent)
