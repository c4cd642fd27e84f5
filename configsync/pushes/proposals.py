"""Works out what a push would change. The preview, the request and the write all use this."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import cast

from configsync import formats, run_rules
from configsync.comparison import dumps, json_comments
from configsync.comparison import plan as plans
from configsync.comparison.drift import Change, compare, describe
from configsync.comparison.gates import TrialPlan
from configsync.comparison.masking import line_diff
from configsync.comparison.plan import Plan
from configsync.comparison.secrets import MASK, copies_of
from configsync.comparison.sides import Side
from configsync.comparison.value_types import type_warning
from configsync.drift import deliberate_overrides
from configsync.models import Condition, ConfigFile, Watch
from configsync.pushes import policies, trial_plans
from configsync.pushes.models import PushChange, PushKind, PushLine
from configsync.snapshots import sides, store
from configsync.snapshots.flags import flags_of
from configsync.snapshots.load import live_reading, of_snapshot
from configsync.snapshots.sides import Sides
from runs import crypto, records
from runs.errors import TailboardError
from runs.models import Run
from runs.text import first_few
from runs.trainers import queries as trainers

_MAX_LINES = 2000


class NothingToPush(TailboardError):
    pass


@dataclass(frozen=True, slots=True)
class Intent:
    """What a user asks a push to do. It is stored encrypted, as JSON."""

    kind: str = PushKind.REPO
    # None for every key that differs.
    keys: list[str] | None = None
    prune: bool = False
    # An override's values, as typed.
    values: dict[str, str] = field(default_factory=dict)
    # The live snapshot that a rollback goes back to.
    snapshot_id: int | None = None
    trial: TrialPlan | None = None

    def seal(self) -> bytes:
        return crypto.encrypt(json.dumps(records.dump(Intent, self)).encode())

    @classmethod
    def unseal(cls, sealed: bytes | memoryview) -> "Intent":
        return records.load(cls, json.loads(crypto.decrypt(sealed)))


@dataclass(frozen=True, slots=True)
class Proposal:
    config: ConfigFile
    # Its keys are listed, so that a key which drifts after the request is not pushed too.
    intent: Intent
    sides: Sides
    plan: Plan
    terms: dict[str, str]
    reload_step: str

    @property
    def digest(self) -> str:
        fixed = json.dumps([self.config.pk, self.intent.kind, self.terms], sort_keys=True)
        trial = self.intent.trial.canonical() if self.intent.trial else ""
        return crypto.digest(fixed.encode() + self.plan.fingerprint + trial.encode())

    @property
    def trial_terms(self) -> list[str]:
        return trial_plans.describe(self.intent.trial) if self.intent.trial else []

    @property
    def changes(self) -> list[PushChange]:
        """As `diff --json` has them, with `old`, `new` and the repo's own value added."""
        repo, rules = self.sides.repo, self.sides.rules
        shown = filter(None, [repo, self.sides.live, self.plan.result])
        is_copy = copies_of(frozenset(text for side in shown for text in side.secret_texts))

        def repo_value(change: Change) -> str | None:
            setting = repo.get(change.key) if repo else None
            value = describe(change.key, setting, None, rules, is_copy).repo
            return MASK if change.secret and value is not None else value

        changes = [
            change.to_json()
            | {"old": change.live, "new": change.repo, "repo_value": repo_value(change)}
            for change in self.plan.changes
        ]
        return cast(list[PushChange], changes)

    @property
    def lines(self) -> list[PushLine]:
        old = self.sides.live.layers[-1] if self.sides.live else None
        new = self.plan.result.layers[0]
        changed = line_diff(old, new, self.sides.rules, context=2)
        lines = [cast(PushLine, asdict(line)) for line in changed[:_MAX_LINES]]
        if more := len(changed) - len(lines):
            lines.append({"kind": "gap", "text": f"{more:,} more lines"})
        return lines

    @property
    def secret_keys(self) -> list[str]:
        shown = filter(None, [self.sides.repo, self.sides.live, self.plan.result])
        return sorted({key for side in shown for key in side.secret_keys})

    @property
    def left_behind(self) -> list[str]:
        """Keys that only the live file has, and that a push of the repo's values leaves."""
        if self.intent.kind != PushKind.REPO or self.sides.repo is None:
            return []
        after = compare(self.sides.repo, self.plan.result, self.sides.rules)
        return [change.key for change in after.changes if change.kind == "live_only"]

    @property
    def reload_needs(self) -> set[str]:
        """Which of `hot`, `restart` and `unknown` its keys are."""
        return {change.reload for change in self.plan.changes}

    @property
    def needs_a_look(self) -> bool:
        """Whether the user must see the preview first, for its warning or its reload step."""
        adds = any(change.live is None for change in self.plan.changes)
        return adds or bool(self.reload_step or self._flag_warnings())

    @property
    def warnings(self) -> list[str]:
        return self.warnings_for(with_restart=False)

    def warnings_for(self, *, with_restart: bool) -> list[str]:
        trial = self.intent.trial
        changes = self.plan.changes if self.sides.live else ()
        added = [change.key for change in changes if change.live is None]
        removed = [change.key for change in changes if change.repo is None]
        restart = [change.key for change in changes if change.reload == "restart"]
        unlabelled = [change.key for change in changes if change.reload == "unknown"]
        unknown = self._unknown_keys(added)
        cautions = [
            (unknown, "This adds {}, which is in no config of this run. Check the spelling."),
            (
                [key for key in added if key not in unknown],
                "This adds {}. The code on the host may be older, and refuse or ignore it.",
            ),
            (self._undone_overrides(), "This undoes the deliberate override of {}."),
            (removed, "This removes {}, which the code on the host may still read."),
            (
                [] if with_restart else restart,
                "{} will take effect only when the trainer is restarted.",
            ),
            (
                unlabelled if trial and not with_restart else [],
                "If the trainer reads {} only when it starts, the trial will judge the old value. "
                "In that case, push and restart in one request.",
            ),
            (
                restart if trial and trial.revert else [],
                "A revert does not restart the trainer, which then goes on with the new {}.",
            ),
            (
                self.left_behind,
                "This leaves {}, which only the host's config has. To remove such a key, tick it "
                "in the preview, or use the `prune` option.",
            ),
        ]
        warnings = [text.format(listed(names)) for names, text in cautions if names]
        warnings = self._flag_warnings() + warnings + self._type_warnings()
        if self.sides.live_reading.condition == Condition.INVALID:
            warnings.append("The file on the host cannot be parsed. Any edit in it will be lost.")
        if trial:
            warnings += trial_plans.warnings(trial, self.config.run)
        return warnings

    def _unknown_keys(self, added: list[str]) -> list[str]:
        repo = self.sides.repo
        is_typed = self.intent.kind == PushKind.OVERRIDE
        return [key for key in added if is_typed and not (repo and repo.get(key))]

    def _undone_overrides(self) -> list[str]:
        if self.intent.kind not in (PushKind.REPO, PushKind.FILE):
            return []
        keys = [change.key for change in self.plan.changes]
        in_force = deliberate_overrides.in_force(self.config, keys, self.sides.live)
        return [override["key"] for override in in_force]

    def _flag_warnings(self) -> list[str]:
        trainer = trainers.latest(self.config.run)
        flags = flags_of(trainer, filter(None, [self.sides.live, self.plan.result]))
        outcome = (
            "if the trainer is started with that flag again"
            if trainer and trainer.ended_at
            else "until the trainer is restarted without that flag"
        )
        return [
            f"The launch flag `{flag.typed}` wins over the config file, so this change of "
            f"`{change.key}` will not take effect {outcome}."
            for change in self.plan.changes
            if (flag := flags.get(change.key))
            and not flag.agrees_with(self.plan.result.get(change.key))
        ]

    def _type_warnings(self) -> list[str]:
        """A typed value of another type than the present one is usually a slip."""
        live, warnings = self.sides.live, []
        if live is None or self.intent.kind != PushKind.OVERRIDE:
            return []
        for change in self.plan.changes:
            old, new = live.get(change.key), self.plan.result.get(change.key)
            if old and new and (warning := type_warning(change.key, old.value, new.value)):
                warnings.append(warning)
        return warnings


def listed(names: list[str]) -> str:
    return first_few([f"`{name}`" for name in names], 6)


def propose(config: ConfigFile, intent: Intent, now: Sides | None = None) -> Proposal:
    """Plan against `now`, or else against the repo's and the host's configs as last read."""
    run = config.run
    if run.frozen:
        ended = "archived" if run.archived else "finished"
        raise TailboardError(
            f"{run.name} is {ended}, so it accepts no pushes. Reopen the run first, on its "
            "Settings tab."
        )
    if not config.path:
        raise TailboardError(
            f"{run.name} watches no config on its host, so a push has no file to write."
        )
    for name in [*(intent.keys or ()), *intent.values]:
        if not (name.strip() and name.isprintable()):
            raise TailboardError(f"{name[:100]!r} is not the name of a key.")
    now = now or sides.current(config)
    plan = _plan(config, intent, now)
    # A rollback could otherwise bring back comments that the repo's file no longer has.
    json_comments.check(plan.result.layers[0], allowed=config.allows_comments)
    if not plan.changes:
        raise NothingToPush(_why_nothing(intent, now))
    if intent.kind == PushKind.REPO:
        # Without pruning, a key is removed only to make way for another. To name it is an error.
        named = [change.key for change in plan.changes if intent.prune or change.repo is not None]
        intent = replace(intent, keys=named)
    if intent.trial:
        _check_revertible(plan, now)
        intent = replace(intent, trial=trial_plans.completed(intent.trial, run))
    step = policies.reload_step(policies.policy_of(run))
    return Proposal(config, intent, now, plan, terms_of(config), step)


@dataclass(frozen=True, slots=True)
class Offer:
    """What a page shows: a proposal, or the reason why there is none."""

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


def host_digest(run: Run) -> str:
    return crypto.digest(run.host.identity.encode())


def terms_of(config: ConfigFile) -> dict[str, str]:
    """Everything apart from the values that must stay the same from request to write."""
    return {
        "host": host_digest(config.run),
        "path": config.path,
        "rules_without_alerts": run_rules.version_without_alerts(
            Watch.objects.get(run=config.run_id)
        ),
        "reload": policies.reload_digest(policies.policy_of(config.run)),
    }


def _plan(config: ConfigFile, intent: Intent, now: Sides) -> Plan:
    rules = now.rules
    if config.is_dump:
        raise formats.Refused(dumps.why_not_pushed(config.path, dumps.writer_of(config.path)))
    if now.live_reading.condition in (Condition.UNREAD, Condition.UNREADABLE):
        raise TailboardError(now.live_reading.error or f"{config.path} has not been read yet.")
    if intent.kind == PushKind.RESTORE:
        return plans.plan_file(_last_valid(config, now), None, rules, filename=config.path)
    if intent.kind == PushKind.FILE:
        return plans.plan_file(_repo(config, now), now.live, rules, filename=config.path)
    if now.live is None:
        raise TailboardError(f"{now.problem} Restore the file, or push the whole repo file.")
    if intent.kind == PushKind.OVERRIDE:
        values = {key: formats.parse_value(text) for key, text in intent.values.items()}
        _refuse_references(values, now.live)
        return plans.plan_values(dict(values), now.live, rules)
    if intent.kind == PushKind.REPO:
        return plans.plan(_repo(config, now), now.live, rules, keys=intent.keys, prune=intent.prune)
    past = _past(config, intent, now)
    if intent.keys is None:
        return plans.plan_file(past, now.live, rules, filename=config.path)
    # A key that the push added may be gone again.
    present = [key for key in intent.keys if past.get(key) or now.live.get(key)]
    return plans.plan(past, now.live, rules, keys=present, prune=True)


def _check_revertible(plan: Plan, now: Sides) -> None:
    if now.live is None:
        raise TailboardError(
            "This push cannot have a trial, since the host has no valid config to go back to."
        )
    if ignored := [change.key for change in plan.changes if now.rules.ignores(change.key)]:
        raise TailboardError(
            f"This push cannot have a trial: the rules ignore {listed(ignored)}, so Tailboard "
            "does not follow its value."
        )


def _refuse_references(values: Mapping[str, formats.Value], live: Side) -> None:
    """A typed value is always data. In quotes, gin would take `@Adam()` for text."""
    for key, value in values.items():
        is_reference = value.is_string and str(value.data).startswith(("@", "%"))
        old = live.get(key)
        if is_reference and old and old.value.has_code:
            raise formats.Refused(
                f"The new value of {key} would be written as text, and not as a reference. "
                "Commit the change to the repo, and push the repo's value."
            )


def _repo(config: ConfigFile, now: Sides) -> Side:
    if not config.layers:
        raise TailboardError(
            f"{config.path} has no file in a repo to take values from. Propose a value instead."
        )
    if now.repo is None:
        raise TailboardError(now.repo_reading.error or "The repo has not been read yet.")
    return now.repo


def _last_valid(config: ConfigFile, now: Sides) -> Side:
    if now.live is not None:
        raise TailboardError(f"{config.path} is there and valid, so it needs no restoring.")
    if (data := store.last_valid_live(config)) is None:
        raise TailboardError(
            f"There is no snapshot of {config.path} to restore. Push the whole repo file instead."
        )
    reading = live_reading(data, config, now.rules)
    if reading.side is None:
        raise TailboardError(f"The last snapshot cannot be restored. {reading.error}")
    return reading.side


def _past(config: ConfigFile, intent: Intent, now: Sides) -> Side:
    snapshot = config.snapshots.filter(pk=intent.snapshot_id or 0).first()
    side = of_snapshot(snapshot, now.rules) if snapshot else None
    if side is None:
        raise TailboardError(
            "The file had no valid values before that push, so there are none to go back to."
        )
    return side


def _why_nothing(intent: Intent, now: Sides) -> str:
    if intent.keys == [] or (intent.kind == PushKind.OVERRIDE and not intent.values):
        return "There is nothing to push: no key was chosen."
    if intent.kind == PushKind.REPO and not intent.prune and now.repo and now.live:
        changes = compare(now.repo, now.live, now.rules).changes
        if not any(change.kind == "live_only" for change in changes):
            return "There is nothing to push: the host's config already has the repo's values."
        return (
            "There is nothing to push: the host's config already has the repo's values. A key "
            "that only the host has stays, unless you choose to remove it (the `prune` option)."
        )
    return "There is nothing to push: the host's config already has these values."
