"""Edits the rules that are added in the browser. The runs of a group share these rules."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast, get_args

import tomlkit
from django.db import transaction

from configsync import run_rules
from configsync.comparison import editing
from configsync.comparison.rules import parse_rules
from configsync.comparison.secrets import secret_parts, text_masker
from configsync.formats import value_of
from configsync.formats.keys import path_of
from configsync.models import Watch, lock_watch
from configsync.pipeline import settings_changed
from configsync.reporting.drift_status import rules_note
from configsync.snapshots.secret_values import known_secrets
from runs import crypto
from runs.accounts.models import User
from runs.audit import events
from runs.errors import Conflict, TailboardError
from runs.hosts import follower
from runs.models import Run

_LABELS = get_args(editing.PatternSetting)
# Error messages use this in the place of a file name for the browser's rules.
_NAME = "Rules"


@dataclass(frozen=True, slots=True)
class ShownRules:
    # Empty for a run with no repo.
    repo_path: str
    repo_text: str
    # Why the repo's present file is not the one in use.
    repo_error: str
    use_repo_rules: bool
    # What was added in the browser.
    text: str
    version: str
    # Patterns that the rules no longer state, and that still hide values.
    kept_secrets: list[str]


def shown(run: Run, *, to: User) -> ShownRules:
    """Launch flags and defaults can hold secrets. Only an admin sees those typed in the browser."""
    watch = Watch.objects.filter(run=run).first() or Watch()
    # Masking by name would also hide `secret = [...]`, which only lists keys.
    mask = text_masker(known_secrets(run) | _secrets_of_gates(watch))
    text, stated = run_rules.browser_text(watch), run_rules.stated_secrets(watch)
    return ShownRules(
        repo_path=(watch.rules_path or run_rules.DEFAULT_PATH) if watch.repo_id else "",
        repo_text=mask(run_rules.repo_text(watch)),
        repo_error=rules_note(watch),
        use_repo_rules=watch.use_repo_rules,
        text=text if to.is_admin else mask(text),
        version=_version(watch),
        kept_secrets=[pattern for pattern in watch.kept_secrets if pattern not in stated],
    )


def _secrets_of_gates(watch: Watch) -> set[str]:
    """What gates would set secret keys to, which no config holds yet."""
    rules = run_rules.stated_rules(watch)
    values = (item for gate in rules.gates for item in gate.values.items())
    parts = (secret_parts(key, path_of(key), value_of(value), rules) for key, value in values)
    return {text for found in parts for text in found or ()}


def save(run: Run, text: str, *, use_repo_rules: bool, version: str = "", actor: User) -> None:
    """`version` is that of the rules that were edited, so that nobody's edit is lost."""

    def replace(watch: Watch) -> str:
        if version and version != _version(watch):
            raise Conflict(
                "Someone else changed the rules while you were editing them. "
                "Saving again replaces their edit."
            )
        watch.use_repo_rules = use_repo_rules
        return text.replace("\r\n", "\n").removeprefix("\ufeff")

    edit(run, replace, actor)


def _version(watch: Watch) -> str:
    return crypto.digest(f"{watch.use_repo_rules} {run_rules.browser_text(watch)}".encode())[:16]


def label_key(run: Run, label: str, key: str, *, actor: User) -> None:
    if label not in _LABELS or not key:
        raise TailboardError(f"Give a key, and one of these labels: {', '.join(_LABELS)}.")
    if not key.isprintable():
        raise TailboardError("The key has a control character in it. Match it with a pattern.")
    setting = cast(editing.PatternSetting, label)
    edit(run, lambda watch: editing.add_pattern(run_rules.browser_text(watch), setting, key), actor)


def add(run: Run, snippet: str, *, actor: User) -> None:
    """Join more rules, such as a suggestion, to those that are there."""
    parse_rules(snippet.encode(errors="surrogatepass"), _NAME)
    edit(run, lambda watch: _joined(run_rules.browser_text(watch), snippet), actor)


@transaction.atomic
def clear_secret(run: Run, pattern: str, *, actor: User) -> None:
    for watch in _lock_group(run):
        if pattern in run_rules.stated_secrets(watch):
            raise Conflict(
                f"The rules still call {pattern} secret. Remove it from their `secret` list first."
            )
        if watch.run_id == run.pk and pattern not in watch.kept_secrets:
            raise TailboardError(f"{pattern!r} is not one of the run's secret patterns.")
        watch.kept_secrets = [each for each in watch.kept_secrets if each != pattern]
        _apply(watch)
    events.record("rules.secret_cleared", actor=actor, run=run.name, detail=pattern)


@transaction.atomic
def edit(run: Run, change: Callable[[Watch], str], actor: User) -> None:
    """`change` is given the run's locked watch, and returns the new text of its rules."""
    watches = _lock_group(run)
    own = next(watch for watch in watches if watch.run_id == run.pk)
    before = run_rules.browser_text(own), own.use_repo_rules
    text = change(own)
    data = text.encode(errors="replace")
    parse_rules(data, _NAME)
    if (text, own.use_repo_rules) == before:
        return
    for watch in watches:
        watch.sealed_browser_rules, watch.use_repo_rules = crypto.encrypt(data), own.use_repo_rules
        watch.operator_alerts = own.operator_alerts
        run_rules.keep_secrets(watch)
        _apply(watch)
    detail = _audit_lines(before[0], text)
    if own.use_repo_rules != before[1]:
        detail.append(f"The repo's rules are {'used' if own.use_repo_rules else 'left out'}.")
    events.record("rules.edited", actor=actor, run=run.name, detail="\n".join(detail))


def _apply(watch: Watch) -> None:
    settings_changed(watch)
    follower.refresh(watch.run.host_id, watch.run_id)


def _lock_group(run: Run) -> list[Watch]:
    """Lock the watches that share the run's rules, in one order so that no edits deadlock."""
    Watch.objects.get_or_create(run=run)
    members = run.group.runs.order_by("pk").values_list("pk", flat=True) if run.group else [run.pk]
    return [watch for run_id in members if (watch := lock_watch(run_id))]


def _joined(text: str, snippet: str) -> str:
    """Add the snippet's rules to the text, keeping its comments and its order."""
    document = tomlkit.parse(text)
    for name, value in tomllib.loads(snippet.removeprefix("\ufeff")).items():
        present = document.get(name)
        if isinstance(present, dict):
            present.update(value)
        elif isinstance(present, list):
            present.extend([item for item in value if item not in present])
        else:
            document[name] = value
    return tomlkit.dumps(document)


def _audit_lines(before: str, after: str) -> list[str]:
    old, new = _statements(before), _statements(after)
    removed = [f"Removed {shown}" for exact, shown in old.items() if exact not in new]
    return removed + [f"Added {shown}" for exact, shown in new.items() if exact not in old]


def _statements(text: str) -> dict[str, str]:
    """Each rule, and how the audit log names it: without config values, which may be secret."""
    found = {}
    for name, value in tomllib.loads(text).items():
        if isinstance(value, dict):
            for key, item in value.items():
                shown = key if name == "defaults" else f"{key} = {item}"
                found[repr((name, key, item))] = f"{name}: {shown}"
            continue
        for item in value if isinstance(value, list) else [value]:
            found[repr((name, item))] = _describe(name, item)
    return found


def _describe(setting: str, item: object) -> str:
    if isinstance(item, dict) and "set" in item:
        item = item | {"set": list(item["set"])}
    if isinstance(item, dict) and "name" in item:
        fields = {field: value for field, value in item.items() if field != "name"}
        return f"{setting} “{item['name']}”: {events.readable(fields)}"
    if setting == "overrides":
        item = re.split(r"[=\s]", str(item).strip())[0]
    return f"{setting}: {events.readable(item)}"
