"""Suggests rules for a run, from its drift, its snapshots, its metrics and its reload reports."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tomlkit

from configsync import run_rules
from configsync.comparison import editing
from configsync.comparison.rules import Rules
from configsync.evidence.inputs import NEWEST_SNAPSHOTS, ConfigHistory
from configsync.evidence.reload_lines import key_named, last_part
from configsync.models import ConfigFile, SideName, Watch
from configsync.snapshots.sides import rules_of
from runs.models import Run
from runs.series import catalog

# A live file with this many keys of its own looks like a dump with its defaults filled in.
_DUMP_KEYS = 10
# A key that changed in this many of the latest snapshots is rewritten by the trainer.
_CHURN_CHANGES = 5
_CHURN_SNAPSHOTS = 8


@dataclass(frozen=True, slots=True)
class Suggestion:
    reason: str
    # The rules to add.
    toml: str


def suggestions(run: Run) -> list[Suggestion]:
    configs = list(run.configs.all())
    found = [each for config in configs for each in from_verdict(config) + _from_churn(config)]
    found += from_evidence(run)
    return list(dict.fromkeys(found))


def from_verdict(config: ConfigFile) -> list[Suggestion]:
    found = [
        Suggestion(f"`{old}` looks like an old name for `{new}`.", editing.add_alias("", old, new))
        for old, new in config.verdict.get("aliases", {}).items()
    ]
    own = sum(change["kind"] == "live_only" for change in config.verdict["changes"])
    if own >= _DUMP_KEYS:
        reason = (
            f"{own:,} keys are only in the file on the host. "
            "That is usual when a trainer saves its config with the defaults filled in."
        )
        found.append(Suggestion(reason, tomlkit.dumps({"live_only": "ignore"})))
    return found


def _from_churn(config: ConfigFile) -> list[Suggestion]:
    latest = config.snapshots.filter(side=SideName.LIVE).order_by("-id")[:_CHURN_SNAPSHOTS]
    changes = Counter(key for keys in latest.values_list("changed_keys", flat=True) for key in keys)
    changing = [key for key, count in changes.items() if count >= _CHURN_CHANGES]
    return [
        Suggestion(f"`{key}` keeps changing on the host.", editing.add_pattern("", "ignore", key))
        for key in changing
        if not rules_of(config.run).ignores(key)
    ]


def from_evidence(run: Run) -> list[Suggestion]:
    if (watch := Watch.objects.filter(run=run).first()) is None:
        return []
    rules = run_rules.stated_rules(watch)
    return [*_hot(rules, run_rules.reloaded_keys(run)), *_logged_keys(run, rules)]


def _hot(rules: Rules, reloaded_keys: Sequence[str]) -> Iterator[Suggestion]:
    for key in reloaded_keys:
        if (label := rules.reload_of(key)) != "hot":
            claim = ", although the rules say that it does" if label == "restart" else ""
            reason = f"The trainer reported reloading `{key}`, so it needs no restart{claim}."
            yield Suggestion(reason, editing.add_pattern("", "hot", key))


def _logged_keys(run: Run, rules: Rules) -> Iterator[Suggestion]:
    """Suggest evidence from a metric that is named like a key, and has its value or is constant."""
    versions = ConfigHistory(run, rules, NEWEST_SNAPSHOTS)
    numbers = {key for key, value in versions.config.items() if isinstance(value, int | float)}
    endings = {last_part(key) for key in numbers}
    covered = {name for check in rules.evidence for name in check.expression.metrics}
    candidates = {name for name in catalog.names(run) if last_part(name) in endings} - covered
    for metric in catalog.metrics(run) if candidates else []:
        key = key_named(metric.name, versions.keys) if metric.name in candidates else None
        if key is None or key not in numbers or metric.last is None:
            continue
        values = (versions.config[key], versions.repo_config.get(key))
        if (expect := _equality_check(metric, key, values)) is not None:
            reason = (
                f"The log has a metric `{metric.name}` that matches the key `{key}`, "
                "so it can show which value the trainer uses. If it follows no schedule, a rule "
                "can also alert you when it differs from a key that has not changed."
            )
            name = f"the logged {metric.name} equals the config's {key}"
            yield Suggestion(reason, editing.add_evidence("", name, expect))


def _equality_check(metric: catalog.Metric, key: str, values: Sequence[float | None]) -> str | None:
    logged = f"metric[{json.dumps(metric.name, ensure_ascii=False)}]"
    wanted = f"config[{json.dumps(key, ensure_ascii=False)}]"
    if metric.last in values:
        return f"{logged} == {wanted}"
    numbers = [value for value in values if isinstance(value, float)]
    # The value may have been logged as a 32-bit float.
    if any(abs((metric.last or 0) - value) <= abs(value) * 1e-6 for value in numbers):
        return f"abs({logged} - {wanted}) <= abs({wanted}) * 1e-6"
    return f"{logged} == {wanted}" if metric.count > 2 and metric.min == metric.max else None
