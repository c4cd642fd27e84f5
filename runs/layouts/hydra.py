"""Hydra: a folder for each job, whose `.hydra` holds the composed config and the overrides."""

import posixpath
import re
from typing import Any

from runs.layouts.layout import FolderLayout
from runs.layouts.settings import Settings, read_document
from runs.layouts.tree import Folder

# It is in the folder above a sweep's jobs, from before the first of them starts.
SWEEP_FILE = "multirun.yaml"
# It is written as each job begins.
OVERRIDES_FILE = ".hydra/overrides.yaml"

_SEVERAL_VALUES = re.compile(r"""[^\[{'"].*,.*|(range|choice|interval|glob|sort|shuffle)\(.*""")


class Hydra(FolderLayout):
    library = "Hydra"
    has_only_overrides = True

    @staticmethod
    def is_in(folder: Folder) -> bool:
        return ".hydra" in folder.folders and "config.yaml" in folder.folders[".hydra"].files

    def config(self) -> str:
        return self.folder.path_of(".hydra/config.yaml")

    def settings(self) -> Settings:
        # An override such as `model=resnet` says more briefly what many keys of the config say.
        overrides = read_document(self.files, self.folder.path_of(OVERRIDES_FILE))
        return _assignments(overrides)

    def swept_keys(self) -> list[str]:
        sweep = read_document(
            self.files, posixpath.join(posixpath.dirname(self.folder.path), SWEEP_FILE)
        )
        for key in ("hydra", "overrides", "task"):
            sweep = sweep.get(key) if isinstance(sweep, dict) else None
        assigned = _assignments(sweep).items()
        return [key for key, value in assigned if _SEVERAL_VALUES.fullmatch(value)]


def _assignments(overrides: Any) -> Settings:
    listed = overrides if isinstance(overrides, list) else []
    pairs = (each.partition("=") for each in listed if isinstance(each, str))
    return {key.lstrip("+"): value for key, _, value in pairs if value}
