"""What a follower asks of the classes in `settings.RUN_WATCHERS`."""

from collections.abc import Sequence
from typing import Protocol

from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read


class Fence(Protocol):
    def hold(self) -> None:
        """Inside a transaction: raise unless this follower still has the host's lease."""


class Watcher(Protocol):
    """Looks after one side of one run, in the follower's thread.

    It lives until the host's `revision` changes, so it can keep state in memory: a poll that
    finds nothing new makes no query. Watchers take their results in the order of the setting,
    logs first.
    """

    def __init__(self, run: Run, fence: Fence) -> None: ...

    def wants(self) -> Sequence[Read]:
        """This poll's reads. The follower sends those of all its watchers together."""

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        """Handle the results, in the order asked for. `files` serves rare further calls."""
