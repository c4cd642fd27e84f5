"""Checks that a push is still what was requested, and that it has not waited too long."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from configsync import run_rules
from configsync.comparison.sides import Side
from configsync.models import ConfigFile, Watch
from configsync.pushes.models import Push, PushKind
from configsync.pushes.proposals import Intent, Proposal, host_digest, propose, terms_of
from configsync.pushes.states import PushState
from configsync.pushes.transitions import shown, transition
from configsync.snapshots.sides import Sides, current
from runs.errors import NotFound, TailboardError

_RULES = "rules_without_alerts"
# A request from release 0.1.0 has this term in its place: the version of the rules' whole text.
_OLD_RULES = "rules"
_TERMS = {
    "host": "The host's address, key or container changed",
    "path": "The run now watches another config path",
    _RULES: "The run's rules changed",
    "reload": "The run's reload step changed",
}

REQUEST_LIFE = timedelta(hours=24)
APPROVAL_LIFE = timedelta(minutes=15)


class Stale(TailboardError):
    """Something that the push relies on changed after it was requested."""


def check_terms(push: Push) -> ConfigFile:
    """Make the checks that do not need the files to be read."""
    if push.config is None:
        raise Stale(f"The run no longer watches {push.path}.")
    if push.config.run.frozen:
        raise Stale("The run was finished or archived after the request.")
    terms = _upgraded_terms(push)
    for name, value in terms_of(push.config).items():
        if terms.get(name) != value:
            raise Stale(f"{_TERMS[name]} after the request.")
    return push.config


def check_values(push: Push, now: Sides) -> Proposal:
    """Plan again from `now`, and raise unless the plan has the approved digest."""
    config = check_terms(push)
    try:
        proposal = propose(config, Intent.unseal(push.sealed_intent), now)
    except TailboardError as refusal:
        raise Stale(_changed_values(push, now) or str(refusal)) from None
    if _OLD_RULES in push.terms:
        signed = {name: value for name, value in push.terms.items() if name != _RULES}
        proposal = replace(proposal, terms=signed)
    if proposal.digest != push.digest:
        raise Stale(
            _changed_values(push, now) or "A value that this push covers changed after the request."
        )
    return proposal


def stale_reason(push: Push) -> str:
    """Why a waiting push is out of date, going by the configs as last read. Empty if it is not."""
    try:
        check_values(push, current(check_terms(push)))
    except (Stale, NotFound) as why:
        return str(why)
    return ""


def end_outdated(config: ConfigFile, keys: Collection[str]) -> None:
    """End the out-of-date requests for these keys, since a new request replaces them."""
    for push in Push.objects.filter(config=config, state=PushState.REQUESTED).defer("lines"):
        if not set(keys).isdisjoint(push.keys) and (why := stale_reason(push)):
            transition(
                push,
                PushState.STALE,
                note=f"{why} Nothing was written.",
                only_from=PushState.REQUESTED,
            )


def end_if_host_changed(push: Push) -> None:
    """Other changes may be undone while the request waits, but a replaced host does not return."""
    if push.terms["host"] != host_digest(push.run):
        note = f"{_TERMS['host']} after the request. Nothing was written."
        transition(push, PushState.STALE, note=note, only_from=PushState.REQUESTED)


def upgrade_terms(push: Push) -> None:
    """Lets a request from release 0.1.0 outlast a later change to the alert rules."""
    if (terms := _upgraded_terms(push)) != push.terms:
        Push.objects.filter(pk=push.pk).update(terms=terms)


def _upgraded_terms(push: Push) -> dict[str, str]:
    watch = None if _RULES in push.terms else Watch.objects.filter(run=push.run_id).first()
    if watch and run_rules.version(watch) == push.terms[_OLD_RULES]:
        return {**push.terms, _RULES: run_rules.version_without_alerts(watch)}
    return dict(push.terms)


def _changed_values(push: Push, now: Sides) -> str:
    from_repo = push.kind in (PushKind.REPO, PushKind.FILE)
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
    now = shown(_value(side, key))
    return f"`{key}` is now {now} {where}, and was {shown(seen)} when the push was requested."


def why_lapsed(push: Push, now: datetime) -> str:
    """Why the push has expired, or an empty string if it has not."""
    if push.state == PushState.REQUESTED and push.requested_at + REQUEST_LIFE < now:
        return "Nobody approved it within 24 hours."
    approved = push.approved_at if push.state == PushState.APPROVED else None
    if approved and approved + APPROVAL_LIFE < now:
        return f"It could not be written within 15 minutes of its approval. {push.note}".strip()
    return ""
