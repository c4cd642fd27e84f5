"""What a review reads: the history of a run's config, and the latest rows of its logs.

The config files count as one set of keys. They come from snapshots, so that a value is never seen
without the change that brought it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from configsync.comparison.rules import Rules
from configsync.comparison.sides import Setting, Side
from configsync.evidence.checks import (
    Config,
    ConfigChange,
    Sample,
    is_after,
    past_grace,
    samples_of,
)
from configsync.models import Condition, ConfigFile, SideName, Snapshot
from configsync.snapshots.load import of_snapshot
from runs.expressions import Expression, ExpressionError, NotEnoughRows
from runs.logs.detect import TEXT
from runs.models import Run
from runs.series import catalog, rows
from runs.series.rows import Position, Row
from runs.text import nearest
from runs.trainers.models import Trainer

_RECENT_SNAPSHOTS = 200
# Enough where only the present values count, which may lie behind a few broken saves.
NEWEST_SNAPSHOTS = 20
_RECENT_CHANGES = 4

# Where no rule sets a number, evidence of a change must appear within this many rows.
DEADLINE_ROWS = 3
# This many rows are read beyond those that a rule needs, to see where a change or a streak began.
SPARE_ROWS = 24
# Enough to find a metric that is logged far less often than its neighbours.
_SPARSE_ROWS = 2000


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


class ConfigHistory:
    def __init__(self, run: Run, rules: Rules, snapshots: int = _RECENT_SNAPSHOTS) -> None:
        """`snapshots` is how many of each side are read, starting with the newest."""
        self._rules = rules
        self._sides: dict[int, Side | None] = {}
        # Where two files have a key of one name, the file that changed last counts.
        files = [_load(config, snapshots) for config in run.configs.only("path", "run_id")]
        self._files = sorted(files, key=lambda file: file.read[0].pk if file.read else 0)
        self.has_live = any(file.has_live for file in files)
        self.live_is_broken = any(file.live_is_broken for file in files)
        self.newest_id = max((file.read[0].pk for file in files if file.read), default=0)
        # The newest values of each file that the trainer reads.
        self.sides = self._newest(file.read for file in self._files)
        valid = (snapshot for file in files for snapshot in (*file.repo, *file.live))
        self.last_snapshot_id = max((snapshot.pk for snapshot in valid), default=0)
        self.has_repo = any(file.repo for file in files)
        self._repo = self._newest(file.repo or file.live for file in self._files)

    @cached_property
    def config(self) -> Config:
        """What the trainer should be using, for expressions."""
        return _for_expressions(self.sides)

    @cached_property
    def repo_config(self) -> Config:
        return _for_expressions(self._repo)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(key for side in self.sides for key in side.settings)

    @cached_property
    def secret_keys(self) -> frozenset[str]:
        return frozenset(key for side in (*self.sides, *self._repo) for key in side.secret_keys)

    def setting(self, key: str) -> Setting | None:
        return _setting(self.sides, key)

    def repo_setting(self, key: str) -> Setting | None:
        return _setting(self._repo, key)

    @cached_property
    def changes(self) -> dict[str, Snapshot]:
        """For each key that has changed, the snapshot that last changed it."""
        snapshots = sorted(self._changing(), key=lambda snapshot: snapshot.pk)
        return {key: snapshot for snapshot in snapshots for key in snapshot.changed_keys}

    def describe_change(self, change: Snapshot) -> ConfigChange:
        earlier = ([each for each in file.read if each.pk < change.pk] for file in self._files)
        return ConfigChange(
            Position.from_json(change.position), _for_expressions(self._newest(earlier))
        )

    def recent_changes(
        self, keys: Iterable[str], count: int = _RECENT_CHANGES
    ) -> list[ConfigChange]:
        names = {self._rules.current_name(key) for key in keys}
        changes = [each for each in self._changing() if not names.isdisjoint(each.changed_keys)]
        changes.sort(key=lambda snapshot: snapshot.pk)
        return [self.describe_change(change) for change in changes[-count:]]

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


class RowReader:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.position = rows.position(run)

    def rows_since(self, earlier: Position) -> int:
        return sum(self.position.rows.values()) - sum(earlier.rows.values())

    def latest(self, expression: Expression, count: int) -> list[Sample]:
        names = list(expression.metrics)
        wanted = (count + expression.window_rows) * len(names)
        found = rows.latest_rows(self._run, names=names, count=wanted)
        samples = samples_of(found, expression)
        if len(found) == wanted and len(samples) < count:
            found = rows.latest_rows(self._run, names=names, count=wanted + _SPARSE_ROWS)
            samples = samples_of(found, expression)
        return samples[-count:]

    def just_before(self, expression: Expression, position: Position, count: int) -> list[Sample]:
        near = count + SPARE_ROWS + expression.window_rows
        for reach in (near, near + _SPARSE_ROWS):
            samples = samples_of(self._before(position, expression.metrics, reach), expression)
            if len(samples) >= count or reach >= max(position.rows.values(), default=0):
                break
        return samples

    def latest_of_each(self, names: Sequence[str], count: int) -> dict[str, list[Row]]:
        """Each metric's last rows. Only a metric that most rows lack costs a read of its own."""
        shared = rows.latest_rows(self._run, names=names, count=count) if names else []
        found = {name: [row for row in shared if name in row.values] for name in names}
        for name in names if len(shared) == count else ():
            if len(found[name]) < count:
                found[name] = rows.latest_rows(self._run, names=[name], count=count)
        return found

    def around(self, position: Position, name: str, count: int) -> tuple[list[Row], list[Row]]:
        """A metric's last rows before a position, and its first rows after it."""
        before = self._before(position, [name], count)
        if len(before) < SPARE_ROWS:
            before = self._before(position, [name], count + _SPARSE_ROWS)
        return before[-count:], rows.rows_after(self._run, position, names=[name], limit=count)

    def _before(self, position: Position, names: Sequence[str], reach: int) -> list[Row]:
        start = Position({log: max(0, at - reach) for log, at in position.rows.items()}, None)
        limit = reach * max(len(position.rows), 1)
        found = rows.rows_after(self._run, start, names=list(names), limit=limit)
        return [row for row in found if not is_after(row, position)]

    def deadline_passed(self, position: Position) -> bool:
        """Whether a change at `position` is past its grace period, and enough rows followed."""
        if self.rows_since(position) < DEADLINE_ROWS:
            return False
        return sum(past_grace(self.any_latest, position)) >= DEADLINE_ROWS

    def problem(self, expression: Expression, samples: Sequence[Sample], config: Config) -> str:
        """Why an expression has no answer for the latest row, if it has none."""
        if not samples:
            return self._why_no_samples(expression)
        try:
            samples[-1].evaluate(expression, config)
        except NotEnoughRows:
            return f"The rule needs {expression.window_rows} rows, and the log has fewer so far."
        except ExpressionError as error:
            return str(error)
        return ""

    @cached_property
    def any_latest(self) -> list[Row]:
        return rows.latest_rows(self._run, count=SPARE_ROWS)

    @cached_property
    def metric_names(self) -> list[str]:
        return catalog.names(self._run)

    @cached_property
    def has_text_log(self) -> bool:
        return self._run.logs.filter(format=TEXT).exists()

    def _why_no_samples(self, expression: Expression) -> str:
        for name in expression.metrics:
            if name not in self.metric_names:
                near = nearest(name, self.metric_names)
                hint = f"; the nearest is `{near}`" if near else " so far"
                return f"The log has no metric `{name}`{hint}."
        return "In the latest rows, the rule's metrics are absent, NaN, ∞ or -∞."


def _load(config: ConfigFile, count: int) -> _File:
    recent = config.snapshots.defer("sealed").order_by("-id")
    repo = list(recent.filter(side=SideName.REPO)[:count])
    live = list(recent.filter(side=SideName.LIVE)[:count]) if config.path else []
    return _File(
        repo=[snapshot for snapshot in repo if snapshot.condition == Condition.VALID],
        live=[snapshot for snapshot in live if snapshot.condition == Condition.VALID],
        has_live=bool(config.path),
        live_is_broken=bool(config.path) and (not live or live[0].condition != Condition.VALID),
    )


def _for_expressions(files: list[Side]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for side in files:
        values |= side.for_expressions()
    return values


def _setting(files: list[Side], key: str) -> Setting | None:
    return next((found for side in reversed(files) if (found := side.get(key)) is not None), None)


def started_after(trainer: Trainer | None, change: Snapshot | None) -> Trainer | None:
    """The trainer, if it was seen to start after the change."""
    is_later = trainer and change and trainer.seen_at and trainer.started_at > change.taken_at
    return trainer if is_later else None
