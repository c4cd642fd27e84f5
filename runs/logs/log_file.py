"""One of the files that make up a log, where a trainer spreads its rows over several."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class LogFile:
    path: str
    # Detected where empty.
    format: str = ""
    # Put before the name of each of its metrics, such as `validation/`.
    prefix: str = ""
    # Set where the trainer keeps writing the same history to new paths, as into checkpoints.
    # Reading then continues in each new file that has this alias.
    alias: str = ""
    # What the trainer prints. Beside another file, it only adds the rows that the other lacks yet.
    is_console: bool = False

    @property
    def key(self) -> str:
        return self.alias or self.path


def main_path(files: Sequence[LogFile]) -> str:
    """The file that stands for the log: the last one, other than a console beside a history."""
    return ([file for file in files if not file.is_console] or files)[-1].path
