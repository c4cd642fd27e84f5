"""The evidence for scripts to act on. A review that is due is made first."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from configsync import pipeline, run_rules
from configsync.due_reviews import due_among, due_run_ids
from configsync.evidence.models import Review
from configsync.evidence.queries import reviews_by_run
from configsync.evidence.results import EvidenceStatus, Verdict
from configsync.models import CheckResult, ConfigFile, Watch
from runs.models import Run
from runs.trainers import problems as trainer_problems
from runs.trainers import queries as trainers
from runs.trainers.models import Trainer

# After this long, a request leaves out the reviews that can find no problem.
_REVIEW_SECONDS = 0.3


@dataclass(frozen=True, slots=True)
class RunEvidence:
    """Its problems cover every row that has been stored."""

    run: Run
    review: Review
    watch: Watch | None
    # The results of the `[[validate]]` rules.
    checks: list[CheckResult]
    trainer: Trainer | None
    trainer_problems: list[str]

    def to_json(self) -> list[dict[str, Any]]:
        """One entry for each rule and matching metric."""
        # While a host cannot be reached, the latest review of its run may be out of date.
        findings = self.review.findings if self.run.frozen or self.run.host.is_current else []
        by_rule = {(each.name, each.expect): each for each in findings}
        entries = []
        for check in run_rules.stated_rules(self.watch).evidence if self.watch else ():
            finding = by_rule.get((check.name, check.expression.text))
            entries.append(
                {
                    "name": check.name,
                    "repo": finding.repo if finding else Verdict.UNKNOWN.value,
                    "live": finding.live if finding else Verdict.UNKNOWN.value,
                    "expect": check.expression.text,
                    "sentence": finding.sentence if finding else "",
                }
            )
        fields = ("name", "repo", "live", "expect", "sentence")
        automatic = [each for each in by_rule.values() if each.is_automatic]
        return entries + [{name: getattr(each, name) for name in fields} for each in automatic]

    def problems(self) -> list[str]:
        """The reasons, apart from drift, not to trust this run."""
        review, effects = self.review, self.review.effects
        failing = [finding for finding in review.findings if finding.verdict == Verdict.FAILS]
        # Unless a rule says otherwise, a launch script may start the trainer that will use an edit.
        if self.trainer and self.trainer.ended_at:
            failing = [finding for finding in failing if not finding.is_automatic]
        restarts = [
            key for key, each in effects.items() if each.state == EvidenceStatus.AWAITING_RESTART
        ]
        reported = [
            e for e in effects.values() if e.state == EvidenceStatus.CONTRADICTED and e.reported
        ]
        return [
            *filter(None, [review.error]),
            *(
                f'The live config breaks the rule "{check["name"]}". {check["detail"]}'.strip()
                for check in self.checks
                if check["state"] == "fails"
            ),
            *self.trainer_problems,
            *(f'Evidence "{finding.name}" fails: {finding.sentence}' for finding in failing),
            *(effect.sentence for effect in reported),
            *(effect.sentence for effect in effects.values() if effect.change_blocked),
            *(f'Rule "{s.name}" fired: {s.sentence}' for s in review.streaks if s.firing),
            *(
                f"`{key}` changed, and the trainer needs a restart to use the new value."
                for key in restarts
            ),
        ]

    def unevaluated_rules(self) -> list[str]:
        """A sentence for each rule that has no result, and why."""
        unknown = [check for check in self.checks if check["state"] == "unknown"]
        rules = [("evidence", each.name, each.problem) for each in self.review.findings]
        rules += [("alert", each.name, each.problem) for each in self.review.streaks]
        rules += [("validate", each["name"], each["detail"]) for each in unknown]
        sentences = [
            f'The {kind} rule "{name}" cannot be evaluated. {problem}'
            for kind, name, problem in rules
            if problem
        ]
        return sentences + [
            f'The evidence rule "{each.name}" has no result yet. {each.sentence}'.strip()
            for each in self.review.findings
            if each.live == Verdict.UNKNOWN and not (each.problem or each.is_automatic)
        ]


def of_run(run: Run) -> RunEvidence:
    return of_runs([run])[run.pk]


def of_runs(runs: Sequence[Run]) -> dict[int, RunEvidence]:
    _review_due(runs)
    reviews, latest = reviews_by_run(runs), trainers.latest_by_run(runs)
    watches = {watch.run_id: watch for watch in Watch.objects.filter(run__in=runs)}
    sentences = trainer_problems.sentences_by_run(runs)
    checks: dict[int, list[CheckResult]] = defaultdict(list)
    configs = ConfigFile.objects.filter(run__in=runs)
    for run_id, results in configs.values_list("run", "verdict__checks"):
        checks[run_id] += results or ()
    return {
        (pk := run.pk): RunEvidence(
            run, reviews[pk], watches.get(pk), checks[pk], latest.get(pk), sentences[pk]
        )
        for run in runs
    }


def _review_due(runs: Sequence[Run]) -> None:
    due = due_among([run.pk for run in runs])
    deadline = time.monotonic() + _REVIEW_SECONDS
    while due and time.monotonic() < deadline:
        pipeline.try_review(due.pop(0))
    if due:
        reviewed = Review.objects.filter(run__in=due).values_list("run", flat=True)
        can_wait = set(reviewed).difference(due_run_ids())
        for run_id in sorted(set(due) - can_wait):
            pipeline.try_review(run_id)
