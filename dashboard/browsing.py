"""Looking at a host's files, to pick those of a run."""

import posixpath
from dataclasses import dataclass, field

from configsync import formats
from configsync.comparison.rules import Rules
from configsync.comparison.sides import live_side
from runs import folders
from runs.accounts import grants
from runs.accounts.models import User
from runs.errors import TailboardError
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.logs import detect, survey
from runs.remote.files import Files
from runs.text import number, storable

_LISTED = 300
_SUGGESTED_OF_A_KIND = 4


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
    """What Tailboard would read, and never the file's text: that may hold secrets."""

    kind: str
    summary: str
    values: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Place:
    path: str
    parent: str = ""
    entries: list[Item] = field(default_factory=list)
    more_entries: int = 0
    suggested: list[Suggested] = field(default_factory=list)
    preview: Preview | None = None


def look(host: Host, path: str, *, actor: User) -> Place:
    """With no path: an admin's home folder, or the folders granted to an operator."""
    if not path and not actor.is_admin:
        return Place("", entries=[Item(f, f, True, 0) for f in grants.folders(actor, host)])
    with connect(host) as files:
        path = files.resolve(storable(path) or "~")
        grants.check(actor, host, [path])
        parent = posixpath.dirname(path) if path != "/" else ""
        if not files.stat(path).is_dir:
            return Place(path, parent, preview=_preview(files, path))
        entries = sorted(files.entries(path), key=lambda e: (e.name.startswith("."), not e.is_dir))
        items = [Item(e.name, posixpath.join(path, e.name), e.is_dir, e.size) for e in entries]
        more = max(len(items) - _LISTED, 0)
        return Place(path, parent, items[:_LISTED], more, _suggested(files, path))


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
        for path in paths[:_SUGGESTED_OF_A_KIND]
    ]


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
    return Preview("", "Text with no metrics that Tailboard can see." if head else "An empty file.")


def _config_preview(data: bytes, path: str) -> Preview:
    settings = live_side(formats.parse(data, path), Rules()).settings
    lines = [(key, f"line {setting.line}") for key, setting in settings.items()]
    return Preview("config", f"A config with {len(settings):,} keys.", lines[:_LISTED])


def _log_preview(head: bytes) -> Preview:
    found = survey.of_head(head, is_whole=len(head) < folders.HEAD_BYTES)
    summary = (
        f"{detect.FORMATS[found.cursor.layout.format]}: {len(found.metrics):,} metrics by "
        f"{found.cursor.keys.step or 'row number'} in the first {found.cursor.rows:,} rows."
    )
    ranges = [(name, f"{number(m.first)} → {number(m.last)}") for name, m in found.metrics.items()]
    return Preview("log", summary, ranges[:_LISTED])
