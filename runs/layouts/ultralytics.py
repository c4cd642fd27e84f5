"""Ultralytics and YOLOv5: the run's arguments, and a table with a row for each epoch."""

from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.settings import count_in
from runs.layouts.tree import Folder
from runs.logs.log_file import LogFile
from runs.remote.files import Files

_ARGUMENTS = ("args.yaml", "opt.yaml")
_RESULTS = "results.csv"


class Ultralytics(FolderLayout):
    library = "Ultralytics"
    is_complete = True

    @staticmethod
    def is_in(folder: Folder) -> bool:
        # The table is made only when the first epoch ends.
        has_results = _RESULTS in folder.files or "weights" in folder.folders
        return has_results and bool(folder.first_of(*_ARGUMENTS))

    @classmethod
    def find(cls, files: Files, folder: Folder) -> "Ultralytics | None":
        found = cls(files, folder)
        return found if cls.is_in(folder) and "imgsz" in found.settings() else None

    def logs(self) -> Logs:
        path = self.folder.path_of(_RESULTS)
        return {path: [LogFile(path)]}

    def config(self) -> str:
        return self.folder.first_of(*_ARGUMENTS)

    def step_budget(self) -> float | None:
        return count_in(self.settings().get("epochs", ""))
