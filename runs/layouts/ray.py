"""Ray Tune and RLlib: a folder for each trial, with the same results in three formats."""

import json
import posixpath
import re
from contextlib import suppress

from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import read_part
from runs.layouts.tree import Folder
from runs.logs.detect import JSONL
from runs.logs.log_file import LogFile
from runs.remote.files import FileError

_RESULTS, _PARAMS = "result.json", "params.json"
_END_BYTES = 64 * 1024
_STATE = re.compile(r"experiment_state-.*\.json")
# It is read for each trial, and grows by about 10 kB with each.
_MAX_STATE_BYTES = 1024 * 1024


class Ray(FolderLayout):
    library = "Ray"
    is_complete = True
    has_experiment_folders = True

    @staticmethod
    def is_in(folder: Folder) -> bool:
        others = ("params.pkl", "progress.csv")
        has_events = any("tfevents" in name for name in folder.files)
        has_own_files = _RESULTS in folder.files and _PARAMS in folder.files
        return has_own_files and (has_events or bool(folder.first_of(*others)))

    @staticmethod
    def needs_listing(folder: Folder, name: str) -> bool:
        return not Ray.is_in(folder)

    def logs(self) -> Logs:
        path = self.folder.path_of(_RESULTS)
        return {path: [LogFile(path, JSONL)]}

    def config(self) -> str:
        return self.folder.path_of(_PARAMS)

    def has_finished(self) -> bool:
        end = read_part(self.files, self.folder.path_of(_RESULTS), -_END_BYTES, _END_BYTES)
        return b'"done": true' in end.rstrip().rpartition(b"\n")[2] or self._has_terminated()

    def _has_terminated(self) -> bool:
        """When a trial's function returns, only the experiment's state says so."""
        experiment = posixpath.dirname(self.folder.path)
        with suppress(FileError, ValueError, RecursionError, LookupError, TypeError):
            states = [
                each for each in self.files.entries(experiment) if _STATE.fullmatch(each.name)
            ]
            state = max(states, key=lambda each: each.name)
            if state.size <= _MAX_STATE_BYTES and not state.is_link:
                text = self.files.read(posixpath.join(experiment, state.name), _MAX_STATE_BYTES)
                trials = (json.loads(each[0]) for each in json.loads(text)["trial_data"])
                own = (each for each in trials if each["relative_logdir"] == self.folder.name)
                return any(each["status"] == "TERMINATED" for each in own)
        return False
