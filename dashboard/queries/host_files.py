"""Browsing a host's files, for the watch form's file picker."""

import posixpath
from collections.abc import Generator
from dataclasses import dataclass, field
from heapq import nsmallest
from pathlib import Path
from typing import Any, cast

from django.conf import settings

from configsync import formats
from configsync.comparison.rules import Rules
from configsync.comparison.sides import live_side
from dashboard.demo import mailbox
from runs import creating
from runs.accounts.models import User
from runs.discovery import folders
from runs.errors import Forbidden, TailboardError
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.layouts import naming, reading
from runs.layouts.jobs import find_jobs
from runs.layouts.tree import TooLarge
from runs.logs import detect, survey
from runs.remote.files import Entry, Files
from runs.text import counted, number, sanitize

MAX_LISTED = 300
_SUGGESTIONS_PER_KIND = 4
# The picker passes through home folders, which are not worth waiting for.
_LISTING_SECONDS = 1
_MAX_NAMED_RUNS = 50


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    path: str
    is_dir: bool
    size_bytes: int


@dataclass(frozen=True, slots=True)
class Suggested:
    name: str
    path: str
    kind: str


@dataclass(frozen=True, slots=True)
class Preview:
    """What Tailboard would parse from a file. The raw text is left out, as it may hold secrets."""

    kind: str
    summary: str
    values: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class FoundRuns:
    """What watching a folder would give."""

    # For the run, or for the group.
    name: str
    summary: str
    # The files of one run by their kind, or the folders of several by their names.
    values: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Place:
    """A folder or a file on a host. The API offers it under this name, which must stay."""

    path: str
    parent: str = ""
    entries: list[Item] = field(default_factory=list)
    more_entries: int = 0
    suggested: list[Suggested] = field(default_factory=list)
    preview: Preview | None = None
    # Why there is nothing to list, where that is not an empty folder.
    note: str = ""
    runs: FoundRuns | None = None


def start_folder(host: Host) -> str:
    """Where an admin starts to browse. The demo starts among its own files, not the user's."""
    data = Path(settings.DATA_DIR)
    return str(data.parent) if host.is_local and mailbox.exists(data) else "~"


def browse(host: Host, path: str, *, actor: User) -> Place:
    """With no path: an admin's home folder, or the folders granted to an operator."""
    if not path and not actor.is_admin:
        return _granted_folders(host, actor)
    with connect(host) as files:
        path = files.resolve(sanitize(path) or start_folder(host))
        grants.check_on_host(actor, host, files, [path])
        parent = _parent(host, path, actor)
        if not files.stat(path).is_dir:
            return Place(path, parent, preview=_preview(files, path))
        entries = files.entries(path)
        first = nsmallest(MAX_LISTED, entries, key=lambda e: (e.name.startswith("."), not e.is_dir))
        items = [Item(e.name, posixpath.join(path, e.name), e.is_dir, e.size) for e in first]
        listed = cast(Files, _Listed(files, path, entries))
        suggested, runs = _suggested(listed, path), _found_runs(listed, path)
        return Place(path, parent, items, len(entries) - len(items), suggested, runs=runs)


class _Listed:
    """A host's files, which do not list again the one folder that has just been listed."""

    def __init__(self, files: Files, folder: str, entries: list[Entry]) -> None:
        self._files, self._folder, self._entries = files, folder, entries

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    def entries(self, folder: str) -> list[Entry]:
        return self._entries if folder == self._folder else self._files.entries(folder)

    def entry_batches(self, folder: str) -> Generator[list[Entry], None, None]:
        yield from [self._entries] if folder == self._folder else self._files.entry_batches(folder)


def _granted_folders(host: Host, actor: User) -> Place:
    if granted := grants.folders(actor, host):
        return Place("", entries=[Item(folder, folder, True, 0) for folder in granted])
    note = f"No folder on {host.name} is granted to you, so you cannot add a run there."
    if others := list(dict.fromkeys(grant.host.name for grant in grants.held_by(actor))):
        return Place("", note=f"{note} You have folders on {', '.join(others)}.")
    return Place("", note=f"{note} Ask an admin to grant you one.")


def _parent(host: Host, path: str, actor: User) -> str:
    """The folder above, or nothing where there is none that the user may open."""
    parent = posixpath.dirname(path)
    try:
        grants.check(actor, host, [parent])
    except Forbidden:
        return ""
    return parent if path != "/" else ""


def _suggested(files: Files, folder: str) -> list[Suggested]:
    found = folders.suggest(files, folder)
    kinds = {
        "log": found.logs,
        "config": found.configs,
        "output": found.outputs,
        "heartbeat": found.heartbeats,
    }
    return [
        Suggested(posixpath.relpath(path, folder), path, kind)
        for kind, paths in kinds.items()
        for path in paths[:_SUGGESTIONS_PER_KIND]
    ]


def _found_runs(files: Files, folder: str) -> FoundRuns | None:
    try:
        jobs = find_jobs(files, folder, seconds=_LISTING_SECONDS)
    except TooLarge:
        return None
    if reading.are_several(jobs):
        name = creating.name_from(reading.name_of_folder(folder))
        summary = f"This folder holds {counted(len(jobs), 'run')}, which would form a group."
        if len(jobs) > _MAX_NAMED_RUNS:
            return FoundRuns(name, summary)
        names = naming.names([naming.Candidate.of(job) for job in jobs], folder)
        places = (posixpath.relpath(job.folder.path, folder) for job in jobs)
        return FoundRuns(name, summary, list(zip(names, places, strict=True)))
    if not jobs or not (run := reading.describe(files, jobs[0])).logs:
        return None
    paths = [("Log", path) for path in run.log_paths[:MAX_LISTED]]
    paths += [("Config", run.config), ("Output", run.output)]
    values = [(kind, posixpath.relpath(path, folder)) for kind, path in paths if path]
    return FoundRuns(
        creating.name_from(run.name), f"This folder is one run ({run.library}).", values
    )


def _preview(files: Files, path: str) -> Preview:
    head = files.read(path, folders.HEAD_BYTES)
    try:
        if folders.is_config(path, head):
            return _config_preview(files.read(path, formats.MAX_BYTES + 1), path)
        if detect.sniff(head):
            return _log_preview(head)
        detect.refuse_binary(head)
    except TailboardError as error:
        return Preview("", str(error))
    return Preview(
        "", "Tailboard finds no metrics in this text file." if head else "This file is empty."
    )


def _config_preview(data: bytes, path: str) -> Preview:
    side = live_side(formats.parse(data, path), Rules())
    lines = [(key, f"line {setting.line}") for key, setting in side.settings.items()]
    return Preview("config", f"A config with {len(lines):,} keys.", lines[:MAX_LISTED])


def _log_preview(head: bytes) -> Preview:
    found = survey.of_head(head, is_whole=len(head) < folders.HEAD_BYTES)
    summary = (
        f"{detect.FORMATS[found.cursor.layout.format]}: {len(found.metrics):,} metrics by "
        f"{found.cursor.keys.step or 'row number'} in the first {found.cursor.rows:,} rows."
    )
    ranges = [
        (name, f"{number(figures.first)} → {number(found.latest.get(name))}")
        for name, figures in found.metrics.items()
    ]
    return Preview("log", summary, ranges[:MAX_LISTED])
