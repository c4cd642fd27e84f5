"""Paths with `*`, `?` and `**`: what they match on a host, and what to call each match."""

import posixpath
import re
from collections import deque
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from runs.errors import TailboardError
from runs.remote.files import Entry, FileError, Files

MAX_FOLDERS = 5000
_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|val|test)")


def is_pattern(path: str) -> bool:
    return "*" in path or "?" in path


def split(pattern: str) -> tuple[str, tuple[str, ...]]:
    """The fixed folder that a pattern starts in, and its parts from there on."""
    parts = PurePosixPath(pattern).parts
    fixed = next(index for index, part in enumerate(parts) if is_pattern(part))
    return str(PurePosixPath(*parts[:fixed])), parts[fixed:]


def _fits(name: str, part: str) -> bool:
    hidden = name.startswith(".") and not part.startswith(".")
    # Sweeps put brackets in folder names, so they are plain characters here.
    return not hidden and fnmatchcase(name, part.replace("[", "[[]"))


class _Listings:
    def __init__(self, files: Files, pattern: str) -> None:
        self._files = files
        self._pattern = pattern
        self._seen: dict[str, list[Entry]] = {}

    def of(self, folder: str) -> list[Entry]:
        if folder not in self._seen:
            if len(self._seen) >= MAX_FOLDERS:
                raise TailboardError(
                    f"{self._pattern} reaches over {MAX_FOLDERS:,} folders; make it narrower."
                )
            try:
                self._seen[folder] = self._files.entries(folder)
            except FileError:
                # It may be made later, and one closed folder should not hide the others.
                self._seen[folder] = []
        return self._seen[folder]


def matches(files: Files, pattern: str) -> list[str]:
    """Evaluation logs come last, since a run's first log gives its step and keeps its names."""
    listings = _Listings(files, pattern)
    found = set()
    pending = deque([split(pattern)])
    while pending:
        folder, parts = pending.popleft()
        part, rest = parts[0], parts[1:]
        if part == "**":
            pending.append((folder, rest or ("*",)))
        for entry in listings.of(folder):
            path = posixpath.join(folder, entry.name)
            if not _fits(entry.name, part):
                continue
            if part == "**":
                # A link such as `latest` would give its run twice, or lead in a circle.
                if entry.is_dir and not entry.is_link:
                    pending.append((path, parts))
            elif rest and entry.is_dir:
                pending.append((path, rest))
            elif not rest and not entry.is_dir:
                found.add(path)
    return sorted(
        found, key=lambda path: (bool(_EVALUATION.search(posixpath.basename(path))), path)
    )


def label(pattern: str, match: str) -> str:
    """What tells a match from the others. Matches with one label are the logs of one run."""
    root, parts = split(pattern)
    *folders, filename = PurePosixPath(match).relative_to(root).parts
    if len(parts) == 1 and parts != ("**",) and "tfevents" not in filename:
        return PurePosixPath(filename).stem
    # TensorBoard starts a new file at each restart, so there the folder is the run.
    own = [folder for folder in folders if folder not in parts]
    return "-".join(own) or PurePosixPath(match).parent.name
