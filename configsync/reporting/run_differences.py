"""The config keys in which several runs differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from configsync.comparison.secrets import MASK
from configsync.reporting import run_configs
from configsync.reporting.values_in_effect import RunConfig
from runs.models import Run


@dataclass(frozen=True, slots=True)
class DifferingKey:
    key: str
    # As written or masked, for each run in the order given. None where it has no value to show.
    values: list[str | None]
    # For each run, whether its value is known. A known value of None means that the key is unset.
    known: list[bool] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ComparedRun:
    name: str
    # Whether any config of the run could be read, so that the run takes part in the comparison.
    compared: bool
    # Why the run's values are unknown, or are not those of its live config as it is now.
    notes: list[str]


@dataclass(frozen=True, slots=True)
class Comparison:
    runs: list[ComparedRun]
    keys_compared: int
    differing: list[DifferingKey]
    # These differ too, but the rules of every run that has them ignore them.
    ignored_keys: list[str]


def compare(runs: Sequence[Run]) -> Comparison:
    """Compare the values in effect."""
    configs = run_configs.of_runs(runs)
    keys, ignored = keys_that_differ(configs)
    secrets = {key for config in configs for key in config.secret_keys}
    differing = [
        DifferingKey(
            key,
            [
                MASK if key in secrets and key in each.texts else each.texts.get(key)
                for each in configs
            ],
            [each.knows(key) for each in configs],
        )
        for key in keys
    ]
    listed = [
        ComparedRun(run.name, config.is_read, config.notes)
        for run, config in zip(runs, configs, strict=True)
    ]
    return Comparison(listed, count_compared(configs), differing, ignored)


def differing_keys(runs: Sequence[Run]) -> list[DifferingKey]:
    return compare(runs).differing


def all_keys(configs: Sequence[RunConfig]) -> list[str]:
    """In the order of their files."""
    return list(dict.fromkeys(chain.from_iterable(config.meanings for config in configs)))


def keys_that_differ(configs: Sequence[RunConfig]) -> tuple[list[str], list[str]]:
    """Those that count, and those that the rules of every run that has them ignore."""
    merged: dict[str, str] = {}
    for config in configs:
        merged |= config.meanings
    differ: set[str] = set()
    for config in configs:
        differ.update(key for key, _ in config.meanings.items() - merged.items())
        if config.is_whole:
            differ.update(merged.keys() - config.meanings.keys())
    ignored = {
        key
        for key in differ
        if all(key in config.ignored_keys for config in configs if key in config.meanings)
    }
    differ -= ignored
    return [key for key in merged if key in differ], [key for key in merged if key in ignored]


def count_compared(configs: Sequence[RunConfig]) -> int:
    """How many keys have a known value, or are known to be unset, in at least two runs."""
    keys = all_keys(configs)
    return sum(len([*islice((1 for each in configs if each.knows(key)), 2)]) == 2 for key in keys)
