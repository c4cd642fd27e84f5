"""Lists the checkpoints in some folders of a host. It reads no file, and only lists folders."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from runs.checkpoints import names
from runs.checkpoints.names import Counters
from runs.remote.files import Entry, FileError, Files
from runs.remote.restricted import Folders, resolve_within
from runs.text import first_few

MAX_ENTRIES = 20_000
# The newest checkpoints that are folders are measured, in this many listings altogether.
MAX_LISTINGS = 2000
_MAX_DEPTH = 3
_MAX_DEPTH_INSIDE = 5
_MAX_SEARCHED = 100
_FOLDERS_PER_CALL = 50

# Orbax and Hugging Face name a checkpoint's folder by its step, and leave one of these in it.
_STEP_MARKS = {"_CHECKPOINT_METADATA", "_METADATA", "manifest.ocdbt", "trainer_state.json"}


@dataclass(frozen=True, slots=True)
class Saved:
    """One checkpoint: a file, the shards of one, or a folder."""

    path: str
    counters: Counters
    # None for a folder that could not be listed in full.
    size_bytes: int | None
    # In Unix time, by the host's clock.
    modified: float
    # It has no bytes, or a file of its weights has none.
    is_empty: bool

    @property
    def series(self) -> str:
        folder, name = posixpath.split(self.path)
        return posixpath.join(folder, names.series_of(name))


@dataclass(slots=True)
class Listing:
    saved: list[Saved] = field(default_factory=list)
    # The folders that were looked in and are not empty.
    searched: list[str] = field(default_factory=list)
    # What may be missing from the list, and why.
    warnings: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Contents:
    files: list[Entry] = field(default_factory=list)
    is_complete: bool = True


def list_checkpoints(
    files: Files,
    roots: Sequence[str],
    *,
    holders: Collection[str] = (),
    own_names: Collection[str] = (),
    within: Folders = (),
) -> Listing:
    """Look in the roots, and below them in the folders that are named as holding checkpoints.

    `holders` are roots that are known to hold checkpoints. Other subfolders may be other runs',
    so they are entered only if their name is among `own_names`. Nothing outside `within` is listed.
    """
    listing = Listing()
    candidates: dict[str, tuple[Entry, bool]] = {}
    level = {root: root in holders or names.is_holder(posixpath.basename(root)) for root in roots}
    seen: set[str] = set()
    passed_over = []
    for _ in range(_MAX_DEPTH + 1):
        real = _resolved(files, level, within, listing)
        folders = [folder for folder in real if folder not in seen][: _MAX_SEARCHED - len(seen)]
        seen.update(folders)
        level = {}
        for folder, entries in _listed(files, folders):
            in_holder = real[folder]
            listing.searched += [folder] if entries else []
            if len(entries) >= MAX_ENTRIES:
                listing.warnings.append(f"Only {MAX_ENTRIES:,} entries of {folder} were listed.")
            listing.saved += _files(folder, entries, in_holder)
            for entry in (each for each in entries if each.is_dir):
                path = posixpath.join(folder, entry.name)
                if entry.name in own_names or names.is_holder(entry.name):
                    level[path] = in_holder or names.is_holder(entry.name)
                elif names.may_be_checkpoint_folder(entry.name) and not entry.is_link:
                    candidates[path] = entry, in_holder
                elif in_holder and path.isprintable():
                    passed_over.append(path)
    listing.saved += _folders(files, candidates)
    if (unentered := sorted(set(passed_over) - seen)) and not listing.saved:
        listing.warnings.append(
            f"These folders were not searched, since they may be other runs': "
            f"{first_few(unentered, 3)}."
        )
    return listing


def _resolved(
    files: Files, folders: dict[str, bool], within: Folders, listing: Listing
) -> dict[str, bool]:
    """Follow links, since a `checkpoints` folder is often a link to a larger disk."""
    real: dict[str, bool] = {}
    resolved = resolve_within(files, list(folders), within)
    for (folder, in_holder), path in zip(folders.items(), resolved, strict=True):
        if isinstance(path, str):
            real[path] = in_holder or real.get(path, False)
        elif path is None and any(folder.startswith(f"{each}/") for each in listing.searched):
            listing.warnings.append(
                f"{folder} is not listed, because a link leads it outside the run's granted folder."
            )
    return real


def _listed(files: Files, folders: Sequence[str]) -> Iterator[tuple[str, list[Entry]]]:
    for at in range(0, len(folders), _FOLDERS_PER_CALL):
        some = folders[at : at + _FOLDERS_PER_CALL]
        yield from zip(some, files.entries_many(some, MAX_ENTRIES), strict=True)


def _files(folder: str, entries: Sequence[Entry], in_holder: bool) -> Iterator[Saved]:
    """Links are left out: one such as `last.ckpt` repeats another checkpoint."""
    shards: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        is_file = not (entry.is_dir or entry.is_link) and entry.name.isprintable()
        if is_file and (name := names.checkpoint_of_file(entry.name, in_holder=in_holder)):
            shards[name].append(entry)
    for name, parts in shards.items():
        yield Saved(
            posixpath.join(folder, name),
            names.counters_in(name),
            sum(part.size for part in parts),
            max(part.mtime for part in parts),
            is_empty=any(not part.size for part in parts),
        )


def _folders(files: Files, candidates: dict[str, tuple[Entry, bool]]) -> Iterator[Saved]:
    newest_first = sorted(candidates, key=lambda path: -candidates[path][0].mtime)
    for path, contents in _measured(files, list(filter(str.isprintable, newest_first))).items():
        entry, in_holder = candidates[path]
        weights = [each for each in contents.files if names.holds_weights(each.name)]
        is_by_step = any(each.name in _STEP_MARKS for each in contents.files)
        if not (
            weights or is_by_step or names.is_checkpoint_folder(entry.name, in_holder=in_holder)
        ):
            continue
        counters = names.counters_in(entry.name, is_folder=True)
        if is_by_step and counters.number is not None:
            counters = replace(counters, step=counters.number, number=None)
        size = sum(each.size for each in contents.files) if contents.is_complete else None
        yield Saved(
            path,
            counters,
            size,
            max((each.mtime for each in contents.files), default=entry.mtime),
            is_empty=size == 0 or any(not each.size for each in weights),
        )


def _measured(files: Files, roots: Sequence[str]) -> dict[str, _Contents]:
    """The files below each root, level by level, so that all roots share their round trips."""
    found = {root: _Contents() for root in roots}
    level, listings_left = {root: root for root in roots}, MAX_LISTINGS
    for _ in range(_MAX_DEPTH_INSIDE):
        folders = list(level)[:listings_left]
        listings_left -= len(folders)
        for folder, entries in _listed(files, folders):
            contents = found[root := level.pop(folder)]
            is_whole = len(entries) < MAX_ENTRIES and not any(each.is_link for each in entries)
            contents.is_complete &= is_whole and (bool(entries) or _is_readable(files, folder))
            for entry in (each for each in entries if not each.is_link):
                if entry.is_dir:
                    level[posixpath.join(folder, entry.name)] = root
                else:
                    contents.files.append(entry)
    for root in level.values():
        found[root].is_complete = False
    return found


def _is_readable(files: Files, folder: str) -> bool:
    """A folder that cannot be read lists as an empty one does, and must not be called empty."""
    try:
        files.entries(folder)
    except FileError:
        return False
    return True
