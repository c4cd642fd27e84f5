"""Decides which value the trainer uses for each key, from metrics, reports, flags and starts."""

from dataclasses import dataclass, field, replace
from datetime import timedelta

from configsync.comparison.launch_flags import LaunchFlag
from configsync.comparison.rules import Rules
from configsync.comparison.sides import same
from configsync.evidence import checks, reload_lines
from configsync.evidence.checks import ChangeTest, ConfigChange
from configsync.evidence.findings import EvaluatedRule
from configsync.evidence.inputs import DEADLINE_ROWS, ConfigHistory, RowReader, started_after
from configsync.evidence.models import Report, Start
from configsync.evidence.reload_lines import Match
from configsync.evidence.results import FITTING, Effect, EvidenceStatus, Verdict
from configsync.evidence.wording import at_step, observed
from configsync.models import Snapshot
from runs.series.rows import Position
from runs.text import figure
from runs.trainers.models import Trainer

# After an edit by hand, the trainer may report the reload before Tailboard has read the file twice.
_REPORT_LEAD = timedelta(seconds=60)
# An edit just before a launch may be read just after it.
_EDIT_LAG = timedelta(seconds=3)


@dataclass(frozen=True, slots=True)
class TrainerReport:
    """The trainer's latest report of the key."""

    # As printed, or None where it must not or cannot be shown.
    value: str | None
    match: Match
    step: float | None
    acknowledged: bool
    pending: bool
    # It is no older than the key's last change.
    current: bool
    # Rows have come since, so it cannot be about an edit that Tailboard has yet to read.
    followed_by_rows: bool


@dataclass(frozen=True, slots=True)
class FlagFacts:
    """The launch flag that sets the key."""

    # The flag with its value, and its value alone. Both are masked if secret.
    typed: str
    shown: str
    agrees: bool
    # The key changed after the trainer started.
    changed_since: bool
    trainer_is_running: bool


@dataclass(frozen=True, slots=True)
class KeyFacts:
    key: str
    # The value in the config, masked if secret.
    shown: str
    change_id: int = 0
    tests: list[ChangeTest] = field(default_factory=list)
    report: TrainerReport | None = None
    # For a restart-only key that has changed since the trainer started: the value that it read.
    started_with: str | None = None
    restarted: bool = False
    deadline_passed: bool = True
    report_expected: bool = False
    # The last review's conclusion, if it was about the same change.
    previous: Effect | None = None
    flag: FlagFacts | None = None
    # A metric that is named like the key, and was logged around the change.
    metric: str = ""
    # The trainer was given another config file, or logs the key and has not logged this value.
    restart_is_in_doubt: bool = False

    @property
    def was_proven(self) -> bool:
        return self.previous is not None and self.previous.proven


@dataclass(frozen=True, slots=True)
class KeyStatusBuilder:
    rules: Rules
    versions: ConfigHistory
    reader: RowReader
    evaluated: list[EvaluatedRule]
    reports: dict[str, Report]
    start: Start | None
    previous: dict[str, Effect]
    trainer_reports: bool
    # By key, what a metric that is named like it shows.
    matched: dict[str, ChangeTest]
    trainer: Trainer | None
    flags: dict[str, LaunchFlag]

    def effects(self) -> dict[str, Effect]:
        named = {key for rule in self.evaluated for key in rule.finding.keys}
        named |= {key for key, test in self.matched.items() if test.status in FITTING}
        named |= self.flags.keys()
        keys = ((named | self.reports.keys()) & self.versions.keys) | self.versions.changes.keys()
        return {key: self._effect(key) for key in sorted(keys)}

    def _effect(self, key: str) -> Effect:
        facts, trainer, before = self._facts(key), self.trainer, self.previous.get(key)
        effect, change = decide_status(facts), self.versions.changes.get(key)
        ran_through = (
            trainer and change and trainer.started_at < (change.earliest_at or change.taken_at)
        ) and not (facts.restarted or (trainer and trainer.ended_at))
        applied = bool(ran_through) and effect.state == EvidenceStatus.CONFIRMED
        return replace(
            effect,
            may_be_unread=bool(ran_through) and effect.state == EvidenceStatus.UNKNOWN,
            trainer_id=trainer.pk if trainer else 0,
            applied_while_running=applied or bool(before and before.applied_while_running),
        )

    def _facts(self, key: str) -> KeyFacts:
        setting, change = self.versions.setting(key), self.versions.changes.get(key)
        change_id = change.pk if change else 0
        previous = self.previous.get(key)
        if previous and (previous.change_id != change_id or not change):
            previous = None
        # What one trainer was shown to use says nothing of the next.
        later = started_after(self.trainer, change)
        if previous and later and previous.trainer_id != later.pk:
            previous = replace(previous, state=EvidenceStatus.UNKNOWN)
        facts = KeyFacts(key, setting.shown if setting else "absent", change_id, previous=previous)
        facts = replace(facts, report=self._report(key, change), flag=self._flag(key, change))
        tests = [self.matched[key]] if key in self.matched else []
        if tests and tests[0].sample and not later:
            facts = replace(facts, metric=next(iter(tests[0].sample.metric)))
        evaluated = [rule for rule in self.evaluated if key in rule.finding.keys and rule.samples]
        if change is None:
            tests += [self._test_unchanged(rule) for rule in evaluated]
            return replace(facts, tests=tests)

        label = self.rules.reload_of(key)
        restart = self.start if self.start and self.start.at > change.taken_at else None
        position = Position.from_json(change.position)
        if restart and label != "hot":
            position = Position.from_json(restart.position)
        return replace(
            facts,
            tests=tests + [self._test_change(rule, facts, change, position) for rule in evaluated],
            started_with=self._started_with(key) if label == "restart" else None,
            restarted=restart is not None,
            restart_is_in_doubt=bool(later and (later.other_configs or key in self.matched)),
            deadline_passed=self.reader.deadline_passed(position),
            report_expected=self.trainer_reports and label == "hot" and restart is None,
        )

    def _test_unchanged(self, rule: EvaluatedRule) -> ChangeTest:
        """For a key that never changed, rows can rule its value out, but cannot confirm it."""
        if rule.finding.verdict == Verdict.HOLDS:
            # The latest rows may have begun to fail.
            expression, config = rule.check.expression, self.versions.config
            fitting = [sample for sample in rule.samples if sample.fits(expression, config)]
            return ChangeTest(EvidenceStatus.CONSISTENT, sample=fitting[-1])
        # If another key of the rule changed, that key is the likelier cause of a failure.
        none_changed = self.versions.changes.keys().isdisjoint(rule.finding.keys)
        if rule.finding.verdict == Verdict.FAILS and none_changed:
            return ChangeTest(EvidenceStatus.CONTRADICTED, sample=rule.samples[-1])
        return ChangeTest(EvidenceStatus.UNKNOWN)

    def _test_change(
        self, rule: EvaluatedRule, facts: KeyFacts, change: Snapshot, position: Position
    ) -> ChangeTest:
        expression, config = rule.check.expression, self.versions.config
        name = expression.config_keys[rule.finding.keys.index(facts.key)]
        tested = ConfigChange(position, self.versions.describe_change(change).before)
        proven = facts.previous is not None and facts.previous.state == EvidenceStatus.CONFIRMED
        before = [] if proven else self.reader.just_before(expression, position, rule.check.rows)
        test = checks.check_change(
            rule.check, name, config, tested, latest=rule.samples, just_before=checks.finite(before)
        )
        if test.status is EvidenceStatus.CONTRADICTED and self._another_is_to_blame(rule, name):
            return ChangeTest(EvidenceStatus.UNKNOWN)
        return test

    def _another_is_to_blame(self, rule: EvaluatedRule, name: str) -> bool:
        """Whether the rows fit once another changed key, and not this one, is put back."""
        expression = rule.check.expression
        explaining = set()
        for written, key in zip(expression.config_keys, rule.finding.keys, strict=True):
            if change := self.versions.changes.get(key):
                before = self.versions.describe_change(change).before
                undone = checks.with_value(self.versions.config, written, before)
                if rule.samples[-1].fits(expression, undone):
                    explaining.add(written)
        return bool(explaining) and name not in explaining

    def _flag(self, key: str, change: Snapshot | None) -> FlagFacts | None:
        flag, trainer = self.flags.get(key), self.trainer
        if flag is None or trainer is None:
            return None
        # Nothing is known of the flags of the next trainer, which will read that change.
        if change and trainer.ended_at and change.taken_at > trainer.ended_at:
            return None
        changed_at = change and (change.earliest_at or change.taken_at)
        return FlagFacts(
            flag.typed,
            flag.shown,
            agrees=flag.agrees_with(self.versions.setting(key)),
            changed_since=bool(changed_at and changed_at > trainer.started_at + _EDIT_LAG),
            trainer_is_running=trainer.ended_at is None,
        )

    def _started_with(self, key: str) -> str | None:
        then = self.versions.setting_at_start(key, self.start.at if self.start else None)
        if same(then, self.versions.setting(key)):
            return None
        return then.shown if then else "absent"

    def _report(self, key: str, change: Snapshot | None) -> TrainerReport | None:
        report, setting = self.reports.get(key), self.versions.setting(key)
        if report is None or setting is None:
            return None
        # A trainer that started later has read the file again.
        if self.start and report.at and self.start.at > report.at:
            return None
        match = (
            Match.SAME if report.value is None else reload_lines.match(report.value, setting.value)
        )
        rows_since = self.reader.rows_since(Position.from_json(report.position))
        current = change is None or self._responds_to(report, change, match)
        if report.value is None and not current:
            return None
        return TrainerReport(
            value=report.value,
            match=match,
            step=report.step,
            acknowledged=report.acknowledged,
            pending=report.pending,
            current=current,
            followed_by_rows=report.at is None or rows_since >= DEADLINE_ROWS,
        )

    def _responds_to(self, report: Report, change: Snapshot, match: Match) -> bool:
        """Whether the report can be the trainer's answer to that change."""
        if report.at is None:
            return False
        if report.pending or (match is Match.SAME and report.value is not None):
            return report.at >= (change.earliest_at or change.taken_at) - _REPORT_LEAD
        reported, changed = Position.from_json(report.position), Position.from_json(change.position)
        in_order = self.reader.rows_since(reported) <= self.reader.rows_since(changed)
        return in_order and report.at >= change.taken_at


def decide_status(facts: KeyFacts) -> Effect:
    """The strongest evidence decides. Metrics that rule a value out outrank any report of it."""
    effect = (
        _overridden(facts)
        or _contradicted_by_rows(facts)
        or _confirmed(facts)
        or _set_by_flag(facts)
        or _awaiting_restart(facts)
        or _contradicted_by_report(facts)
        or _unproven(facts)
    )
    proven = facts.was_proven or effect.state == EvidenceStatus.CONFIRMED
    return replace(effect, change_id=facts.change_id, proven=proven)


def _overridden(facts: KeyFacts) -> Effect | None:
    flag = facts.flag
    # Some trainers apply their flags once, and let a reload replace them.
    if flag is None or flag.agrees or (flag.changed_since and _confirmed(facts)):
        return None
    is_blocked = flag.changed_since and flag.trainer_is_running
    sentence = (
        f"The change of `{facts.key}` to {facts.shown} cannot take effect, because the trainer was "
        f"launched with `{flag.typed}`. Restart the trainer without that flag."
        if is_blocked
        else f"The launch flag `{flag.typed}` overrides the config's `{facts.key}: {facts.shown}`."
    )
    return Effect(
        EvidenceStatus.CONTRADICTED,
        f"{flag.shown}, from a launch flag",
        sentence,
        overridden_by_flag=True,
        change_blocked=is_blocked,
    )


def _set_by_flag(facts: KeyFacts) -> Effect | None:
    if facts.flag is None or not facts.flag.agrees:
        return None
    sentence = f"The launch flag `{facts.flag.typed}` has the same value as the config."
    return Effect(EvidenceStatus.CONSISTENT, f"{facts.flag.shown}, from a launch flag", sentence)


def _contradicted_by_rows(facts: KeyFacts) -> Effect | None:
    # A key that awaits a restart is expected not to be in effect.
    if _awaiting_restart(facts):
        return None
    return _from_tests(
        facts, EvidenceStatus.CONTRADICTED, f"Metrics rule out {facts.shown}", "impossible with"
    )


def _confirmed(facts: KeyFacts) -> Effect | None:
    report = facts.report
    if report and report.current and report.match is Match.SAME and not report.pending:
        return Effect(
            EvidenceStatus.CONFIRMED,
            facts.shown,
            _report_sentence(facts, report),
            report.step,
            reported=True,
        )
    if facts.previous and facts.previous.state == EvidenceStatus.CONFIRMED:
        # The proof leaves the latest rows in time, so it is kept until a report contradicts it.
        return (
            None
            if report and report.current and report.match is Match.DIFFERENT
            else facts.previous
        )
    return _from_tests(facts, EvidenceStatus.CONFIRMED, facts.shown, "which confirms")


def _awaiting_restart(facts: KeyFacts) -> Effect | None:
    if facts.report and facts.report.pending and facts.report.current:
        sentence = f"The trainer saw `{facts.key}` change, and cannot apply it while it runs."
        return Effect(
            EvidenceStatus.AWAITING_RESTART, "Awaiting restart", sentence, facts.report.step
        )
    if facts.started_with is None:
        return None
    sentence = (
        f"`{facts.key}` is read only when the trainer starts, and was then {facts.started_with}. "
        "No restart has been seen or recorded since it changed."
    )
    return Effect(EvidenceStatus.AWAITING_RESTART, "Awaiting restart", sentence)


def _contradicted_by_report(facts: KeyFacts) -> Effect | None:
    report = facts.report
    if not (
        report and report.current and report.followed_by_rows and report.match is Match.DIFFERENT
    ):
        return None
    # A reload line alone may be a scheduler's, or older than a restart that nobody saw.
    if not report.acknowledged and (not facts.change_id or facts.was_proven):
        return None
    sentence = f"{_report_sentence(facts, report)} The config says {facts.shown}."
    text = report.value or "Another value"
    return Effect(EvidenceStatus.CONTRADICTED, text, sentence, report.step, reported=True)


def _unproven(facts: KeyFacts) -> Effect:
    report = facts.report
    answered = report is not None and report.current
    disputed = report is not None and report.current and report.match is Match.DIFFERENT
    waiting = not all(test.decided for test in facts.tests) or (
        disputed and report is not None and not report.followed_by_rows
    )
    decided = facts.deadline_passed and not waiting
    overdue = bool(facts.change_id) and decided and facts.report_expected and not answered
    effect = _weak_evidence(facts) or Effect(
        EvidenceStatus.UNKNOWN, "Not known", _why_unknown(facts, decided)
    )
    if overdue:
        missing = f"This trainer reports each reload, but has reported none for `{facts.key}`."
        effect = replace(effect, sentence=missing)
    return replace(effect, decided=decided, overdue=overdue)


def _weak_evidence(facts: KeyFacts) -> Effect | None:
    fit = f"Metrics fit {facts.shown}"
    if effect := _from_tests(facts, EvidenceStatus.CONSISTENT, fit, "consistent with"):
        return effect
    text = f"Probably {facts.shown}"
    if (report := facts.report) and report.match is not Match.DIFFERENT and not report.pending:
        return Effect(EvidenceStatus.CONSISTENT, text, _report_sentence(facts, report), report.step)
    if facts.restarted and not facts.restart_is_in_doubt:
        sentence = f"The trainer was started after `{facts.key}` changed."
        return Effect(EvidenceStatus.CONSISTENT, text, sentence)
    return None


def _why_unknown(facts: KeyFacts, decided: bool) -> str:
    if not decided:
        return "Waiting for new rows in the log, to see whether the trainer uses the new value."
    if facts.report and facts.report.value is not None:
        return f"{_report_sentence(facts, facts.report)} It has not reported that key since."
    if facts.metric and facts.change_id:
        return (
            f"The logged `{facts.metric}` shows no jump that matches this change. It may follow a "
            "schedule or be rounded, so it does not show which value the trainer uses."
        )
    return f"Nothing in the trainer's output shows which value of `{facts.key}` it uses."


def _from_tests(facts: KeyFacts, status: EvidenceStatus, text: str, relation: str) -> Effect | None:
    for test in facts.tests:
        if test.status is status and (sample := test.sample):
            seen = f"{observed(sample.metric)}{at_step(sample.row.step)}"
            sentence = f"{seen}, {relation} `{facts.key}: {facts.shown}`."
            return Effect(status, text, sentence, sample.row.step)
    return None


def _report_sentence(facts: KeyFacts, report: TrainerReport) -> str:
    verb = "acknowledged" if report.acknowledged else "reported reloading"
    what = facts.key if report.value is None else f"{facts.key}: {report.value}"
    # The step is that of the log when the line was read, which can be a few steps later.
    when = "" if report.step is None else f" by step {figure(report.step)}"
    return f"The trainer {verb} `{what}`{when}."
