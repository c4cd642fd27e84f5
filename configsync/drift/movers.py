"""Decides which side of a drifted key moved. Values are digests, equal where meanings are."""

from collections.abc import Sequence
from dataclasses import dataclass

from configsync.models import Mover
from configsync.repos.reader import Commit


@dataclass(frozen=True, slots=True)
class Finding:
    mover: Mover
    # The value that both sides last had, if known.
    agreed: str
    # The commit that gave the repo its value, if the repo has had another.
    commit: Commit | None


def who_moved(repo: str, live: str, agreed: str, past: Sequence[tuple[Commit, str]]) -> Finding:
    """`past` is the key's value after each of the latest commits to its file, newest first."""
    values = [value for _, value in past]
    if not agreed and live in values:
        # The drift is older than the watch, but the host has a value that the repo once had.
        agreed = live
    if agreed == repo:
        return Finding(Mover.HOST, agreed, None)
    if not agreed:
        return Finding(Mover.UNKNOWN, agreed, _setter(repo, past))
    # A host that took one commit and missed the next was not edited.
    since = values[: values.index(agreed)] if agreed in values else []
    mover = Mover.REPO if live == agreed or live in since else Mover.BOTH
    return Finding(mover, agreed, _setter(repo, past))


def _setter(value: str, past: Sequence[tuple[Commit, str]]) -> Commit | None:
    setter = None
    for commit, then in past:
        if then != value:
            return setter
        setter = commit
    return None
