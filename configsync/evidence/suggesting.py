"""Rules that a run's own output shows to be missing."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from configsync import rulebook
from configsync.comparison import editing
from configsync.comparison.rules import Rules
from configsync.evidence import effects
from configsync.evidence.reload_lines import key_named, last_part
from configsync.evidence.versions import Versions
from configsync.models import Watch
from runs.models import Run
from runs.series import catalog


@dataclass(frozen=True, slots=True)
class Suggestion:
    reason: str
    # Rules to add.
    toml: str


def suggestions(run: Run) -> list[Suggestion]:
    if (watch := Watch.objects.filter(run=run).first()) is None:
        return []
    rules = rulebook.stated_rules(watch)
    return [*_hot(rules, effects.reloaded_keys(run)), *_echoes(run, rules)]


def _hot(rules: Rules, reloaded_keys: Sequence[str]) -> Iterator[Suggestion]:
    for key in reloaded_keys:
        if (label := rules.reload_of(key)) != "hot":
            claim = ", although the rules say that it needs a restart" if label == "restart" else ""
            reason = f"The trainer reported reloading `{key}`, so it is hot{claim}."
            yield Suggestion(reason, editing.add_pattern("", "hot", key))


def _echoes(run: Run, rules: Rules) -> Iterator[Suggestion]:
    """A metric named like a key, which has the key's value or never moves."""
    versions = Versions(run, rules)
    numbers = {key for key, value in versions.config.items() if isinstance(value, int | float)}
    endings = {last_part(key) for key in numbers}
    judged = {name for check in rules.evidence for name in check.expression.metrics}
    candidates = {name for name in catalog.names(run) if last_part(name) in endings} - judged
    for metric in catalog.metrics(run) if candidates else []:
        key = key_named(metric.name, versions.keys) if metric.name in candidates else None
        if key is None or key not in numbers or metric.last is None:
            continue
        values = (versions.config[key], versions.repo_config.get(key))
        if (expect := _echo(metric, key, values)) is not None:
            reason = f"The metric `{metric.name}` echoes `{key}`, so it shows the value in effect."
            yield Suggestion(
                reason, editing.add_evidence("", f"{metric.name} echoes {key}", expect)
            )


def _echo(metric: catalog.Metric, key: str, values: Sequence[float | None]) -> str | None:
    logged = f"metric[{json.dumps(metric.name, ensure_ascii=False)}]"
    wanted = f"config[{json.dumps(key, ensure_ascii=False)}]"
    if metric.last in values:
        return f"{logged} == {wanted}"
    numbers = [value for value in values if isinstance(value, float)]
    # Logged through a 32-bit float.
    if any(abs((metric.last or 0) - value) <= abs(value) * 1e-6 for value in numbers):
        return f"abs({logged} - {wanted}) <= abs({wanted}) * 1e-6"
    return f"{logged} == {wanted}" if metric.count > 2 and metric.min == metric.max else None
