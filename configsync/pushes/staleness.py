"""Whether a push is still the one that was approved, and if not, what changed."""

from configsync.comparison.sides import Side
from configsync.models import ConfigFile
from configsync.pushes.models import Kind, Push
from configsync.pushes.proposals import Intent, Proposal, propose, terms_of
from configsync.pushes.transitions import shown
from configsync.sides import Sides, current
from runs.errors import TailboardError

_TERMS = {
    "host": "The host's address or key changed",
    "path": "The run now watches another config path",
    "rules": "The run's rules changed",
    "reload": "The run's reload step changed",
}


class Stale(TailboardError):
    pass


def check_terms(push: Push) -> ConfigFile:
    """Check all that needs no look at the files."""
    if push.config is None:
        raise Stale(f"The run no longer watches {push.path}.")
    if push.config.run.frozen:
        raise Stale("The run was finished or archived after the request.")
    for name, value in terms_of(push.config).items():
        if push.terms[name] != value:
            raise Stale(f"{_TERMS[name]} after the request.")
    return push.config


def check_values(push: Push, now: Sides) -> Proposal:
    """Plan again from `now`, and insist on the approved digest."""
    config = check_terms(push)
    try:
        proposal = propose(config, Intent.unseal(push.sealed_intent), now)
    except TailboardError as refusal:
        raise Stale(_moved(push, now) or str(refusal)) from None
    if proposal.digest != push.digest:
        raise Stale(_moved(push, now) or "A value that this push covers changed after the request.")
    return proposal


def outlook(push: Push) -> str:
    """Why a push that waits would be stale, going by the sides as last read. Empty if none."""
    try:
        check_values(push, current(check_terms(push)))
    except Stale as why:
        return str(why)
    return ""


def _moved(push: Push, now: Sides) -> str:
    from_repo = push.kind in (Kind.REPO, Kind.FILE)
    sentences = []
    for change in push.changes:
        key = change["key"]
        if now.live and _differs(now.live, key, change["old"]):
            sentences.append(_sentence("on the host", now.live, key, change["old"]))
        if from_repo and now.repo and _differs(now.repo, key, change["new"]):
            sentences.append(_sentence("in the repo", now.repo, key, change["new"]))
    return " ".join(sentences[:5])


def _value(side: Side, key: str) -> str | None:
    setting = side.get(key)
    return setting.shown if setting else None


def _differs(side: Side, key: str, seen: str | None) -> bool:
    return _value(side, key) != seen


def _sentence(where: str, side: Side, key: str, seen: str | None) -> str:
    return f"`{key}` is now {shown(_value(side, key))} {where}, and was {shown(seen)} when asked."
