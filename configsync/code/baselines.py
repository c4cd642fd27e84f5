"""Works out what a clone's files were when a trainer started, and which have changed since."""

from collections.abc import Mapping
from dataclasses import dataclass

from configsync.code.working_tree import FileState

# The content of a file that had changed again before Tailboard first saw the trainer.
UNKNOWN = "unknown"

# By path, a content id. None is for a file that is absent.
Contents = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Start:
    # The files that differed from the commit, or may have.
    baseline: dict[str, str | None]
    # These equal the commit, but were written after the start, so they may not have then.
    rewritten: list[str]

    @property
    def edited(self) -> list[str]:
        return sorted(path for path, content in self.baseline.items() if content != UNKNOWN)

    @property
    def unknown(self) -> list[str]:
        return sorted({*self.baseline, *self.rewritten}.difference(self.edited))


def at_start(
    committed: Contents, files: Mapping[str, FileState], started_second: int, *, head_moved: bool
) -> Start:
    """`committed` is the commit of the start, and `files` are as Tailboard first read them."""
    baseline: dict[str, str | None] = {}
    rewritten = []
    for path, state in files.items():
        is_later = state.changed_second > started_second
        if state.content != committed.get(path):
            baseline[path] = UNKNOWN if is_later else state.content
        elif is_later:
            rewritten.append(path)
    # A deletion has no date. After a checkout of another commit, that is its likely cause.
    if not head_moved:
        baseline |= dict.fromkeys(committed.keys() - files.keys())
    return Start(baseline, rewritten)


def changed_since(
    committed: Contents, baseline: Contents, files: Mapping[str, FileState], started_second: int
) -> list[str]:
    then = {**committed, **baseline}
    written = (
        path
        for path, state in files.items()
        if state.changed_second > started_second and state.content != then.get(path)
    )
    deleted = (path for path, content in then.items() if content and path not in files)
    return sorted({*written, *deleted})
