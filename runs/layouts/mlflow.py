"""MLflow's `mlruns`: a folder for each run, with one file for each metric and each parameter."""

import posixpath
from collections.abc import Collection

from runs.caching import cached_property
from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import Settings, count_in, read_settings
from runs.layouts.tree import Folder
from runs.logs.detect import MLFLOW
from runs.logs.log_file import LogFile
from runs.remote.files import Contents, Entry, Read, Span

_NOT_RUNS = ("models", "traces", "datasets", "tags")
_FINISHED = "3"
_VALUE_BYTES = 256
_MAX_PARAMETERS = 500


class Mlflow(FolderLayout):
    library = "MLflow"
    has_experiment_folders = True

    @staticmethod
    def is_in(folder: Folder) -> bool:
        # A logged model's folder looks the same, and repeats its run's metrics.
        is_model = folder.name.startswith("m-")
        return "meta.yaml" in folder.files and "metrics" in folder.folders and not is_model

    @staticmethod
    def needs_listing(folder: Folder, name: str) -> bool:
        if "meta.yaml" not in folder.files:
            return True
        return name in ("metrics", "params") if Mlflow.is_in(folder) else name not in _NOT_RUNS

    def own_subfolders(self) -> Collection[str]:
        return self.folder.folders

    def logs(self) -> Logs:
        # The longest comes last, so that its step is the run's latest. System metrics count
        # their own samples, not steps.
        metrics = self._files_in("metrics")
        paths = sorted(metrics, key=lambda path: metrics[path].size)
        system = self.folder.path_of("metrics/system/")
        return {MLFLOW: [LogFile(path, MLFLOW) for path in paths if not path.startswith(system)]}

    def settings(self) -> Settings:
        paths = list(self._files_in("params"))[:_MAX_PARAMETERS]
        results = self.files.read_many([Read(path, (Span(0, _VALUE_BYTES),)) for path in paths])
        top = self.folder.path_of("params")
        return {
            posixpath.relpath(path, top).replace("/", "."): result.parts[0].decode(errors="replace")
            for path, result in zip(paths, results, strict=True)
            if isinstance(result, Contents)
        }

    def name(self) -> str:
        return self._meta.get("run_name", "")

    def has_finished(self) -> bool:
        return self._meta.get("status") == _FINISHED

    def started_at(self) -> float | None:
        milliseconds = count_in(self._meta.get("start_time", ""))
        return milliseconds and milliseconds / 1000

    @cached_property
    def _meta(self) -> Settings:
        return read_settings(self.files, self.folder.path_of("meta.yaml"))

    def _files_in(self, name: str) -> dict[str, Entry]:
        folders = self.folder.folders[name].walk() if name in self.folder.folders else ()
        return {each.path_of(file): entry for each in folders for file, entry in each.files.items()}
