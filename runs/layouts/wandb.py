"""W&B, online or offline: a folder for each start of a run, with everything in `run-ID.wandb`."""

import posixpath
import re
from collections.abc import Collection
from typing import Any

from runs.caching import cached_property
from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import Settings, flattened, read_part
from runs.layouts.tree import Folder
from runs.logs.detect import WANDB
from runs.logs.formats import wandb
from runs.logs.log_file import LogFile

RUN_FOLDER = re.compile(r"(offline-)?run-\d{8}_\d{6}-.+")

_READ_BYTES = 2 * wandb.BLOCK_BYTES


class Wandb(FolderLayout):
    library = "W&B"

    @staticmethod
    def is_in(folder: Folder) -> bool:
        return bool(_run_file(folder))

    @staticmethod
    def needs_listing(folder: Folder, name: str) -> bool:
        if _run_file(folder):
            return name == "files"
        parent = posixpath.basename(posixpath.dirname(folder.path))
        return not (folder.name == "files" and RUN_FOLDER.fullmatch(parent))

    def own_subfolders(self) -> Collection[str]:
        return self.folder.folders

    def run_id(self) -> str:
        return _run_file(self.folder)

    def logs(self) -> Logs:
        return {WANDB: [LogFile(self._path, WANDB)]}

    def config(self) -> str:
        return self._saved("config.yaml")

    def output(self) -> str:
        return self._saved("output.log")

    def settings(self) -> Settings:
        values: dict[str, Any] = {}
        for record in self._first_records:
            values |= wandb.values_of([*record.run.config.items, *record.config.items])
        return flattened({key: value for key, value in values.items() if key[:6] != "_wandb"})

    def name(self) -> str:
        names = (record.run.name for record in reversed(self._first_records))
        run_id = _run_file(self.folder).removeprefix("run-").removesuffix(".wandb")
        return next(filter(None, names), b"").decode(errors="replace") or run_id

    def has_finished(self) -> bool:
        size = self.folder.files[_run_file(self.folder)].size
        start = max(0, size // wandb.BLOCK_BYTES - 1) * wandb.BLOCK_BYTES
        return any(each.HasField("exit") and not each.exit.code for each in self._records(start))

    def started_at(self) -> float | None:
        return next(filter(None, (each.run.started.seconds for each in self._first_records)), None)

    @property
    def _path(self) -> str:
        return self.folder.path_of(_run_file(self.folder))

    @cached_property
    def _first_records(self) -> list[Any]:
        return self._records(0)

    def _records(self, offset: int) -> list[Any]:
        pieces = wandb.pieces(read_part(self.files, self._path, offset, _READ_BYTES), offset)
        return [piece.record for piece in pieces if piece.record is not None]

    def _saved(self, name: str) -> str:
        saved = self.folder.folders.get("files")
        return saved.first_of(name) if saved else ""


def _run_file(folder: Folder) -> str:
    return next((name for name in folder.files if name.endswith(".wandb")), "")
