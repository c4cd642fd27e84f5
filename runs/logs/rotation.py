"""Finds a log that was renamed within its folder, and the files that were rotated after it."""

import posixpath
import re

from runs.logs.cursor import Cursor
from runs.logs.window import MARK_BYTES, Window
from runs.remote.files import Contents, FileError, Files
from runs.text import shared_start

_CANDIDATES = 32
# A network volume's clock may differ a little from one poll to the next.
_CLOCK_SECONDS = 2


def find_renamed(files: Files, path: str, cursor: Cursor) -> str | None:
    """The file in the same folder that holds what `cursor` has read."""
    # Before the first row, a header or a banner could be any other log's too.
    if not cursor.rows:
        return None
    folder, name = posixpath.split(path)
    try:
        entries = files.entries(folder or ".")
    except FileError:
        return None
    names = [
        entry.name
        for entry in entries
        if entry.name != name
        and not (entry.is_dir or entry.is_link)
        and entry.size >= cursor.offset
        and entry.mtime >= cursor.mtime - _CLOCK_SECONDS
    ]
    names.sort(key=lambda other: -shared_start(other, name))
    paths = [posixpath.join(folder, other) for other in names[:_CANDIDATES]]
    results = files.read_many([Window.request(other, cursor.offset, 0) for other in paths])
    for other, result in zip(paths, results, strict=True):
        if isinstance(result, Contents) and cursor.matches(Window.of(result, cursor.offset, 0)):
            return other
    return None


def newer_than(files: Files, renamed: str, path: str, cursor: Cursor) -> list[str]:
    """The numbered files that were rotated after `renamed`, oldest first."""
    folder, name = posixpath.split(path)
    pattern = re.compile(re.escape(name) + r"\.(0|[1-9][0-9]{0,8})")
    if not (match := pattern.fullmatch(posixpath.basename(renamed))):
        return []
    entries = ((pattern.fullmatch(entry.name), entry) for entry in files.entries(folder or "."))
    times = {int(found[1]): entry.mtime for found, entry in entries if found}
    own = int(match[1])
    lower = sorted((number for number in times if number < own), reverse=True)
    higher = sorted(number for number in times if number > own)
    then = cursor.mtime
    # logrotate gives the newest the lowest number, and a script often gives it the highest.
    # Times are in whole seconds, so where they are equal, the file read before this one decides.
    if lower and times[lower[0]] >= then:
        head = files.read(f"{path}.{lower[0]}", MARK_BYTES)
        if not cursor.came_after(head):
            return [f"{path}.{number}" for number in lower if times[number] >= then]
    return [f"{path}.{number}" for number in higher if times[number] > times.get(own, then)]
