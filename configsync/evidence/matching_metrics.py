"""Makes evidence, with no rule, of the metrics that are named like config keys."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from configsync.comparison.key_names import KeyNames
from configsync.evidence import checks, logged_values, wording
from configsync.evidence.checks import ChangeTest, Sample
from configsync.evidence.inputs import SPARE_ROWS, ConfigHistory, RowReader, started_after
from configsync.evidence.logged_values import FAILING_ROWS, AroundChange, Outcome, Precision
from configsync.evidence.models import Start
from configsync.evidence.results import FITTING, Effect, EvidenceStatus, Finding, Verdict
from configsync.evidence.wording import Observation
from configsync.models import Snapshot
from runs.logs.keys import KEY_NAMES
from runs.series.rows import Position, Row
from runs.trainers.models import Trainer

# Enough to hold a jump that a fast trainer makes a few polls away from the change.
_ROWS_AROUND_CHANGE = 300
# How far from a change, as Tailboard dated it, the trainer's reaction may be read.
_LEAD, _LAG = timedelta(seconds=5), timedelta(seconds=10)
# We assume that nobody logs a setting with a fixed number of decimals below this.
_LEAST_DECIMALS, _MOST_DECIMALS = 4, 10


@dataclass(frozen=True, slots=True)
class MatchedMetric:
    test: ChangeTest
    # None unless the metric has followed the key.
    finding: Finding | None = None
    # Further rows may still decide a change of the key.
    is_open: bool = False


@dataclass(frozen=True)
class MetricMatcher:
    versions: ConfigHistory
    reader: RowReader
    start: Start | None
    previous_findings: Sequence[Finding]
    previous_effects: Mapping[str, Effect]
    trainer: Trainer | None

    def match(self, skipped_keys: Collection[str]) -> dict[str, MatchedMetric]:
        """By key. Of several metrics for one key, the one that shows the most counts."""
        versions = self.versions
        # A commit alone does not ask the trainer to change.
        if not versions.has_live:
            return {}
        # `optimizer.lr: ${model.lr}` only passes on another key's value.
        own_keys = (
            key for key in versions.keys if not str(versions.config.get(key)).startswith("${")
        )
        names, pairs = KeyNames(own_keys), {}
        for metric in self.reader.metric_names:
            # A counter such as `epoch` rests on the key's value only in passing.
            is_counter = metric.rpartition("/")[2].lower() in KEY_NAMES
            key = None if is_counter else names.likely_key_for(metric)
            if key and key not in skipped_keys and _number(versions.config.get(key)) is not None:
                pairs[metric] = key
        found = defaultdict(list)
        latest = self.reader.latest_of_each(list(pairs), SPARE_ROWS)
        for metric, key in pairs.items():
            found[key].append(self._match(metric, key, _finite(latest[metric], metric)))
        return {key: min(each, key=_rank) for key, each in found.items()}

    def _match(self, metric: str, key: str, latest: list[Row]) -> MatchedMetric:
        change, previous = self.versions.changes.get(key), self.previous_effects.get(key)
        # A confirmation is kept, so the rows around the change need not be read again.
        is_proven = (
            previous and previous.state == EvidenceStatus.CONFIRMED and not previous.reported
        )
        if change and not (is_proven and previous and previous.change_id == change.pk):
            matched = self._match_change(metric, key, change)
            if not self._confirms_earlier_trainer(matched.test, change):
                return matched
        values = _values(latest, metric)
        precision = Precision.of(values, self._least_decimals)
        outcome = logged_values.judge_unchanged(values, self.versions.config[key], precision)
        if outcome.steady is None:
            return MatchedMetric(ChangeTest(EvidenceStatus.UNKNOWN))
        test = ChangeTest(outcome.status, sample=_sample(latest[-1], metric))
        return MatchedMetric(test, self._finding(metric, key, latest[-1], outcome, precision))

    def _confirms_earlier_trainer(self, test: ChangeTest, change: Snapshot) -> bool:
        trainer = started_after(self.trainer, change)
        if not (trainer and test.sample and test.status is EvidenceStatus.CONFIRMED):
            return False
        # A trainer has often logged some rows by the time that it is found.
        if arrived_at := test.sample.row.arrived_at:
            return arrived_at < trainer.started_at
        return not checks.is_after(test.sample.row, Position.from_json(trainer.position))

    def _match_change(self, metric: str, key: str, change: Snapshot) -> MatchedMetric:
        position, count = Position.from_json(change.position), _ROWS_AROUND_CHANGE
        before, after = (
            _finite(rows, metric) for rows in self.reader.around(position, metric, count)
        )
        newest = _finite(self.reader.latest_of_each([metric], count)[metric], metric)
        latest = [row for row in newest if checks.is_after(row, position)]
        # Rows from before a restart say nothing of the trainer that runs now.
        restart = self.start if self.start and self.start.at > change.taken_at else None
        since = Position.from_json(restart.position) if restart else position
        settled = sum(checks.past_grace(newest, since))
        name = _name(metric, key)
        previous = next((each for each in self.previous_findings if each.name == name), None)
        around = AroundChange(
            old=_number(self.versions.describe_change(change).before.get(key)),
            new=self.versions.config[key],
            before=_values(before, metric),
            after=_values(after, metric),
            near=_near(change, before, after),
            latest=_values(latest, metric),
            settled=settled,
            kept=previous.steady if previous else None,
        )
        rows = [*before, *after, *latest]
        precision = Precision.of(_values(rows, metric), self._least_decimals)
        outcome = logged_values.judge_change(around, precision)
        if not rows:
            return MatchedMetric(ChangeTest(EvidenceStatus.UNKNOWN), is_open=True)
        is_awaited = outcome.status is EvidenceStatus.UNKNOWN and outcome.steady is not None
        is_awaited = is_awaited and settled < FAILING_ROWS
        row = rows[-1 if outcome.jump is None else outcome.jump]
        test = ChangeTest(outcome.status, not is_awaited, _sample(row, metric))
        if outcome.jump is not None and precision.shows(rows[-1].values[metric], around.new):
            outcome = Outcome(outcome.status, rows[-1].values[metric])
        elif is_awaited and previous and previous.verdict == Verdict.FAILS:
            # An open incident stays until the new rows decide.
            outcome = Outcome(EvidenceStatus.CONTRADICTED, outcome.steady)
        fails = outcome.status is EvidenceStatus.CONTRADICTED
        is_open = fails or (outcome.jump is None and len(after) < count)
        if outcome.steady is None:
            return MatchedMetric(test, is_open=is_open)
        step = after[0].step if fails and after else None
        finding = self._finding(metric, key, rows[-1], outcome, precision, step)
        return MatchedMetric(test, finding, is_open)

    def _finding(
        self,
        metric: str,
        key: str,
        latest: Row,
        outcome: Outcome,
        precision: Precision,
        failing_since: float | None = None,
    ) -> Finding:
        versions, logged = self.versions, latest.values[metric]
        live = Verdict.HOLDS if outcome.status in FITTING else Verdict.UNKNOWN
        if outcome.status is EvidenceStatus.CONTRADICTED:
            live = Verdict.FAILS
        wanted = _number(versions.repo_config.get(key)) if versions.has_repo else None
        if wanted is None:
            repo = Verdict.UNKNOWN
        elif wanted == versions.config[key]:
            repo = live
        else:
            repo = Verdict.HOLDS if precision.allows(logged, wanted) else Verdict.FAILS
        sides = [("the host's", versions.setting(key), live)]
        if wanted is not None:
            sides.insert(0, ("the repo's", versions.repo_setting(key), repo))
        seen = [Observation(side, {key: s.shown}, fit, False) for side, s, fit in sides if s]
        live = Verdict.UNKNOWN if versions.live_is_broken else live
        return Finding(
            name=_name(metric, key),
            expect=f"metric[{_quoted(metric)}] == config[{_quoted(key)}]",
            metrics=[metric],
            keys=[key],
            repo=repo,
            live=live,
            verdict=live,
            sentence=wording.finding({metric: logged}, seen, FAILING_ROWS),
            step=latest.step,
            failing_since=failing_since,
            snapshot_id=versions.last_snapshot_id,
            steady=outcome.steady,
        )

    @cached_property
    def _least_decimals(self) -> int | None:
        """Text is often printed with fixed decimals. Elsewhere, other metrics show if it was."""
        if self.reader.has_text_log:
            return _LEAST_DECIMALS
        columns = defaultdict(list)
        for row in self.reader.any_latest:
            for name, value in row.values.items():
                if math.isfinite(value):
                    columns[name].append(value)
        varying = (values for values in columns.values() if len(set(values)) > 2)
        counts = (max(map(logged_values.decimals_of, values)) for values in varying)
        return min((n for n in counts if _LEAST_DECIMALS <= n <= _MOST_DECIMALS), default=None)


def _name(metric: str, key: str) -> str:
    return f"the logged {metric} should equal the config's {key}"


def _near(change: Snapshot, before: Sequence[Row], after: Sequence[Row]) -> range:
    earliest = Position.from_json(change.earliest_position or change.position)
    first, last = change.taken_at - _LEAD, change.taken_at + _LAG
    early = sum(
        checks.is_after(row, earliest) or (row.arrived_at is not None and row.arrived_at >= first)
        for row in before
    )
    prompt = sum(row.arrived_at is not None and row.arrived_at <= last for row in after)
    return range(len(before) - early, len(before) + min(max(prompt, SPARE_ROWS), len(after)))


def _rank(matched: MatchedMetric) -> tuple[int, bool]:
    order = [EvidenceStatus.CONFIRMED, EvidenceStatus.CONSISTENT, EvidenceStatus.CONTRADICTED]
    return [*order, EvidenceStatus.UNKNOWN].index(matched.test.status), matched.finding is None


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e300 else None


def _finite(rows: Sequence[Row], metric: str) -> list[Row]:
    return [row for row in rows if math.isfinite(row.values[metric])]


def _values(rows: Sequence[Row], metric: str) -> list[float]:
    return [row.values[metric] for row in rows]


def _sample(row: Row, metric: str) -> Sample:
    return Sample(row, {metric: row.values[metric]}, {})


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
