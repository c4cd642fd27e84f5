"""Lists a run's alerts, gates and evidence rules, and adds, replaces or deletes one of them."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from configsync import rule_editing, run_rules
from configsync.comparison import editing
from configsync.comparison.gates import Gate
from configsync.comparison.rules import Check, parse_rules
from configsync.comparison.secrets import text_masker
from configsync.models import Watch
from configsync.rule_form.checking import RunNames, of_kind, read_rule
from configsync.rule_form.drafts import RuleKind, condition_of
from configsync.snapshots.secret_values import known_secrets
from runs import crypto
from runs.accounts.models import User
from runs.errors import Conflict, Forbidden, NotFound
from runs.hosts import grants
from runs.models import Run

KINDS: tuple[RuleKind, ...] = get_args(RuleKind)


@dataclass(frozen=True, slots=True)
class Entry:
    kind: RuleKind
    name: str
    condition: str
    rows: int
    # The keys that a gate changes.
    keys: list[str]
    has_trial: bool
    # A rule from the repo is changed by a commit.
    in_repo: bool
    editable: bool
    # It changes whenever the rule does. Empty for a rule from the repo.
    version: str


@dataclass(frozen=True, slots=True)
class Saved:
    """One of the rules that are saved in Tailboard."""

    index: int
    rule: Check | Gate
    table: dict[str, Any]

    @property
    def version(self) -> str:
        return _digest(self.table)


def entries(run: Run, *, to: User) -> list[Entry]:
    """The rules that are in use."""
    watch = Watch.objects.filter(run=run).first() or Watch()
    rules, mask = run_rules.stated_rules(watch), text_masker(known_secrets(run))
    allowed, found = kinds_for(to, run), []
    for kind in KINDS:
        saved = _saved(watch, kind)
        for rule in of_kind(rules, kind):
            own = saved.get(rule.name)
            entry = Entry(
                kind=kind,
                name=mask(rule.name),
                condition=mask(condition_of(rule).text),
                rows=rule.rows,
                keys=rule.keys if isinstance(rule, Gate) else [],
                has_trial=isinstance(rule, Gate) and rule.trial is not None,
                in_repo=own is None,
                editable=bool(own and kind in allowed and _may_change(to, watch, own)),
                version=own.version if own else "",
            )
            found.append(entry)
    return found


def kinds_for(user: User, run: Run) -> tuple[RuleKind, ...]:
    """An operator adds only alerts, and only where every run that would get them is their own."""
    if user.is_admin:
        return KINDS
    others = run.group.runs.exclude(owner=user) if run.group else Run.objects.none()
    return ("alert",) if grants.may_manage(user, run) and not others.exists() else ()


def require_kind(user: User, run: Run, kind: RuleKind) -> None:
    if kind in kinds_for(user, run):
        return
    if kind != "alert":
        raise Forbidden("Only an admin can change gates and evidence rules.")
    grants.require_manager(user, run)
    raise Forbidden("The runs of a group share their rules, and some of them are not yours.")


def for_editing(run: Run, kind: RuleKind, name: str, *, actor: User) -> Saved:
    require_kind(actor, run, kind)
    return _changeable(Watch.objects.filter(run=run).first() or Watch(), kind, name, "", actor)


def save(
    run: Run,
    kind: RuleKind,
    table: Mapping[str, Any],
    *,
    replaces: str = "",
    version: str = "",
    allow_unknown_names: bool = False,
    actor: User,
) -> Check | Gate:
    """`replaces` names the rule that was edited, and `version` is the one that it had then."""
    require_kind(actor, run, kind)
    rule = read_rule(kind, table)
    RunNames(run).check(rule, allow_unknown=allow_unknown_names)

    def change(watch: Watch) -> str:
        old = _changeable(watch, kind, replaces, version, actor) if replaces else None
        taken = {each.name for each in of_kind(run_rules.stated_rules(watch), kind)}
        if rule.name != replaces and rule.name in taken:
            raise Conflict(f"Another rule is already named “{rule.name}”. Choose another name.")
        _note_author(watch, actor, old, tomllib.loads(editing.rule_text(kind, table))[kind][0])
        index = old.index if old else None
        return editing.put_rule(run_rules.browser_text(watch), kind, table, index)

    rule_editing.edit(run, change, actor)
    return rule


def delete(run: Run, kind: RuleKind, name: str, *, version: str = "", actor: User) -> None:
    require_kind(actor, run, kind)

    def change(watch: Watch) -> str:
        old = _changeable(watch, kind, name, version, actor)
        _note_author(watch, actor, old, None)
        return editing.put_rule(run_rules.browser_text(watch), kind, None, old.index)

    rule_editing.edit(run, change, actor)


def _saved(watch: Watch, kind: RuleKind) -> dict[str, Saved]:
    text = run_rules.browser_text(watch)
    pairs = zip(
        of_kind(parse_rules(text.encode()), kind), tomllib.loads(text).get(kind, []), strict=True
    )
    return {rule.name: Saved(index, rule, table) for index, (rule, table) in enumerate(pairs)}


def _changeable(watch: Watch, kind: RuleKind, name: str, version: str, actor: User) -> Saved:
    saved = _saved(watch, kind).get(name)
    if saved is None and version:
        raise Conflict(f"Someone else deleted or renamed the rule “{name}” in the meantime.")
    if saved is None:
        raise NotFound(
            f"Tailboard has saved no {kind} rule named “{name}”. A rule from the repo is changed "
            "by a commit."
        )
    if not _may_change(actor, watch, saved):
        raise Forbidden("An operator can change only the alerts that they added themselves.")
    if version and version != saved.version:
        raise Conflict(f"Someone else changed the rule “{name}” in the meantime. Open it again.")
    return saved


def _may_change(user: User, watch: Watch, saved: Saved) -> bool:
    return user.is_admin or _digest([user.pk, saved.table]) in watch.operator_alerts


def _note_author(watch: Watch, actor: User, old: Saved | None, new: object) -> None:
    """An alert that an admin has edited no longer matches its digest, and so is the admin's."""
    if not actor.is_admin:
        gone = _digest([actor.pk, old.table]) if old else ""
        added = [_digest([actor.pk, new])] if new else []
        watch.operator_alerts = [each for each in watch.operator_alerts if each != gone] + added


def _digest(value: object) -> str:
    return crypto.digest(json.dumps(value, sort_keys=True, default=str).encode())[:32]
