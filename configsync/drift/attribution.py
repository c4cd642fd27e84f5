"""Decides whether the repo or the host changed a drifted key.

Values are passed as digests, which are equal when the values mean the same.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from configsync.models import Mover
from configsync.repos.reader import Commit


@dataclass(frozen=True, slots=True)
class Attribution:
    mover: Mover
    # The value that both sides last had, if known.
    agreed: str
    # The commit that gave the repo its value, if the repo has had another.
    commit: Commit | None


def attribute_change(
    repo: str, live: str, agreed: str, past: Iterable[tuple[Commit, str]]
) -> Attribution:
    """`past` is the key's value after each of the latest commits to its file, newest first."""
    if agreed == repo:
        return Attribution(Mover.HOST, agreed, None)
    since = _history_back_to(agreed or live, past)
    values, setter = [value for _, value in since], _commit_that_set(repo, since)
    if not agreed:
        # The drift began before the run was watched. The host may have an old value of the repo's.
        mover, agreed = (Mover.REPO, live) if live in values else (Mover.UNKNOWN, "")
        return Attribution(mover, agreed, setter)
    # A host that received one commit and missed the next was not edited by hand.
    followed = live == agreed or (agreed in values and live in values)
    return Attribution(Mover.REPO if followed else Mover.BOTH, agreed, setter)


def _history_back_to(value: str, past: Iterable[tuple[Commit, str]]) -> list[tuple[Commit, str]]:
    """Each commit costs a parse, so this stops at the first one that has the value."""
    since = []
    for commit, then in past:
        since.append((commit, then))
        if then == value:
            break
    return since


def _commit_that_set(value: str, past: Iterable[tuple[Commit, str]]) -> Commit | None:
    setter = None
    for commit, then in past:
        if then != value:
            return setter
        setter = commit
    return None
