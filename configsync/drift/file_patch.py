"""The two sides of a config as files: their diff, and a patch that makes the repo match."""

from configsync.comparison.masking import DiffLine
from configsync.comparison.patch import Patch, repo_patch
from configsync.comparison.rules import Rules
from configsync.comparison.sides import Side
from configsync.models import ConfigFile
from configsync.snapshots import history, sides
from runs.errors import TailboardError


def file_diff(config: ConfigFile) -> list[DiffLine]:
    """The diff from the repo's top layer to the live file, with secrets masked."""
    return [line for file in history.file_diffs(*_compared(config)) for line in file.lines]


def keep_live(config: ConfigFile, keys: list[str] | None = None) -> Patch:
    """A patch that gives the repo the host's values. Tailboard itself never writes to git."""
    repo, live, rules = _compared(config)
    return repo_patch(repo, live, rules, keys=keys or None)


def _compared(config: ConfigFile) -> tuple[Side, Side, Rules]:
    now = sides.current(config)
    if now.repo is None or now.live is None:
        raise TailboardError(
            now.problem or f"{config.name} has not been read from both the repo and the host."
        )
    return now.repo, now.live, now.rules
