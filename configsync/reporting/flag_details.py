"""A trainer's launch flags beside the repo's and the host's values, for pages and the API."""

from dataclasses import dataclass

from configsync.comparison import hydra
from configsync.comparison.launch_flags import LaunchFlag
from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Setting
from configsync.evidence import queries as evidence
from configsync.evidence.inputs import NEWEST_SNAPSHOTS, ConfigHistory
from configsync.snapshots.flags import flags_of
from configsync.snapshots.load import hydra_defaults
from configsync.snapshots.sides import rules_of
from runs.models import Run
from runs.trainers import queries as trainers
from runs.trainers.models import Trainer


@dataclass(frozen=True, slots=True)
class FlagDetail:
    """Values are text, masked when secret, and None where that side lacks the key."""

    key: str
    # The flag as it was typed, such as `--lr=0.01`, and the value that it gives the key.
    flag: str
    value: str
    repo: str | None
    live: str | None
    # Whether the flag's value differs from the config's.
    overrides: bool


def flag_details(run: Run, trainer: Trainer | None) -> list[FlagDetail]:
    if trainer is None or not trainer.script_arguments:
        return []
    rules = rules_of(run)
    versions = ConfigHistory(run, rules, NEWEST_SNAPSHOTS)
    flags = flags_of(trainer, versions.sides)
    # Hydra's record of a config holds the flags' values, as does the repo's side that it is
    # compared with.
    dumps = [each for each in run.configs.all() if hydra.is_dump(each.path)] if flags else []
    defaults = hydra_defaults(dumps[0], rules) if dumps else None

    def shown(setting: Setting | None) -> str | None:
        if setting is None:
            return None
        return MASK if setting.key in versions.secret_keys else setting.shown

    def detail(key: str, flag: LaunchFlag) -> FlagDetail:
        if dumps:
            repo = overridden = defaults.get(key) if defaults else None
        else:
            repo = versions.repo_setting(key) if versions.has_repo else None
            overridden = flag.setting
        return FlagDetail(
            key,
            flag.typed,
            flag.shown,
            repo=shown(repo),
            live=shown(flag.setting) if versions.has_live else None,
            overrides=not flag.agrees_with(overridden),
        )

    return [detail(key, flag) for key, flag in sorted(flags.items())]


def overridden_keys(run: Run) -> list[str]:
    """Hydra's record of a config agrees with the flags, so the evidence shows no override there."""
    if any(map(hydra.is_dump, run.configs.values_list("path", flat=True))):
        return [each.key for each in flag_details(run, trainers.latest(run)) if each.overrides]
    return [key for key, effect in evidence.in_effect(run).items() if effect.overridden_by_flag]
