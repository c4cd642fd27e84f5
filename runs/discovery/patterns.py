"""Paths with `*`, `?` and `**`: what they match on a host, and what to call each match."""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Generator, Iterable
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from itertools import chain, takewhile
from operator import eq
from pathlib import PurePosixPath

from runs.errors import TailboardError
from runs.remote.files import FileError, Files

MAX_MATCHES = 2000
MAX_FOLDERS = 5000
_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|val|test)")


class TooWide(TailboardError):
    """The pattern is past one of the limits."""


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


def check_count(pattern: str, count: int) -> None:
    if count > MAX_MATCHES:
        raise TooWide(f"{pattern} matches over {MAX_MATCHES:,} logs; make it narrower.")


def matches(files: Files, pattern: str, known: Collection[str] = ()) -> list[str]:
    """Each file once, by a path without links if it has one, or else by a `known` path.

    Evaluation logs come last, since a run's first log gives its step and keeps its names.
    """
    direct: set[str] = set()
    linked: set[str] = set()
    with closing(_walk(files, pattern)) as walk:
        for path, has_link in walk:
            (linked if has_link else direct).add(path)
            check_count(pattern, max(len(direct), len(linked)))
    found = direct.union(_without_duplicates(files, pattern, linked, known))
    check_count(pattern, len(found))
    return sorted(
        found, key=lambda path: (bool(_EVALUATION.search(posixpath.basename(path))), path)
    )


def _next_positions(
    parts: tuple[str, ...], positions: Iterable[int], name: str, *, is_link: bool = False
) -> set[int]:
    """Which of the pattern's parts may come after `name`. One past the last means a match."""
    following = set()
    for start in positions:
        # `**` may stand for no folder at all, so the parts after it are tried too.
        for at, part in enumerate(parts[start:], start):
            if part != "**":
                following |= {at + 1} if _fits(name, part) else set()
                break
            # A link could lead in a circle.
            if _fits(name, part) and not is_link:
                following.add(at)
    return following


def _root_and_parts(pattern: str) -> tuple[str, tuple[str, ...]]:
    root, parts = split(pattern)
    return root, (*parts, "*") if parts[-1] == "**" else parts


def _walk(files: Files, pattern: str) -> Generator[tuple[str, bool], None, None]:
    """Each match as soon as it is listed, and whether a link leads to it."""
    root, parts = _root_and_parts(pattern)
    pending, folders = deque([(root, {0}, False)]), 1
    while pending:
        folder, positions, has_link = pending.popleft()
        # A folder may be made later, and an unreadable one should not hide the others.
        with suppress(FileError), closing(files.entry_batches(folder)) as batches:
            for entry in chain.from_iterable(batches):
                path = posixpath.join(folder, entry.name)
                after = _next_positions(parts, positions, entry.name, is_link=entry.is_link)
                if not entry.is_dir and len(parts) in after:
                    yield path, has_link or entry.is_link
                elif entry.is_dir and after - {len(parts)}:
                    pending.append((path, after, has_link or entry.is_link))
                    if (folders := folders + 1) > MAX_FOLDERS:
                        raise TooWide(
                            f"{pattern} reaches over {MAX_FOLDERS:,} folders; make it narrower."
                        )


def _without_duplicates(
    files: Files, pattern: str, linked: set[str], known: Collection[str]
) -> list[str]:
    """Leave out links, such as `latest`, to files that the pattern matches by another path."""
    if not linked:
        return []
    root, parts = _root_and_parts(pattern)
    real_root = files.resolve(root)
    by_target: dict[PurePosixPath, str] = {}
    # Of two links to one file, `latest` is the one that will soon lead to another.
    for path in sorted(linked, key=lambda path: (path not in known, "latest" in path, path)):
        with suppress(FileError):
            by_target.setdefault(PurePosixPath(files.resolve(path)), path)

    def is_matched(target: PurePosixPath) -> bool:
        # By its name, since the file may have been made after its folder was listed.
        positions = {0}
        for name in target.relative_to(real_root).parts:
            positions = _next_positions(parts, positions, name)
        return len(parts) in positions

    return [
        path
        for target, path in by_target.items()
        if not (target.is_relative_to(real_root) and is_matched(target))
    ]


def relative_to_match(pattern: str, found: Iterable[str], path: str) -> str | None:
    """If the path belongs to one of the matches, the way to it from that match's folder.

    It belongs to a match if the two share a folder that a wildcard stands for.
    """
    root, parts = split(pattern)
    base, target = PurePosixPath(root).parts, PurePosixPath(posixpath.normpath(path)).parts
    ways = []
    for folder in {PurePosixPath(match).parent.parts for match in found}:
        shared = sum(takewhile(bool, map(eq, folder, target[:-1])))
        is_own = shared > len(base) or (shared == len(folder) and parts[0] == "**")
        if is_own and folder[: len(base)] == base:
            ways.append((-shared, len(folder), [".."] * (len(folder) - shared), target[shared:]))
    if not ways:
        return None
    *_, up, down = min(ways)
    return posixpath.join(*up, *down)


def label(pattern: str, match: str) -> str:
    """The part that distinguishes a match. Matches with one label are the logs of one run."""
    root, parts = split(pattern)
    *folders, filename = PurePosixPath(match).relative_to(root).parts
    if len(parts) == 1 and parts != ("**",) and "tfevents" not in filename:
        return PurePosixPath(filename).stem
    # TensorBoard starts a new file at each restart, so there the folder is the run.
    own = [folder for folder in folders if folder not in parts]
    return "-".join(own) or PurePosixPath(match).parent.name
