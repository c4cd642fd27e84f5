"""A run's config files as one set of keys, now and before each recent change.

All of it comes from snapshots, so a value is never seen without the change that brought it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from configsync.comparison.rules import Rules
from configsync.comparison.sides import Setting, Side
from configsync.drift.readings import of_snapshot
from configsync.evidence.judging import Config, Turn
from configsync.models import Condition, ConfigFile, Place, Snapshot
from runs.models import Run
from runs.series.rows import Position

_RECENT_SNAPSHOTS = 200
_RECENT_TURNS = 4


@dataclass(frozen=True, slots=True)
class _File:
    # Newest first, and valid ones only.
    repo: list[Snapshot]
    live: list[Snapshot]
    has_live: bool
    live_is_broken: bool

    @property
    def read(self) -> list[Snapshot]:
        """The side that the trainer reads."""
        return self.live if self.has_live else self.repo


class Versions:
    def __init__(self, run: Run, rules: Rules) -> None:
        self._rules = rules
        self._sides: dict[int, Side | None] = {}
        # Where two files have a key of one name, the file that changed last counts.
        files = [_load(config) for config in run.configs.only("path", "run_id")]
        self._files = sorted(files, key=lambda file: file.read[0].pk if file.read else 0)
        self.has_live = any(file.has_live for file in files)
        self.live_is_broken = any(file.live_is_broken for file in files)
        self.newest_id = max((file.read[0].pk for file in files if file.read), default=0)
        self._read = self._newest(file.read for file in self._files)
        self.has_repo = any(file.repo for file in files)
        self._repo = self._newest(file.repo or file.live for file in self._files)

    @cached_property
    def config(self) -> Config:
        """What the trainer should be using, for expressions."""
        return _for_expressions(self._read)

    @cached_property
    def repo_config(self) -> Config:
        return _for_expressions(self._repo)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(key for side in self._read for key in side.settings)

    @cached_property
    def secret_keys(self) -> frozenset[str]:
        return frozenset(key for side in (*self._read, *self._repo) for key in side.secret_keys)

    def setting(self, key: str) -> Setting | None:
        return _setting(self._read, key)

    def repo_setting(self, key: str) -> Setting | None:
        return _setting(self._repo, key)

    @cached_property
    def changes(self) -> dict[str, Snapshot]:
        """For each key that has changed, the snapshot that last changed it."""
        snapshots = sorted(self._changing(), key=lambda snapshot: snapshot.pk)
        return {key: snapshot for snapshot in snapshots for key in snapshot.changed_keys}

    def turn(self, change: Snapshot) -> Turn:
        earlier = ([each for each in file.read if each.pk < change.pk] for file in self._files)
        return Turn(Position.from_json(change.position), _for_expressions(self._newest(earlier)))

    def recent_turns(self, keys: Iterable[str]) -> list[Turn]:
        names = {self._rules.current_name(key) for key in keys}
        changes = [each for each in self._changing() if not names.isdisjoint(each.changed_keys)]
        changes.sort(key=lambda snapshot: snapshot.pk)
        return [self.turn(change) for change in changes[-_RECENT_TURNS:]]

    def setting_at_start(self, key: str, started_at: datetime | None) -> Setting | None:
        """What a trainer read at its start. With no start known, it began before its first row."""

        def was_there(snapshot: Snapshot) -> bool:
            if started_at:
                return snapshot.taken_at <= started_at
            return not any(Position.from_json(snapshot.position).rows.values())

        then = (list(filter(was_there, file.read)) or file.read[-1:] for file in self._files)
        return _setting(self._newest(then), key)

    def _changing(self) -> list[Snapshot]:
        return [snapshot for file in self._files for snapshot in file.read[:-1]]

    def _newest(self, histories: Iterable[list[Snapshot]]) -> list[Side]:
        newest = [history[0] for history in histories if history]
        for snapshot in newest:
            if snapshot.pk not in self._sides:
                self._sides[snapshot.pk] = of_snapshot(snapshot, self._rules)
        return [side for snapshot in newest if (side := self._sides[snapshot.pk]) is not None]


def _load(config: ConfigFile) -> _File:
    recent = config.snapshots.defer("sealed").order_by("-id")
    repo = list(recent.filter(side=Place.REPO)[:_RECENT_SNAPSHOTS])
    live = list(recent.filter(side=Place.LIVE)[:_RECENT_SNAPSHOTS]) if config.path else []
    return _File(
        repo=[snapshot for snapshot in repo if snapshot.condition == Condition.VALID],
        live=[snapshot for snapshot in live if snapshot.condition == Condition.VALID],
        has_live=bool(config.path),
        live_is_broken=bool(config.path) and (not live or live[0].condition != Condition.VALID),
    )


def _for_expressions(files: list[Side]) -> dict[str, Any]:
    return {key: value for side in files for key, value in side.for_expressions().items()}


def _setting(files: list[Side], key: str) -> Setting | None:
    return next((found for side in reversed(files) if (found := side.get(key)) is not None), None)
