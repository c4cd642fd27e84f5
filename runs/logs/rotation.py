"""Finding a log that was renamed, beside the place where it stood."""

import posixpath
import re

from runs.logs.cursor import Cursor
from runs.logs.window import Window
from runs.remote.files import Contents, FileError, Files

_CANDIDATES = 32
# A network volume's clock may differ a little from one look to the next.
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
    names.sort(key=lambda other: -len(posixpath.commonprefix([other, name])))
    paths = [posixpath.join(folder, other) for other in names[:_CANDIDATES]]
    results = files.read_many([Window.request(other, cursor.offset, 0) for other in paths])
    for other, result in zip(paths, results, strict=True):
        if isinstance(result, Contents) and cursor.matches(Window.of(result, cursor.offset, 0)):
            return other
    return None


def newer_than(renamed: str, path: str) -> list[str]:
    """What came after it, oldest first: `log.2` was followed by `log.1`, and then by `log`."""
    match = re.fullmatch(re.escape(path) + r"\.(\d{1,2})", renamed)
    return [*(f"{path}.{n}" for n in range(int(match[1]) - 1 if match else 0, 0, -1)), path]
