"""From which row on a change of the config is in effect. Gates and trials count from there."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from configsync import run_rules
from configsync.comparison.rules import Rules
from configsync.evidence import processes
from configsync.evidence.inputs import ConfigHistory, RowReader
from configsync.evidence.models import Review
from configsync.evidence.results import Effect, EvidenceStatus
from configsync.models import Snapshot, Watch
from runs.series.before_after import position_at
from runs.series.rows import Position

_NOT_IN_USE = (EvidenceStatus.AWAITING_RESTART, EvidenceStatus.CONTRADICTED)
_WAITING = "Waiting for the trainer's output to show that it uses the new value of `{}`."


@dataclass(frozen=True, slots=True)
class Start:
    # None while the change is not in effect.
    position: Position | None
    # Why it is not.
    note: str = ""
    is_proven: bool = False
    # The evidence says that the trainer still uses an old value, rather than nothing.
    is_unused: bool = False


class RunFacts:
    """What is known of a run at one moment. The caller holds the lock on its watch."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.run = watch, watch.run

    @cached_property
    def rules(self) -> Rules:
        return run_rules.rules_for(self.watch)

    @cached_property
    def versions(self) -> ConfigHistory:
        return ConfigHistory(self.run, self.rules)

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.run)

    @cached_property
    def _review(self) -> Review:
        return Review.objects.filter(run=self.run).first() or Review()

    def changes_of(self, keys: Iterable[str]) -> dict[str, Snapshot]:
        """The last change of each of these keys that has ever changed."""
        names = map(self.rules.current_name, keys)
        return {key: self.versions.changes[key] for key in names if key in self.versions.changes}

    def start_of(self, keys: Iterable[str], *, with_restart: bool = False) -> Start:
        """Where the last changes of all these keys are in effect.

        `with_restart` says that they were pushed together with a restart. The old trainer's last
        rows then count only if the evidence shows that it took the changes up.
        """
        changes = self.changes_of(keys).items()
        starts = [self._start(key, change, with_restart) for key, change in changes]
        if waiting := [start for start in starts if start.position is None]:
            return max(waiting, key=lambda start: start.is_unused)
        position = latest(start.position for start in starts)
        return Start(position, is_proven=bool(starts) and all(each.is_proven for each in starts))

    def _start(self, key: str, change: Snapshot, with_restart: bool) -> Start:
        effect, position = self._review.effects.get(key), Position.from_json(change.position)
        if effect is None or effect.change_id != change.pk:
            return Start(None, _WAITING.format(key))
        if effect.state in _NOT_IN_USE or effect.overdue:
            return Start(None, effect.sentence, is_unused=True)
        restart = processes.latest_start(self.run)
        if restart and restart.at > change.taken_at:
            if with_restart or self.rules.reload_of(key) != "hot":
                position = latest([position, Position.from_json(restart.position)])
        elif with_restart and effect.state != EvidenceStatus.CONFIRMED:
            return Start(None, "Waiting for the trainer's restart.", is_unused=True)
        if effect.state == EvidenceStatus.CONFIRMED:
            return Start(latest([position, self._confirmed_from(effect)]), is_proven=True)
        # Rows with NaN show nothing of the config, and a trial must not wait through them.
        if not effect.decided and self._can_be_proven(key) and not self._has_diverged(position):
            return Start(None, _WAITING.format(key))
        return Start(position)

    def _confirmed_from(self, effect: Effect) -> Position | None:
        if effect.step is None:
            return None
        # A report comes after the row of its step, and a confirming row is itself on the new value.
        step = effect.step if effect.reported else math.nextafter(effect.step, -math.inf)
        return position_at(self.run, step)

    def _can_be_proven(self, key: str) -> bool:
        # Any output may yet report the reload, even if it has reported none so far.
        is_named = any(key in finding.keys for finding in self._review.findings)
        return is_named or bool(self.run.output_path)

    def _has_diverged(self, since: Position) -> bool:
        newest = self.reader.any_latest[-1:] if self.reader.rows_since(since) > 0 else []
        return any(not math.isfinite(value) for row in newest for value in row.values.values())


def latest(positions: Iterable[Position | None]) -> Position:
    """The first position that is before none of these."""
    rows: dict[int, int] = {}
    for position in filter(None, positions):
        rows |= {log: max(at, rows.get(log, 0)) for log, at in position.rows.items()}
    return Position(rows)
