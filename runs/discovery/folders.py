"""Suggests the logs, configs and other files to watch in a folder on a host."""

import posixpath
from dataclasses import dataclass, field

from runs.config_names import may_be_config
from runs.logs.detect import sniff
from runs.remote.files import Contents, Entry, FileError, Files, Read, Span

HEAD_BYTES = 64 * 1024
_MAX_FOLDERS = 30
_MAX_FILES = 60
_MAX_DEPTH = 2

_OUTPUT_ENDINGS = (".log", ".out", ".txt", ".err")
_LOG_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", *_OUTPUT_ENDINGS)
_IGNORED_NAMES = {"tailboard.toml", "pyproject.toml", "requirements.txt", "__pycache__"}


@dataclass(frozen=True, slots=True)
class Suggestions:
    """Paths, the nearest and then the newest first."""

    logs: list[str] = field(default_factory=list)
    configs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    heartbeats: list[str] = field(default_factory=list)


def _candidates(files: Files, root: str) -> list[str]:
    found: list[str] = []
    folders = [(root, 0)]
    for folder, depth in folders:
        try:
            entries = sorted(files.entries(folder), key=lambda entry: -entry.mtime)
        except FileError:
            if folder == root:
                raise
            continue
        start = posixpath.join(folder, "")
        for entry in entries:
            if len(found) >= _MAX_FILES:
                return found
            if not _may_matter(entry, path := start + entry.name):
                continue
            if not entry.is_dir:
                found.append(path)
            elif depth < _MAX_DEPTH and len(folders) < _MAX_FOLDERS:
                folders.append((path, depth + 1))
    return found


def _may_matter(entry: Entry, path: str) -> bool:
    # Links are left out: they may lead beyond the folders that the user was granted.
    if entry.is_link or entry.name in _IGNORED_NAMES:
        return False
    if entry.is_dir:
        return entry.name == ".hydra" or not entry.name.startswith(".")
    return may_be_config(path) or path.endswith(_LOG_ENDINGS) or "tfevents" in entry.name


def suggest(files: Files, folder: str) -> Suggestions:
    paths = _candidates(files, folder)
    heads = files.read_many([Read(path, (Span(0, HEAD_BYTES),)) for path in paths])
    found = Suggestions()
    for path, head in zip(paths, heads, strict=True):
        if not isinstance(head, Contents):
            continue
        if "heartbeat" in posixpath.basename(path):
            found.heartbeats.append(path)
        elif is_config(path, head.parts[0]):
            found.configs.append(path)
        else:
            if sniff(head.parts[0]) or path.endswith((".jsonl", ".ndjson")):
                found.logs.append(path)
            if path.endswith(_OUTPUT_ENDINGS) and not head.parts[0].startswith(b"{"):
                found.outputs.append(path)
    # A text log may hold metrics, but a log made for them is the better guess.
    found.logs.sort(key=lambda path: path in found.outputs)
    return found


def is_config(path: str, head: bytes) -> bool:
    """A `.json` file is a config unless it holds several documents, or a trainer's history."""
    several = b"}\n{" in head.replace(b"\r", b"") or b'"log_history"' in head
    is_log = path.endswith(".json") and several and sniff(head) is not None
    return may_be_config(path) and not is_log
