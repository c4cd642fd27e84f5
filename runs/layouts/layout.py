"""What each library's module says about a folder that the library wrote."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar, Self

from runs.layouts.settings import Settings, read_settings
from runs.layouts.tree import Folder
from runs.logs.log_file import LogFile
from runs.remote.files import Files

# By a name that stays the same as files come and go: the files of one log, in reading order.
Logs = dict[str, list[LogFile]]


@dataclass(eq=False)
class FolderLayout:
    """Finding one mostly needs only the listing. The other methods may read files."""

    library: ClassVar[str]
    # Its own log has all that the other files in its folder have, so those are not read.
    is_complete: ClassVar[bool] = False
    # Its settings are only those that were changed for this run.
    has_only_overrides: ClassVar[bool] = False
    # It gives each experiment a folder, which holds the folders of that experiment's runs.
    has_experiment_folders: ClassVar[bool] = False

    files: Files
    folder: Folder

    @classmethod
    def find(cls, files: Files, folder: Folder) -> Self | None:
        return cls(files, folder) if cls.is_in(folder) else None

    @staticmethod
    def is_in(folder: Folder) -> bool:
        raise NotImplementedError

    @staticmethod
    def needs_listing(folder: Folder, name: str) -> bool:
        """False for a subfolder that holds no metrics, and may hold very many files."""
        return True

    def own_subfolders(self) -> Collection[str]:
        """Those that are part of this run, so that no other run is looked for in them."""
        return self.folder.folders if self.is_complete else ()

    def logger(self) -> str:
        """What wrote the metrics, if any. One job has each logger only once."""
        return self.library

    def run_id(self) -> str:
        """Folders with the same id are one run, which was resumed."""
        return ""

    def logs(self) -> Logs:
        return {}

    def config(self) -> str:
        """The file in which the trainer recorded its settings."""
        return ""

    def output(self) -> str:
        return ""

    def settings(self) -> Settings:
        return read_settings(self.files, self.config())

    def swept_keys(self) -> list[str]:
        """The settings that its sweep varies, where the library records that."""
        return []

    def name(self) -> str:
        """The name that the library gave the run, unless that is only its folder's."""
        return ""

    def step_budget(self) -> float | None:
        return None

    def has_finished(self) -> bool:
        """Whether the library recorded that the run ended without an error."""
        return False

    def started_at(self) -> float | None:
        """In Unix time, where the library recorded it."""
        return None
