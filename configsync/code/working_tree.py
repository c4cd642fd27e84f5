"""Identifies the content of each tracked file in a host's clone, at little cost to the host.

`git status` would run the clone's filters. So the files are listed with `stat`, and only those that
no longer match git's index are hashed.
"""

import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from runs.remote.git import CloneError, HostGit

MAX_FILES = 50_000
# A larger file is identified by its size and its time.
MAX_HASHED_BYTES = 1 << 20
UNHASHED = "unhashed"

_STAT = "git ls-files -z | xargs -0 stat -c '%s %f %Y %Z %z|%n' -- 2>/dev/null"
_STAT_LINE = re.compile(rb"^(\d+) ([0-9a-f]+) (-?\d+) (-?\d+) [^|\n]*\|(.*)$", re.MULTILINE)
_INDEX_ENTRY = re.compile(
    rb"(?P<tag>[A-Z]) (?P<mode>\d{6}) (?P<id>[0-9a-f]{40,64}) \d\t(?P<path>[^\0]+)\0"
    # Git may change this part of `--debug`. Without it, every file is hashed.
    rb"(?:  ctime: (?P<ctime>\d+):\d+\n  mtime: (?P<mtime>\d+):\d+\n.*\n.*\n  size: (?P<size>\d+))?"
)
_HASH = (
    'while IFS= read -r path; do test -r "$path" || path=/dev/null; printf "%s\\n" "$path"; done'
    " | git hash-object --no-filters --stdin-paths"
)


@dataclass(frozen=True, slots=True)
class FileState:
    # Git's id for the content, or `UNHASHED` with the size and the time.
    content: str
    # When the file last changed on this host. A copy cannot set it, as it can set the mtime.
    changed_second: int = 0
    size: int = 0


class WorkingTree:
    """It remembers each file's state, so that a file is hashed once for each change."""

    def __init__(self) -> None:
        self.files: dict[str, FileState] = {}
        self.stamp = b""
        self._by_stat: dict[bytes, FileState] = {}

    def is_stale(self, git: HostGit) -> bool:
        """One command, with one line of output."""
        return git.script(f"{_STAT} | cksum") != self.stamp

    def read(self, git: HostGit) -> None:
        # The stamp comes first, so that an edit during the read shows at the next check.
        stamp, _, written = git.script(
            f'{_STAT} | cksum; stat -c %Y "$(git rev-parse --git-path index)"'
        ).partition(b"\n")
        entries = list(_printable(git.output("ls-files", "-z", "-t", "--stage", "--debug")))
        if len(entries) > MAX_FILES:
            raise CloneError(f"The clone in {git.folder} tracks more than {MAX_FILES:,} files.")
        lines = {line[5]: line for line in _STAT_LINE.finditer(git.script(f"{_STAT} || :"))}
        files, unknown = {}, {}
        for path, entry in entries:
            line = lines.get(entry["path"])
            # A link, a submodule, or a file that a sparse checkout leaves out.
            if entry["mode"][:3] != b"100" or (line is None and entry["tag"] == b"S"):
                files[path] = FileState(entry["id"].decode())
            elif line is None or not stat.S_ISREG(int(line[2], 16)):
                continue
            elif known := self._by_stat.get(line[0]):
                files[path] = known
            elif _matches_index(line, entry, int(written)):
                files[path] = _state(entry["id"].decode(), line)
            elif int(line[1]) > MAX_HASHED_BYTES:
                files[path] = _state(f"{UNHASHED} {int(line[1])} {int(line[3])}", line)
            else:
                unknown[path] = line
        ids = git.script(_HASH, lines=[f"./{path}" for path in unknown]) if unknown else b""
        for (path, line), content in zip(unknown.items(), ids.decode().split(), strict=True):
            files[path] = _state(content, line)
        self.files, self.stamp = files, stamp + b"\n"
        self._by_stat = {
            lines[name][0]: state
            for path, state in files.items()
            if (name := path.encode()) in lines
        }


def _printable(listing: bytes) -> Iterator[tuple[str, re.Match[bytes]]]:
    for entry in _INDEX_ENTRY.finditer(listing):
        if (path := entry["path"].decode(errors="surrogateescape")).isprintable():
            yield path, entry


def _matches_index(line: re.Match[bytes], entry: re.Match[bytes], index_second: int) -> bool:
    """A file that is no older than the index may have changed again within the same second."""
    is_same = line.group(1, 3, 4) == entry.group("size", "mtime", "ctime")
    return is_same and int(line[4]) < index_second


def _state(content: str, line: re.Match[bytes]) -> FileState:
    return FileState(content, int(line[4]), int(line[1]))
