"""Hugging Face's `Trainer`: each checkpoint holds the whole history, and old ones are deleted."""

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from runs.caching import cached_property
from runs.layouts import tensorboard
from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import count_in, read_part
from runs.layouts.tree import Folder
from runs.logs import limits
from runs.logs.detect import DOCUMENT, EVENTS
from runs.logs.log_file import LogFile
from runs.remote.files import Contents, Files, Read, Span

# The log that the trainer's printed output is part of, with or without checkpoints.
CONSOLE_LOG = "console"

_STATE = "trainer_state.json"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_MAX_STEPS = re.compile(rb'"max_steps": *(\d+)')
_END_BYTES = 16 * 1024


class HuggingFace(FolderLayout):
    library = "Hugging Face"

    @classmethod
    def find(cls, files: Files, folder: Folder) -> "HuggingFace | None":
        # Other trainers call their checkpoints the same, but save no state in them.
        found = cls(files, folder)
        return found if cls.is_in(folder) and found._states else None

    @staticmethod
    def is_in(folder: Folder) -> bool:
        return _STATE in folder.files or any(map(_CHECKPOINT.fullmatch, folder.folders))

    @staticmethod
    def needs_listing(folder: Folder, name: str) -> bool:
        return not _CHECKPOINT.fullmatch(name)

    def own_subfolders(self) -> Collection[str]:
        return ["runs"]

    def logs(self) -> Logs:
        # Event files have the same rows, with their times, and without waiting for a checkpoint.
        if events := self._event_files():
            return {EVENTS: events}
        return {CONSOLE_LOG: [LogFile(self._latest_state, DOCUMENT, alias=_STATE)]}

    def step_budget(self) -> float | None:
        end = read_part(self.files, self._latest_state, -_END_BYTES, _END_BYTES)
        found = _MAX_STEPS.search(end)
        return count_in(found[1].decode()) if found else None

    def started_at(self) -> float | None:
        return tensorboard.earliest_start(self._event_files())

    def _event_files(self) -> list[LogFile]:
        """Each start of the trainer makes a new folder in `runs`."""
        folders = self.folder.folders["runs"].walk() if "runs" in self.folder.folders else ()
        found = [each for folder in folders for each in tensorboard.event_files(folder)]
        return sorted(found, key=lambda each: tensorboard.earliest_start([each]) or 0)

    @cached_property
    def _states(self) -> list[tuple[float, float, str]]:
        """The step, the time of writing and the path of each saved state."""
        steps = {self.folder.path_of(_STATE): math.inf} if _STATE in self.folder.files else {}
        for name, folder in self.folder.folders.items():
            if found := _CHECKPOINT.fullmatch(name):
                steps[folder.path_of(_STATE)] = float(found[1])
        results = self.files.read_many([Read(path, (Span(0, 1),)) for path in steps])
        return [
            (step, result.mtime, path)
            for (path, step), result in zip(steps.items(), results, strict=True)
            if isinstance(result, Contents)
        ]

    @cached_property
    def _latest_state(self) -> str:
        """After a new start in the same folder, a lower step is the later one.

        A copied folder has its files in any order of time, but their histories agree.
        """
        highest = max(self._states)[2]
        newest = max(self._states, key=lambda state: (state[1], state[0]))[2]
        if newest == highest:
            return highest
        new, high = self._history(newest), self._history(highest)
        return highest if new == high[: len(new)] else newest

    def _history(self, path: str) -> list[Any]:
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            text = read_part(self.files, path, 0, limits.DOCUMENT_BYTES)
            # As text, a NaN equals itself.
            return list(json.loads(text, parse_constant=str)["log_history"])
        return []
