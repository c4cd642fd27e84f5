"""The config keys in which several runs differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from configsync import run_rules
from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Setting, Side, same
from configsync.models import Condition, ConfigFile
from configsync.reporting import drift_status
from configsync.snapshots.flags import flags_of
from configsync.snapshots.load import live_reading, read_repo
from runs import crypto
from runs.models import Run
from runs.text import one_line
from runs.trainers.models import Trainer
from runs.trainers.queries import latest_by_run

_PROBLEMS: dict[str, str] = {
    Condition.UNREAD: "has not been read yet",
    Condition.INVALID: "is invalid",
    Condition.MISSING: "is missing",
    Condition.UNREADABLE: "cannot be read",
}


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


@dataclass(slots=True)
class _RunConfig:
    """All that is known of one run's config files."""

    settings: dict[str, Setting] = field(default_factory=dict)
    files_read: int = 0
    files_unknown: int = 0
    notes: list[str] = field(default_factory=list)

    def knows(self, key: str) -> bool:
        """A key is known to be unset only if every file of the run was read."""
        return key in self.settings or (self.files_read > 0 and not self.files_unknown)


def compare(runs: Sequence[Run]) -> Comparison:
    """Compare the live configs, or the repo's where a run has none, as launch flags leave them."""
    configs = _configs(runs)
    keys_compared, differing, ignored = 0, [], []
    for key in dict.fromkeys(key for config in configs for key in config.settings):
        row = [config.settings.get(key) for config in configs]
        known = [config.knows(key) for config in configs]
        first, *others = [each for each, is_known in zip(row, known, strict=True) if is_known]
        keys_compared += bool(others)
        if all(same(first, each) for each in others):
            continue
        if all(each.ignored for each in row if each):
            ignored.append(key)
            continue
        secret = any(each.secret for each in row if each)
        shown = [(MASK if secret else each.shown) if each else None for each in row]
        differing.append(DifferingKey(key, shown, known))
    listed = [
        ComparedRun(run.name, config.files_read > 0, config.notes)
        for run, config in zip(runs, configs, strict=True)
    ]
    return Comparison(listed, keys_compared, differing, ignored)


def differing_keys(runs: Sequence[Run]) -> list[DifferingKey]:
    return compare(runs).differing


def _configs(runs: Sequence[Run]) -> list[_RunConfig]:
    found: dict[int, _RunConfig] = {}
    trainers = latest_by_run(runs)
    for file in ConfigFile.objects.filter(run__in=runs).select_related("run__watch", "run__host"):
        config = found.setdefault(file.run_id, _RunConfig())
        name = file.name.rpartition("/")[2]
        side, condition = _side(file)
        if condition != Condition.VALID:
            fallback = ", so its last valid values are used" if side else ""
            config.notes.append(f"{name} {_PROBLEMS[condition]}{fallback}.")
        elif not file.path:
            config.notes.append(
                f"{name} is not watched on the host, so the repo's values are used."
            )
        elif not config.notes and drift_status.is_stale(file.run, file.state):
            config.notes.append(drift_status.stale_note(file.run))
        if side is None:
            config.files_unknown += 1
            continue
        config.files_read += 1
        settings, flagged = _with_flags(side, trainers.get(file.run_id))
        if flagged:
            keys = one_line(", ".join(flagged), 100)
            config.notes.append(f"Launch flags set {keys}.")
        for key, setting in settings.items():
            config.settings[f"{key} ({name})" if key in config.settings else key] = setting
    return [found.get(run.pk) or _RunConfig(notes=["No config is watched."]) for run in runs]


def _with_flags(side: Side, trainer: Trainer | None) -> tuple[dict[str, Setting], list[str]]:
    """Also returns the keys whose values the flags change."""
    flags = flags_of(trainer, [side])
    changing = {key: flag for key, flag in flags.items() if not flag.agrees_with(flag.setting)}
    settings = dict(side.settings)
    for key, flag in changing.items():
        if flag.value is None:
            del settings[key]
        else:
            is_secret = flag.secret_texts is not None
            settings[key] = replace(flag.setting, value=flag.value, secret=is_secret)
    return settings, sorted(changing)


def _side(file: ConfigFile) -> tuple[Side | None, str]:
    """The file's last valid values, if it has any, and its present condition."""
    watch = file.run.watch
    rules = run_rules.stated_rules(watch)
    if not file.path:
        reading = read_repo(watch, file, rules)
        return reading.side, reading.condition
    if not file.sealed_live:
        return None, file.live_condition
    reading = live_reading(crypto.decrypt(file.sealed_live), file, rules)
    return reading.side, file.live_condition if reading.side else reading.condition
