"""The config values that one run trained with, as far as they are known.

They are the live config's, or the repo's where the run has none, as launch flags leave them. An
edit made after the trainer ended does not count, nor does one that the trainer is known to ignore.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from configsync import run_rules
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import MASK
from configsync.comparison.sides import Setting, Side, same
from configsync.evidence.queries import in_effect
from configsync.evidence.results import FITTING, Effect, EvidenceStatus
from configsync.formats.stray_bytes import escape_stray_bytes
from configsync.models import Condition, ConfigFile, SideName, Snapshot
from configsync.snapshots.flags import flags_of
from configsync.snapshots.load import live_reading, of_snapshot, read_repo
from runs import crypto
from runs.models import Run
from runs.series.rows import Position
from runs.text import figure, one_line, sanitize
from runs.trainers.models import Trainer

PROBLEMS: dict[str, str] = {
    Condition.UNREAD: "has not been read yet",
    Condition.INVALID: "is invalid",
    Condition.MISSING: "is missing",
    Condition.UNREADABLE: "cannot be read",
}
_NOT_TAKEN_UP = (EvidenceStatus.AWAITING_RESTART, EvidenceStatus.CONTRADICTED)


@dataclass(slots=True, repr=False)
class RunConfig:
    """It holds only what JSON can. Secrets are masked except in `meanings`, so never show those."""

    # By key: the typed value, its spelling, and a text that is equal for equal values.
    values: dict[str, Any] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    meanings: dict[str, str] = field(default_factory=dict)
    secret_keys: list[str] = field(default_factory=list)
    ignored_keys: list[str] = field(default_factory=list)
    # For each key that changed during the run, what happened.
    changes: dict[str, str] = field(default_factory=dict)
    # For those of them that the run may have trained with at another value: the first one.
    earlier_texts: dict[str, str] = field(default_factory=dict)
    # Whether any of the run's config files was read, and whether all were.
    is_read: bool = False
    is_whole: bool = False
    has_live_file: bool = False
    # Why the values are unknown, or are not those of the live config as it is now.
    notes: list[str] = field(default_factory=list)

    def knows(self, key: str) -> bool:
        """A key is known to be unset only if every file of the run was read."""
        return self.is_whole or key in self.meanings

    def add(self, key: str, setting: Setting) -> None:
        self.texts[key], self.meanings[key] = setting.shown, sanitize(setting.value.meaning)
        self.values[key] = for_json(setting.value.data)
        if setting.secret:
            self.values[key] = MASK
            self.secret_keys.append(key)
        if setting.ignored:
            self.ignored_keys.append(key)


def work_out(run: Run, files: Sequence[ConfigFile], trainer: Trainer | None) -> RunConfig:
    config, rules = RunConfig(is_whole=True), run_rules.stated_rules(run.watch)
    for file in files:
        name = file.name.rpartition("/")[2]
        side, condition = _side(run, file, rules)
        if condition != Condition.VALID:
            fallback = ", so its last valid values are used" if side else ""
            config.notes.append(f"{name} {PROBLEMS[condition]}{fallback}.")
        elif not file.path:
            config.notes.append(
                f"{name} is not watched on the host, so the repo's values are used."
            )
        else:
            config.has_live_file = True
        if side is None:
            config.is_whole = False
            continue
        config.is_read = True
        for key, setting in _settings(config, run, file, side, trainer).items():
            config.add(f"{key} ({name})" if key in config.values else key, setting)
    return config


def _side(run: Run, file: ConfigFile, rules: Rules) -> tuple[Side | None, str]:
    """The file's last valid values, if it has any, and its present condition."""
    if not file.path:
        reading = read_repo(run.watch, file, rules)
        return reading.side, reading.condition
    if not file.sealed_live:
        return None, file.live_condition
    reading = live_reading(crypto.decrypt(file.sealed_live), file, rules)
    return reading.side, file.live_condition if reading.side else reading.condition


def _settings(
    config: RunConfig, run: Run, file: ConfigFile, side: Side, trainer: Trainer | None
) -> dict[str, Setting]:
    """One file's values in effect. What there is to say of them is added to `config`."""
    name, flags = file.name.rpartition("/")[2], flags_of(trainer, [side])
    if trainer and trainer.other_configs and not side.is_dump:
        config.is_whole = False
        config.notes.append(f"The trainer was started on another config file than {name}.")
        settings: dict[str, Setting] = {}
    else:
        history = _History(file, side, trainer)
        if history.was_edited_after_the_end:
            config.notes.append(f"Edits to {name} since the trainer ended are left out.")
        settings = dict(history.last.settings)
        effects = in_effect(run) if history.changes else {}
        for key in history.changes:
            effect = effects.get(key)
            # Some trainers apply their flags once, and let a reload replace them.
            if effect and effect.state == EvidenceStatus.CONFIRMED:
                flags.pop(key, None)
            if key not in flags:
                history.apply(key, effect, settings, config)

    unflagged = dict(settings)
    changing = {key: flag for key, flag in flags.items() if not flag.agrees_with(settings.get(key))}
    for key, flag in changing.items():
        if flag.value is None:
            del settings[key]
        else:
            is_secret = flag.secret_texts is not None
            settings[key] = replace(flag.setting, value=flag.value, secret=is_secret)
    if changing:
        config.notes.append(f"Launch flags set {one_line(', '.join(sorted(changing)), 100)}.")
    for earlier in reversed(_earlier_trainers(trainer)):
        then = flags_of(earlier, [side])
        for key in (then.keys() | flags.keys()) & settings.keys():
            old, now = then.get(key), settings[key]
            if not (old.agrees_with(now) if old else same(unflagged.get(key, now), now)):
                shown = MASK if now.secret else one_line((old or unflagged[key]).shown, 60)
                config.earlier_texts[key] = shown
                config.changes[key] = f"It was {shown} until a restart with other launch flags."
    return settings


def _earlier_trainers(trainer: Trainer | None) -> list[Trainer]:
    """The run's trainers before this one that logged rows, oldest first."""
    if trainer is None or not _rows_at(trainer.position):
        return []
    earlier = Trainer.objects.filter(run=trainer.run_id, pk__lt=trainer.pk)
    lives = [*earlier.defer("sealed_last_lines").order_by("pk"), trainer]
    # The first one may have logged rows before Tailboard saw it.
    rows = [0, *(_rows_at(each.position) for each in lives[1:])]
    logged = (
        each for each, (start, end) in zip(lives, pairwise(rows), strict=False) if end > start
    )
    return [each for each in logged if each.script_arguments]


class _History:
    """The versions of one config file that its trainer can have read."""

    def __init__(self, file: ConfigFile, side: Side, trainer: Trainer | None) -> None:
        self._rules = side.rules
        read = file.snapshots.filter(
            side=SideName.LIVE if file.path else SideName.REPO, condition=Condition.VALID
        )
        snapshots = list(read.defer("sealed"))
        end = trainer.ended_at if trainer and not trainer.superseded_at else None
        self._kept = snapshots[:1] + [
            each for each in snapshots[1:] if not end or (each.earliest_at or each.taken_at) < end
        ]
        self.was_edited_after_the_end = len(self._kept) < len(snapshots)
        self.last = (self.was_edited_after_the_end and self._side_at(len(self._kept) - 1)) or side
        self._secret_keys = side.secret_keys | self.last.secret_keys
        # By key, the places of the snapshots that changed it after the run had begun.
        self.changes: dict[str, list[int]] = {}
        for place, snapshot in enumerate(self._kept):
            if place and _had_begun(snapshot, trainer):
                for key in snapshot.changed_keys:
                    self.changes.setdefault(key, []).append(place)

    def apply(
        self, key: str, effect: Effect | None, settings: dict[str, Setting], config: RunConfig
    ) -> None:
        """Mark a key that changed, and put its earlier value back if the trainer kept that."""
        places, now = self.changes[key], settings.get(key)
        first, change = self._setting_before(key, places[0]), self._kept[places[-1]]
        # A trainer adds keys to the record of its settings as it goes.
        if first is None and self.last.is_dump:
            return
        state = effect.state if effect and effect.change_id == change.pk else None
        old, new = self._shown(key, first), self._shown(key, now)
        times = f" {len(places)} times," if len(places) > 1 else ""
        when = "" if change.step is None else f" by step {figure(change.step)}"
        sentence = f"It changed{times} from {old} to {new}{when}."
        if state in _NOT_TAKEN_UP:
            needs_restart = state == EvidenceStatus.AWAITING_RESTART
            sentence += " The trainer has not taken up the last change."
            if now := first if needs_restart else self._setting_before(key, places[-1]):
                settings[key] = replace(now, secret=now.secret or key in self._secret_keys)
            else:
                settings.pop(key, None)
        elif state not in FITTING:
            sentence += " Nothing shows which value the trainer uses."
        config.changes[key] = sentence
        if not same(first, now):
            config.earlier_texts[key] = old

    def _side_at(self, place: int) -> Side | None:
        return of_snapshot(self._kept[place], self._rules)

    def _setting_before(self, key: str, place: int) -> Setting | None:
        side = self._side_at(place - 1)
        return side.get(key) if side else None

    def _shown(self, key: str, setting: Setting | None) -> str:
        if setting is None:
            return "unset"
        return MASK if key in self._secret_keys else one_line(setting.shown, 60)


def _had_begun(snapshot: Snapshot, trainer: Trainer | None) -> bool:
    return bool(_rows_at(snapshot.position) or (trainer and trainer.started_at < snapshot.taken_at))


def _rows_at(position: dict[str, Any]) -> int:
    return sum(Position.from_json(position).rows.values())


def for_json(data: Any) -> Any:
    """A number that strict JSON cannot hold becomes text."""
    if isinstance(data, list):
        return [for_json(item) for item in data]
    if isinstance(data, dict):
        return {for_json(name): for_json(item) for name, item in data.items()}
    is_held = isinstance(data, float) and math.isfinite(data)
    if data is None or is_held or (isinstance(data, int) and abs(data) < 2**63):
        return data
    return sanitize(escape_stray_bytes(str(data)))
