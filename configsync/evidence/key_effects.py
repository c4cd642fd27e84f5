"""Gather the facts of each key that a rule names, the trainer reported, or a change touched."""

from dataclasses import dataclass, replace
from datetime import timedelta

from configsync.comparison.rules import Rules
from configsync.comparison.sides import same
from configsync.evidence import judging, printed
from configsync.evidence.findings import Case
from configsync.evidence.judging import Trial, Turn
from configsync.evidence.models import Report, Start
from configsync.evidence.printed import Match
from configsync.evidence.reading import DEADLINE_ROWS, RowReader
from configsync.evidence.results import Effect, Standing, Verdict
from configsync.evidence.versions import Versions
from configsync.evidence.weighing import Facts, Word, weigh
from configsync.models import Snapshot
from runs.series.rows import Position

# After an edit by hand, the trainer may report the reload before Tailboard has read the file twice.
_REPORT_LEAD = timedelta(seconds=60)


@dataclass(frozen=True, slots=True)
class Inquiry:
    rules: Rules
    versions: Versions
    reader: RowReader
    cases: list[Case]
    reports: dict[str, Report]
    start: Start | None
    previous: dict[str, Effect]
    trainer_reports: bool

    def effects(self) -> dict[str, Effect]:
        named = {key for case in self.cases for key in case.finding.keys}
        keys = ((named | self.reports.keys()) & self.versions.keys) | self.versions.changes.keys()
        return {key: weigh(self._facts(key)) for key in sorted(keys)}

    def _facts(self, key: str) -> Facts:
        setting, change = self.versions.setting(key), self.versions.changes.get(key)
        change_id = change.pk if change else 0
        previous = self.previous.get(key)
        if previous and (previous.change_id != change_id or not change):
            previous = None
        facts = Facts(key, setting.shown if setting else "absent", change_id, previous=previous)
        facts = replace(facts, word=self._word(key, change))
        cases = [case for case in self.cases if key in case.finding.keys and case.samples]
        if change is None:
            return replace(facts, trials=[self._standing_trial(case, key) for case in cases])

        label = self.rules.reload_of(key)
        restart = self.start if self.start and self.start.at > change.taken_at else None
        position = Position.from_json(change.position)
        if restart and label != "hot":
            position = Position.from_json(restart.position)
        return replace(
            facts,
            trials=[self._trial(case, facts, change, position) for case in cases],
            started_with=self._started_with(key) if label == "restart" else None,
            restarted=restart is not None,
            deadline_passed=self.reader.deadline_passed(position),
            report_expected=self.trainer_reports and label == "hot" and restart is None,
        )

    def _standing_trial(self, case: Case, key: str) -> Trial:
        """Of a key that never changed, rows can prove nothing but that it is not in effect."""
        if case.finding.verdict == Verdict.HOLDS:
            # The latest rows may have begun to fail.
            expression, config = case.check.expression, self.versions.config
            fitting = [sample for sample in case.samples if sample.fits(expression, config)]
            return Trial(Standing.CONSISTENT, sample=fitting[-1])
        # Where another key of the rule changed, that one is the suspect.
        suspect = self.versions.changes.keys().isdisjoint(case.finding.keys)
        if case.finding.verdict == Verdict.FAILS and suspect:
            return Trial(Standing.CONTRADICTED, sample=case.samples[-1])
        return Trial(Standing.UNKNOWN)

    def _trial(self, case: Case, facts: Facts, change: Snapshot, position: Position) -> Trial:
        expression, config = case.check.expression, self.versions.config
        name = expression.config_keys[case.finding.keys.index(facts.key)]
        turn = Turn(position, self.versions.turn(change).before)
        proven = facts.previous is not None and facts.previous.state == Standing.CONFIRMED
        before = [] if proven else self.reader.just_before(expression, position, case.check.rows)
        trial = judging.try_change(
            case.check, name, config, turn, latest=case.samples, just_before=judging.finite(before)
        )
        if trial.standing is Standing.CONTRADICTED and self._another_is_to_blame(case, name):
            return Trial(Standing.UNKNOWN)
        return trial

    def _another_is_to_blame(self, case: Case, name: str) -> bool:
        """Whether the rows fit once another changed key, and not this one, is put back."""
        expression = case.check.expression
        explaining = set()
        for written, key in zip(expression.config_keys, case.finding.keys, strict=True):
            if change := self.versions.changes.get(key):
                before = self.versions.turn(change).before
                undone = judging.with_value(self.versions.config, written, before)
                if case.samples[-1].fits(expression, undone):
                    explaining.add(written)
        return bool(explaining) and name not in explaining

    def _started_with(self, key: str) -> str | None:
        then = self.versions.setting_at_start(key, self.start.at if self.start else None)
        if same(then, self.versions.setting(key)):
            return None
        return then.shown if then else "absent"

    def _word(self, key: str, change: Snapshot | None) -> Word | None:
        report, setting = self.reports.get(key), self.versions.setting(key)
        if report is None or setting is None:
            return None
        # A trainer that started later has read the file again.
        if self.start and report.at and self.start.at > report.at:
            return None
        match = Match.SAME if report.value is None else printed.match(report.value, setting.value)
        rows_since = self.reader.rows_since(Position.from_json(report.position))
        current = change is None or self._answers(report, change, match)
        if report.value is None and not current:
            return None
        return Word(
            value=report.value,
            match=match,
            step=report.step,
            acknowledged=report.acknowledged,
            pending=report.pending,
            current=current,
            settled=report.at is None or rows_since >= DEADLINE_ROWS,
        )

    def _answers(self, report: Report, change: Snapshot, match: Match) -> bool:
        """Whether the report can be the trainer's answer to that change."""
        if report.at is None:
            return False
        if report.pending or (match is Match.SAME and report.value is not None):
            return report.at >= (change.earliest_at or change.taken_at) - _REPORT_LEAD
        reported, changed = Position.from_json(report.position), Position.from_json(change.position)
        in_order = self.reader.rows_since(reported) <= self.reader.rows_since(changed)
        return in_order and report.at >= change.taken_at
