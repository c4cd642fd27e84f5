"""Lightning: a folder `version_N` for each of a job's loggers."""

import re

from runs.layouts.layout import FolderLayout, Logs
from runs.layouts.tree import Folder
from runs.logs.log_file import LogFile

VERSION = re.compile(r"version_\d+")

_METRICS, _HPARAMS = "metrics.csv", "hparams.yaml"


class Lightning(FolderLayout):
    library = "Lightning"

    @staticmethod
    def is_in(folder: Folder) -> bool:
        is_version = bool(VERSION.fullmatch(folder.name))
        has_metrics = _METRICS in folder.files
        if _HPARAMS in folder.files:
            return is_version or has_metrics or any("tfevents" in name for name in folder.files)
        return is_version and has_metrics

    def logger(self) -> str:
        return "CSVLogger" if self.logs() else ""

    def logs(self) -> Logs:
        path = self.folder.first_of(_METRICS)
        return {path: [LogFile(path)]} if path else {}

    def config(self) -> str:
        # LightningCLI saves the whole config, and `hparams.yaml` has only the model's arguments.
        return self.folder.first_of("config.yaml", _HPARAMS)
