"""A folder and all that is below it, listed once.

Links are left out: they repeat what is there, as `latest-run` does, or may leave a granted folder.
"""

import math
import posixpath
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from runs.errors import TailboardError
from runs.remote.files import Entry, FileError, Files

MAX_FOLDERS = 20_000
MAX_ENTRIES = 500_000

_NUMBER = re.compile(r"([0-9]{1,30})")
_NEVER_LISTED = re.compile(r"(?!\.hydra$)\..*|__pycache__|node_modules|site-packages")


class TooLarge(TailboardError):
    """The folder is past one of the limits."""


@dataclass(slots=True)
class Folder:
    path: str
    files: dict[str, Entry] = field(default_factory=dict)
    # Those that were not listed are empty.
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def first_of(self, *names: str) -> str:
        """The path of the first of these files that is here, if any is."""
        return next((self.path_of(name) for name in names if name in self.files), "")

    def walk(self) -> Iterator["Folder"]:
        pending = [self]
        while pending:
            yield (folder := pending.pop())
            pending += reversed(folder.folders.values())


def natural_order(text: str) -> list[str | int]:
    """A sort key that puts `version_2` before `version_10`."""
    parts: list[Any] = _NUMBER.split(text)
    parts[1::2] = map(int, parts[1::2])
    return parts


def read_tree(
    files: Files, path: str, is_needed: Callable[[Folder, str], bool], seconds: float = math.inf
) -> Folder:
    """`is_needed` is asked before each subfolder is listed, with its parent and its name."""
    root = Folder(posixpath.normpath(path))
    pending, listed, entries_left = deque([root]), 0, MAX_ENTRIES
    deadline = time.monotonic() + seconds
    while pending:
        if time.monotonic() > deadline:
            raise TooLarge(f"{path} was not listed within {seconds:g} s.")
        folder = pending.popleft()
        try:
            entries_left -= _list(files, folder, entries_left)
        except FileError:
            # A subfolder may be deleted meanwhile, and an unreadable one must not hide the others.
            if folder is root:
                raise
        if "pyvenv.cfg" not in folder.files and "conda-meta" not in folder.folders:
            pending += (each for name, each in folder.folders.items() if is_needed(folder, name))
        listed += 1
        if entries_left < 0 or listed + len(pending) > MAX_FOLDERS:
            raise TooLarge(
                f"{path} holds over {MAX_FOLDERS:,} folders or {MAX_ENTRIES:,} files. "
                "Choose the folder inside it that the trainer writes to."
            )
    return root


def _list(files: Files, folder: Folder, limit: int) -> int:
    entries = []
    with closing(files.entry_batches(folder.path)) as batches:
        for entry in chain.from_iterable(batches):
            entries.append(entry)
            if len(entries) > limit:
                return len(entries)
    for entry in sorted(entries, key=lambda entry: natural_order(entry.name)):
        if entry.is_link or not entry.name.isprintable():
            continue
        if not entry.is_dir:
            folder.files[entry.name] = entry
        elif not _NEVER_LISTED.fullmatch(entry.name):
            folder.folders[entry.name] = Folder(folder.path_of(entry.name))
    return len(entries)
