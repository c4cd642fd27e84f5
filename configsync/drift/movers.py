"""Decides which side of a drifted key moved. Values are digests, equal where meanings are."""

from collections.abc import Iterable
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


def who_moved(repo: str, live: str, agreed: str, past: Iterable[tuple[Commit, str]]) -> Finding:
    """`past` is the key's value after each of the latest commits to its file, newest first."""
    if agreed == repo:
        return Finding(Mover.HOST, agreed, None)
    since = _back_to(agreed or live, past)
    values, setter = [value for _, value in since], _setter(repo, since)
    if not agreed:
        # The drift is older than the watch. The host may have a value that the repo once had.
        mover, agreed = (Mover.REPO, live) if live in values else (Mover.UNKNOWN, "")
        return Finding(mover, agreed, setter)
    # A host that took one commit and missed the next was not edited.
    followed = live == agreed or (agreed in values and live in values)
    return Finding(Mover.REPO if followed else Mover.BOTH, agreed, setter)


def _back_to(value: str, past: Iterable[tuple[Commit, str]]) -> list[tuple[Commit, str]]:
    """Each commit costs a parse, so no more are taken than needed."""
    since = []
    for commit, then in past:
        since.append((commit, then))
        if then == value:
            break
    return since


def _setter(value: str, past: Iterable[tuple[Commit, str]]) -> Commit | None:
    setter = None
    for commit, then in past:
        if then != value:
            return setter
        setter = commit
    return None
