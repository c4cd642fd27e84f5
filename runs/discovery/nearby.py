"""Lists the folders under some roots, the most recently changed first, within fixed limits."""

import posixpath
import re
from collections.abc import Collection

from runs.remote.files import Entry, Files

_MAX_DEPTH = 7
_FOLDERS_PER_LEVEL = 30
_MAX_FOLDERS = 1500
_MAX_ENTRIES = 2000
_FOLDERS_PER_CALL = 50
_SKIPPED = re.compile(r"\..*|__pycache__|node_modules|(site|dist)-packages|.*\.(egg|dist)-info")
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}

# By folder.
Listings = dict[str, list[Entry]]


def list_under(files: Files, roots: Collection[str]) -> Listings:
    """A root that is no folder has an empty listing."""
    listings: Listings = {}
    level = {root: [root] for root in roots}
    for _ in range(_MAX_DEPTH + 1):
        wanted = dict.fromkeys(folder for folders in level.values() for folder in folders)
        unread = [each for each in wanted if each not in listings][: _MAX_FOLDERS - len(listings)]
        for at in range(0, len(unread), _FOLDERS_PER_CALL):
            some = unread[at : at + _FOLDERS_PER_CALL]
            listings |= zip(some, files.entries_many(some, _MAX_ENTRIES), strict=True)
        level = {root: _newest_within(folders, listings) for root, folders in level.items()}
    return listings


def _newest_within(folders: list[str], listings: Listings) -> list[str]:
    inside = [
        (entry.mtime, posixpath.join(folder, entry.name))
        for folder in folders
        if _ENVIRONMENT_MARKS.isdisjoint(each.name for each in listings.get(folder, ()))
        for entry in listings.get(folder, ())
        if entry.is_dir and not _SKIPPED.fullmatch(entry.name)
    ]
    return [path for _, path in sorted(inside, reverse=True)[:_FOLDERS_PER_LEVEL]]
