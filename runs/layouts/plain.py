"""The files of a trainer that follows no library's layout: its logs, config and output."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from runs.config_names import format_of
from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import read_part
from runs.layouts.tree import Folder, natural_order
from runs.logs import survey
from runs.logs.detect import TEXT
from runs.logs.limits import Unreadable
from runs.logs.log_file import LogFile
from runs.remote.files import Contents, Files, Read, Span

_LOG = re.compile(r"(?i)[^.].*\.(jsonl|ndjson|csv|tsv)|log\.txt|progress\.txt|.*\.log\.json")
_JSON_LOG = re.compile(r"(?i).*(metric|log|scalar|progress|history|result|stat).*\.json")
_OUTPUT = re.compile(r"(?i)(?!debug|\.).*\.(out|log)|(.*[_.-])?(log|stdout|output)\.txt|stdout")
_STANDARD_OUTPUT = re.compile(r"(?i).*\.out|stdout.*|output\..*")
_CONFIG = re.compile(r"(?i)(config|cfg|(?P<dump>args|hparams|params|opt|hyperparameters))\.\w+")
_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|val|test)")
_PROBE_BYTES = 64 * 1024
_MAX_PROBED = 20


@dataclass(eq=False)
class PlainLogs(FolderLayout):
    """Tables and JSON lines. They must count steps, or a data set would pass for a log."""

    library = "Log files"

    paths: list[str]

    @classmethod
    def among(
        cls, files: Files, folder: Folder, taken: Collection[str], known: Collection[str]
    ) -> "PlainLogs | None":
        """The `taken` paths are a library's, and the `known` ones were found to be logs before."""
        named = [n for n in folder.files if _LOG.fullmatch(n) or _JSON_LOG.fullmatch(n)]
        paths = [path for path in map(folder.path_of, named) if path not in taken]
        probed = [path for path in paths if path not in known][:_MAX_PROBED]
        results = files.read_many([Read(path, (Span(0, _PROBE_BYTES),)) for path in probed])
        found = {
            path
            for path, result in zip(probed, results, strict=True)
            if isinstance(result, Contents)
            and _format_of_rows(result.parts[0], result.size <= _PROBE_BYTES) not in ("", TEXT)
        }
        paths = [path for path in paths if path in found or path in known]
        # A run's first log gives its step and keeps its names.
        paths.sort(key=lambda path: bool(_EVALUATION.search(path.rpartition("/")[2])))
        return cls(files, folder, paths) if paths else None

    def logs(self) -> Logs:
        return {path: [LogFile(path)] for path in self.paths}


class Console(FolderLayout):
    """A folder that has nothing but what its trainer printed."""

    library = "Printed output"


def has_printed_rows(files: Files, path: str) -> bool:
    if _format_of_rows(read_part(files, path, 0, _PROBE_BYTES), is_whole=False):
        return True
    end = read_part(files, path, -_PROBE_BYTES, _PROBE_BYTES)
    return len(end) == _PROBE_BYTES and bool(_format_of_rows(end.partition(b"\n")[2], False))


def output_in(folders: Iterable[Folder]) -> str:
    """Of several, the one with the highest number, as `slurm-12.out` follows `slurm-9.out`."""
    ranked = [
        (entry.size > 0, bool(_STANDARD_OUTPUT.fullmatch(name)), natural_order(name), path)
        for folder in folders
        for name, entry in folder.files.items()
        if _OUTPUT.fullmatch(name) and (path := folder.path_of(name))
    ]
    return max(ranked)[-1] if ranked else ""


def config_in(folders: Iterable[Folder]) -> tuple[str, bool]:
    """Its path, and whether its name says that the trainer wrote it."""
    for folder in folders:
        # Beside a saved model, `config.json` describes the model.
        has_model = any(name.endswith((".safetensors", ".bin")) for name in folder.files)
        for name in folder.files:
            found = _CONFIG.fullmatch(name)
            if found and format_of(name) and not (has_model and name == "config.json"):
                return folder.path_of(name), bool(found["dump"])
    return "", False


def _format_of_rows(head: bytes, is_whole: bool) -> str:
    """Empty unless it has metrics by step."""
    with suppress(Unreadable):
        found = survey.of_head(head, is_whole=is_whole)
        if found.metrics and found.cursor.keys.step:
            return found.cursor.layout.format
    return ""
