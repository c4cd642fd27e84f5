"""Work out what a push would do. The preview, the request and the write all come through here."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from configsync import formats, rulebook, sides, snapshots
from configsync.comparison import plan as plans
from configsync.comparison.drift import compare
from configsync.comparison.masking import line_diff
from configsync.comparison.plan import Plan
from configsync.comparison.sides import Side, live_side
from configsync.drift.readings import of_snapshot
from configsync.models import Condition, ConfigFile, Watch
from configsync.pushes import policies
from configsync.pushes.models import Kind
from configsync.sides import Sides
from runs import keys
from runs.errors import TailboardError
from runs.text import first_few

_MAX_LINES = 2000


class NothingToPush(TailboardError):
    pass


@dataclass(frozen=True, slots=True)
class Intent:
    """What someone asks for."""

    kind: str = Kind.REPO
    # None for every key that differs.
    keys: list[str] | None = None
    prune: bool = False
    # An override's values, as typed.
    values: dict[str, str] = field(default_factory=dict)
    # The live snapshot that a rollback goes back to.
    snapshot_id: int | None = None

    def seal(self) -> bytes:
        return keys.encrypt(json.dumps(asdict(self)).encode())

    @classmethod
    def unseal(cls, sealed: bytes | memoryview) -> "Intent":
        return cls(**json.loads(keys.decrypt(sealed)))


@dataclass(frozen=True, slots=True)
class Proposal:
    config: ConfigFile
    # With its keys spelled out, so that a key which drifts later does not ride along.
    intent: Intent
    sides: Sides
    plan: Plan
    terms: dict[str, str]
    reload_step: str

    @property
    def digest(self) -> str:
        fixed = json.dumps([self.config.pk, self.intent.kind, self.terms], sort_keys=True)
        return keys.digest(fixed.encode() + self.plan.fingerprint)

    @property
    def changes(self) -> list[dict[str, Any]]:
        """As `diff --json` has them, with `old` and `new` added."""
        return [
            change.to_json() | {"old": change.live, "new": change.repo}
            for change in self.plan.changes
        ]

    @property
    def lines(self) -> list[dict[str, Any]]:
        old = self.sides.live.layers[-1] if self.sides.live else None
        new = formats.parse(self.plan.data, self.config.path)
        lines = [asdict(line) for line in line_diff(old, new, self.sides.rules, context=2)]
        if len(lines) <= _MAX_LINES:
            return lines
        rest = f"{len(lines) - _MAX_LINES:,} more lines"
        return [*lines[:_MAX_LINES], {"kind": "gap", "text": rest}]

    @property
    def secret_keys(self) -> list[str]:
        shown = filter(None, [self.sides.repo, self.sides.live, self.plan.result])
        return sorted({key for side in shown for key in side.secret_keys})

    @property
    def left_behind(self) -> list[str]:
        """Keys that only the live file has, and that a push of the repo's values leaves."""
        if self.intent.kind != Kind.REPO or self.sides.repo is None:
            return []
        after = compare(self.sides.repo, self.plan.result, self.sides.rules)
        return [change.key for change in after.changes if change.kind == "live_only"]

    @property
    def needs_a_look(self) -> bool:
        """Its warning or its reload step must be read first, so one click will not do."""
        adds = any(change.live is None for change in self.plan.changes)
        return adds or bool(self.reload_step)

    @property
    def warnings(self) -> list[str]:
        changes = self.changes if self.sides.live else []
        added = [change["key"] for change in changes if change["old"] is None]
        removed = [change["key"] for change in changes if change["new"] is None]
        restart = [change["key"] for change in changes if change["reload"] == "restart"]
        cautions = [
            (added, "This adds {}. The code on the host may be older, and refuse or ignore it."),
            (removed, "This removes {}, which the code on the host may still read."),
            (restart, "{} will take effect only when the trainer is restarted."),
            (self.left_behind, "This leaves {}, which only the live file has. Pruning removes it."),
        ]
        warnings = [text.format(listed(names)) for names, text in cautions if names]
        if self.sides.live_reading.condition == Condition.INVALID:
            warnings.append("The file on the host does not parse. Any edit in it will be lost.")
        return warnings


def listed(names: list[str]) -> str:
    return first_few([f"`{name}`" for name in names], 6)


def propose(config: ConfigFile, intent: Intent, now: Sides | None = None) -> Proposal:
    """Plan against `now`, or else against the sides as they were last read."""
    run = config.run
    if run.frozen:
        ended = "archived" if run.archived else "finished"
        raise TailboardError(f"{run.name} is {ended}, and takes no pushes; reopen it first.")
    if not config.path:
        raise TailboardError(
            f"{run.name} watches no config on its host, so there is none to write."
        )
    for name in [*(intent.keys or ()), *intent.values]:
        if not (name.strip() and name.isprintable()):
            raise TailboardError(f"{name[:100]!r} is not the name of a key.")
    now = now or sides.current(config)
    plan = _plan(config, intent, now)
    if not plan.changes:
        raise NothingToPush(_why_nothing(intent))
    if intent.kind == Kind.REPO:
        # Without pruning, a key goes only to make way for another, and would be refused by name.
        named = [change.key for change in plan.changes if intent.prune or change.repo is not None]
        intent = replace(intent, keys=named)
    step = policies.reload_step(policies.policy_of(run))
    return Proposal(config, intent, now, plan, terms_of(config), step)


@dataclass(frozen=True, slots=True)
class Offer:
    """For a page: a proposal, or why there is none."""

    config: ConfigFile
    proposal: Proposal | None = None
    refusal: TailboardError | None = None

    @property
    def keys_moved(self) -> bool:
        return isinstance(self.refusal, plans.Moved)

    @property
    def is_empty(self) -> bool:
        return isinstance(self.refusal, NothingToPush)


def offer(config: ConfigFile, intent: Intent) -> Offer:
    try:
        return Offer(config, propose(config, intent))
    except TailboardError as refusal:
        return Offer(config, refusal=refusal)


def terms_of(config: ConfigFile) -> dict[str, str]:
    """All that a request fixes, but for the values."""
    return {
        "host": keys.digest(config.run.host.identity.encode()),
        "path": config.path,
        "rules": rulebook.version(Watch.objects.get(run=config.run_id)),
        "reload": policies.reload_digest(policies.policy_of(config.run)),
    }


def _plan(config: ConfigFile, intent: Intent, now: Sides) -> Plan:
    rules = now.rules
    if now.live_reading.condition in (Condition.UNREAD, Condition.UNREADABLE):
        raise TailboardError(now.live_reading.error or f"{config.path} has not been read yet.")
    if intent.kind == Kind.RESTORE:
        return plans.plan_file(_last_valid(config, now), None, rules, filename=config.path)
    if intent.kind == Kind.FILE:
        return plans.plan_file(_repo(config, now), now.live, rules, filename=config.path)
    if now.live is None:
        raise TailboardError(f"{now.problem} Restore the file, or push the whole repo file.")
    if intent.kind == Kind.OVERRIDE:
        values = {key: formats.parse_value(text) for key, text in intent.values.items()}
        return plans.plan_values(dict(values), now.live, rules)
    if intent.kind == Kind.REPO:
        return plans.plan(_repo(config, now), now.live, rules, keys=intent.keys, prune=intent.prune)
    past = _past(config, intent, now)
    if intent.keys is None:
        return plans.plan_file(past, now.live, rules, filename=config.path)
    # A key that the push added may be gone again.
    present = [key for key in intent.keys if past.get(key) or now.live.get(key)]
    return plans.plan(past, now.live, rules, keys=present, prune=True)


def _repo(config: ConfigFile, now: Sides) -> Side:
    if not config.layers:
        raise TailboardError(f"{config.path} has no file in a repo; propose a value instead.")
    if now.repo is None:
        raise TailboardError(now.repo_reading.error or "The repo has not been read yet.")
    return now.repo


def _last_valid(config: ConfigFile, now: Sides) -> Side:
    if now.live is not None:
        raise TailboardError(f"{config.path} is there and valid, so it needs no restoring.")
    if (data := snapshots.last_valid_live(config)) is None:
        raise TailboardError(f"There is no snapshot of {config.path}; push the whole repo file.")
    return live_side(formats.parse(data, config.path), now.rules)


def _past(config: ConfigFile, intent: Intent, now: Sides) -> Side:
    snapshot = config.snapshots.filter(pk=intent.snapshot_id or 0).first()
    side = of_snapshot(snapshot, now.rules) if snapshot else None
    if side is None:
        raise TailboardError("The file had no valid values before that push, so none can return.")
    return side


def _why_nothing(intent: Intent) -> str:
    if intent.keys == [] or (intent.kind == Kind.OVERRIDE and not intent.values):
        return "There is nothing to push: no key was chosen."
    if intent.kind == Kind.REPO and not intent.prune:
        return (
            "There is nothing to push: the live file already has the repo's values, and keys "
            "that only it has are removed only by pruning."
        )
    return "There is nothing to push: the live file already has these values."
