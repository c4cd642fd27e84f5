"""The config keys in which several runs differ."""

from collections.abc import Sequence
from dataclasses import dataclass

from configsync import rulebook
from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Setting, Side, same
from configsync.drift.readings import live_reading, read_repo
from configsync.models import ConfigFile
from runs import keys
from runs.models import Run


@dataclass(frozen=True, slots=True)
class DifferingKey:
    key: str
    # As written or masked, for each run in the order given. None where it lacks the key.
    values: list[str | None]


def differing_keys(runs: Sequence[Run]) -> list[DifferingKey]:
    """From the live configs, or the repo's where a run has none. A run with neither has no say."""
    settings: dict[int, dict[str, Setting]] = {}
    for config in ConfigFile.objects.filter(run__in=runs).select_related("run__watch"):
        if side := _side(config):
            own = settings.setdefault(config.run_id, {})
            for key, setting in side.settings.items():
                own[f"{key} ({config.name.rpartition('/')[2]})" if key in own else key] = setting
    found = []
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        first, *others = compared = [own.get(key) for own in settings.values()]
        present = [setting for setting in compared if setting]
        if all(each.ignored for each in present) or all(same(first, each) for each in others):
            continue
        secret = any(each.secret for each in present)
        row = [settings.get(run.pk, {}).get(key) for run in runs]
        shown = [(MASK if secret else each.shown) if each else None for each in row]
        found.append(DifferingKey(key, shown))
    return found


def _side(config: ConfigFile) -> Side | None:
    watch = config.run.watch
    rules = rulebook.stated_rules(watch)
    if config.sealed_live:
        return live_reading(keys.decrypt(config.sealed_live), config.path, rules).side
    return None if config.path else read_repo(watch, config, rules).side
