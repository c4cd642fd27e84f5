"""The change that a gate asks for: its file, its values, and what an admin arms."""

import json
import math
from typing import Any

from configsync.arming.service import Target
from configsync.comparison.gates import Gate
from configsync.comparison.secrets import secret_parts
from configsync.evidence.in_effect import RunFacts
from configsync.formats import value_of
from configsync.formats.keys import path_of
from configsync.models import ConfigFile
from configsync.pushes import trial_plans
from configsync.pushes.proposals import listed, terms_of
from configsync.snapshots.load import read_live
from runs.errors import TailboardError
from runs.expressions import Expression, ExpressionError
from runs.secrets import MASK
from runs.text import counted, one_line

KIND = "gate"
# 0.1 * 3 is written as 0.3, and not as 0.30000000000000004.
_DIGITS = 12


def config_of(gate: Gate, facts: RunFacts) -> ConfigFile:
    configs = list(facts.run.configs.exclude(path=""))
    if not configs:
        raise TailboardError("The run watches no config on its host, so there is none to change.")
    if len(configs) > 1:
        sides = ((config, read_live(config, facts.rules).side) for config in configs)
        configs = [config for config, side in sides if side and all(map(side.get, gate.keys))]
    if len(configs) != 1:
        raise TailboardError(f"Exactly one of the run's configs must have {listed(gate.keys)}.")
    return configs[0]


def values_of(gate: Gate, facts: RunFacts) -> dict[str, Any]:
    computed = {key: _compute(key, each, facts) for key, each in gate.compute.items()}
    return {**gate.values, **computed}


def _compute(key: str, expression: Expression, facts: RunFacts) -> Any:
    config = facts.versions.config
    samples = facts.reader.latest(expression, 1) if expression.metrics else []
    metric, history = (samples[0].metric, samples[0].history) if samples else ({}, {})
    try:
        value = expression.value(metric=metric, config=config, history=history)
    except ExpressionError as error:
        raise TailboardError(f"The value of `{key}` cannot be computed. {error}") from None
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise TailboardError(f"The value computed for `{key}` is NaN or infinite.")
    # Every metric is a float, and so is the result of `/`, but a count must stay a count.
    is_count = type(config.get(key)) is int and value.is_integer()
    return int(value) if is_count else float(f"{value:.{_DIGITS}g}")


def typed(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def describe(gate: Gate, facts: RunFacts) -> list[str]:
    """One phrase for each key, such as "`lr` to `0.001`"."""
    shown = {key: each.text for key, each in gate.compute.items()}
    for key, value in gate.values.items():
        is_secret = secret_parts(key, path_of(key), value_of(value), facts.rules) is not None
        shown[key] = MASK if is_secret else typed(value)
    # A misspelt key would be added to the file, so it must stand out before anyone arms the gate.
    new = [key for key in gate.keys if facts.versions.keys and not facts.versions.setting(key)]
    return [
        one_line(f"`{key}`{' (not in the config yet)' if key in new else ''} to `{shown[key]}`")
        for key in gate.keys
    ]


def trial_terms(gate: Gate, facts: RunFacts) -> list[str]:
    plan = gate.trial and trial_plans.completed(gate.trial, facts.run)
    return trial_plans.describe(plan) if plan else []


def target_of(gate: Gate, facts: RunFacts) -> Target:
    """The run's other rules count too: an alias could turn the gate's key into another."""
    config = config_of(gate, facts)
    summary = (
        f"Once `{one_line(gate.when.text)}` has held for {counted(gate.rows, 'row')} in a row, "
        f"it sets {', '.join(describe(gate, facts))} in {config.path}."
    )
    return Target(
        facts.run,
        KIND,
        title=f"the gate “{gate.name}”",
        terms=json.dumps([gate.canonical(), terms_of(config)], sort_keys=True),
        name=gate.name,
        paths=[config.path],
        description=[summary, *trial_terms(gate, facts)],
    )
