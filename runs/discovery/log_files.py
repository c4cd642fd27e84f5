"""Tells which of the files near a trainer hold metrics, by reading a little of each."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from runs.logs import detect
from runs.remote.files import Contents, Files, Read, Span

_HEAD_BYTES = 32 * 1024
_TAIL_BYTES = 16 * 1024
_TEXT_BYTES = 256 * 1024
_FILES_PER_CALL = 100
_TABLE_NAME = re.compile(r".*(\.(jsonl|ndjson|csv|tsv|wandb)|tfevents.*)", re.IGNORECASE)
_TEXT_NAME = re.compile(r".*\.(log|out|txt|err)(\.\d+)?|(log|stdout|stderr|output)", re.IGNORECASE)
# Libraries keep records of their own beside the metrics.
_OTHER_NAME = re.compile(
    r"(core-)?debug[\w-]*\.log|wandb-.*|requirements.*|.*heartbeat.*|emissions\.csv"
)
_OTHER_FOLDER = re.compile(r"/\.cache/|/ray/session_[^/]*/logs/|/torchelastic_")
_MLFLOW_METRIC = re.compile(r"/[0-9a-f]{32}/metrics/")
_TRAINING_WORD = re.compile(
    rb"(?i)loss|reward|epoch|accuracy|episode|perplexity|tfevents|\b(step|iter)"
    rb"|(?<![a-z])(acc|ppl|lr)(?![a-z])"
)


def may_be_log(path: str) -> bool:
    name = posixpath.basename(path)
    has_ending = _TABLE_NAME.fullmatch(name) or _TEXT_NAME.fullmatch(name) or name.endswith(".json")
    is_other = _OTHER_NAME.fullmatch(name) or _OTHER_FOLDER.search(path)
    return bool(has_ending or _MLFLOW_METRIC.search(path)) and not is_other


def has_table_name(path: str) -> bool:
    return bool(_TABLE_NAME.fullmatch(posixpath.basename(path)))


def read_texts(files: Files, paths: Iterable[str]) -> dict[str, str]:
    """The start of each of the files that can be read."""
    found = _read(files, list(dict.fromkeys(paths)), (Span(0, _TEXT_BYTES),))
    return {path: contents.parts[0].decode(errors="replace") for path, contents in found}


class LogFiles:
    """Answers only for the paths that it has been told to look at."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._real_paths: dict[str, str] = {}
        self._samples: dict[str, bytes] = {}
        self._formats: dict[str, str | None] = {}

    def look_at(self, paths: Iterable[str]) -> None:
        new = [path for path in dict.fromkeys(paths) if path not in self._real_paths]
        for path, real in zip(new, self._files.resolve_many(new), strict=True):
            self._real_paths[path] = real if isinstance(real, str) else path
        spans = (Span(0, _HEAD_BYTES), Span(-_TAIL_BYTES, _TAIL_BYTES))
        for path, contents in _read(self._files, new, spans):
            head, tail = contents.parts
            is_long = contents.size > _HEAD_BYTES
            self._samples[path] = head + tail if is_long else head
            self._formats[path] = _format(path, head, tail if is_long else b"")

    def real_path(self, path: str) -> str:
        return self._real_paths.get(path, path)

    def is_log(self, path: str) -> bool:
        return self._formats.get(path) is not None

    def is_table(self, path: str) -> bool:
        """Whether it holds metrics in a format made for them, and not among printed lines."""
        return self._formats.get(path) not in (None, detect.TEXT)

    def has_printed_metrics(self, path: str) -> bool:
        """Start-up lines such as `LOCAL_RANK: 0` have the shape of metrics too."""
        return self.is_log(path) and bool(_TRAINING_WORD.search(self._samples[path]))

    def is_unstarted(self, path: str) -> bool:
        return has_table_name(path) and self._samples.get(path, b"\n\n").count(b"\n") < 2

    def is_text(self, path: str) -> bool:
        is_named = _TEXT_NAME.fullmatch(posixpath.basename(path))
        return bool(is_named and self._samples.get(path)) and not self.is_table(path)

    def tells_of_training(self, paths: Iterable[str]) -> bool:
        """Servers and scrapers log numbers too."""
        return any(
            _TRAINING_WORD.search(path.encode() + self._samples.get(path, b"")) for path in paths
        )


def _format(path: str, head: bytes, tail: bytes) -> str | None:
    found = detect.MLFLOW if _MLFLOW_METRIC.search(path) else detect.sniff(head)
    # One object in a `.json` file is a config or a status.
    if path.endswith(".json") and found != detect.DOCUMENT and not re.search(rb"\}\r?\n\{", head):
        return None
    # A trainer may print pages about its model before its first metric.
    if found is None and tail and not has_table_name(path):
        return detect.TEXT if detect.sniff(tail.partition(b"\n")[2]) == detect.TEXT else None
    return found


def _read(
    files: Files, paths: Sequence[str], spans: tuple[Span, ...]
) -> Iterator[tuple[str, Contents]]:
    for at in range(0, len(paths), _FILES_PER_CALL):
        some = paths[at : at + _FILES_PER_CALL]
        results = files.read_many([Read(path, spans) for path in some])
        yield from (
            (path, result)
            for path, result in zip(some, results, strict=True)
            if isinstance(result, Contents)
        )
