"""Gathers all the evidence of which config values a run's trainer is using."""

from dataclasses import dataclass

from configsync import run_rules
from configsync.comparison.rules import Rules
from configsync.evidence import findings, processes, reload_reports
from configsync.evidence.inputs import ConfigHistory, RowReader
from configsync.evidence.key_status import KeyStatusBuilder
from configsync.evidence.matching_metrics import MatchedMetric, MetricMatcher
from configsync.evidence.models import Review
from configsync.evidence.results import Effect, Finding, Streak
from configsync.snapshots.flags import flags_of
from runs.models import Run
from runs.trainers import queries as trainers
from runs.trainers.models import Trainer


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the trainer's latest rows, output and restarts show about its config."""

    # In these rules, every key that the trainer has reported reloading is hot.
    rules: Rules
    versions: ConfigHistory
    reader: RowReader
    findings: list[Finding]
    effects: dict[str, Effect]
    has_reports: bool
    matched: dict[str, MatchedMetric]
    trainer: Trainer | None


def gather_evidence(run: Run, review: Review) -> Evidence:
    rules = run_rules.stated_rules(run.watch)
    versions, reader = ConfigHistory(run, rules), RowReader(run)
    reported = reload_reports.gather(run, review, rules, versions)
    rules = rules.with_hot(sorted(key for key, report in reported.items() if report.reloaded))
    evaluated = [findings.evaluate(check, versions, reader) for check in rules.evidence]
    trainer = trainers.latest(run)
    start = processes.latest_start(run)
    matcher = MetricMatcher(versions, reader, start, review.findings, review.effects, trainer)
    # A rule says better than a name what a key does.
    matched = matcher.match({key for rule in evaluated for key in rule.finding.keys})
    effects = KeyStatusBuilder(
        rules,
        versions,
        reader,
        evaluated,
        reported,
        start=start,
        previous=review.effects,
        trainer_reports=bool(run.output_path and (reported or rules.reload_line)),
        matched={key: each.test for key, each in matched.items()},
        trainer=trainer,
        flags=flags_of(trainer, versions.sides),
    ).effects()
    found = [rule.finding for rule in evaluated]
    found += [
        each.finding
        for key, each in matched.items()
        if each.finding and not effects[key].overridden_by_flag
    ]
    return Evidence(rules, versions, reader, found, effects, bool(reported), matched, trainer)


def save_review(review: Review, evidence: Evidence, streaks: list[Streak]) -> None:
    rules = evidence.rules
    awaited = not all(effect.decided for effect in evidence.effects.values())
    awaited = awaited or any(each.is_open for each in evidence.matched.values())
    review.on_request = not (rules.evidence or rules.alerts or evidence.has_reports or awaited)
    if review.on_request and not evidence.matched:
        review.rows = None
    review.position = evidence.reader.position.to_json() if rules.alerts else None
    review.findings, review.streaks, review.effects = evidence.findings, streaks, evidence.effects
    review.save()
