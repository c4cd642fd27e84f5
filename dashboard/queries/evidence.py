"""The evidence for scripts to act on. A review that is due is made first."""

from typing import Any

from configsync import pipeline, run_rules
from configsync.evidence.queries import findings, in_effect, is_current, review_error, streaks
from configsync.evidence.results import EvidenceStatus, Verdict
from configsync.models import CheckResult, Watch
from runs.models import Run
from runs.trainers import problems as trainer_problems
from runs.trainers import queries as trainers


def evidence_json(run: Run) -> list[dict[str, Any]]:
    """One entry for each rule and matching metric. It covers every row that has been stored."""
    pipeline.try_review(run.pk)
    watch = Watch.objects.filter(run=run).first()
    by_rule = {(each.name, each.expect): each for each in findings(run) if is_current(run)}
    entries = []
    for check in run_rules.stated_rules(watch).evidence if watch else ():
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


def problems(run: Run) -> list[str]:
    """The reasons, apart from drift, not to trust this run."""
    pipeline.try_review(run.pk)
    if error := review_error(run):
        return [error, *_failed_validations(run), *trainer_problems.sentences(run)]
    effects = in_effect(run)
    failing = [finding for finding in findings(run) if finding.verdict == Verdict.FAILS]
    # With no rule that says otherwise, a launch script may start the trainer that will use an edit.
    if failing and (trainer := trainers.latest(run)) and trainer.ended_at:
        failing = [finding for finding in failing if not finding.is_automatic]
    restarts = [
        key for key, each in effects.items() if each.state == EvidenceStatus.AWAITING_RESTART
    ]
    reported = [
        e for e in effects.values() if e.state == EvidenceStatus.CONTRADICTED and e.reported
    ]
    return [
        *_failed_validations(run),
        *trainer_problems.sentences(run),
        *(f'Evidence "{finding.name}" fails: {finding.sentence}' for finding in failing),
        *(effect.sentence for effect in reported),
        *(effect.sentence for effect in effects.values() if effect.change_blocked),
        *(f'Rule "{each.name}" fired: {each.sentence}' for each in streaks(run) if each.firing),
        *(
            f"`{key}` changed, and the trainer needs a restart to use the new value."
            for key in restarts
        ),
    ]


def _failed_validations(run: Run) -> list[str]:
    return [
        f'The live config breaks the rule "{check["name"]}". {check["detail"]}'.strip()
        for check in _checks(run, "fails")
    ]


def _checks(run: Run, state: str) -> list[CheckResult]:
    stored = run.configs.values_list("verdict__checks", flat=True)
    return [check for checks in stored for check in checks or () if check["state"] == state]


def unevaluated_rules(run: Run) -> list[str]:
    """A sentence for each rule that has no result, and why."""
    rules = [("evidence", each.name, each.problem) for each in findings(run)]
    rules += [("alert", each.name, each.problem) for each in streaks(run)]
    rules += [("validate", each["name"], each["detail"]) for each in _checks(run, "unknown")]
    sentences = [
        f'The {kind} rule "{name}" cannot be evaluated. {problem}'
        for kind, name, problem in rules
        if problem
    ]
    return sentences + [
        f'The evidence rule "{each.name}" has no result yet. {each.sentence}'.strip()
        for each in findings(run)
        if each.live == Verdict.UNKNOWN and not (each.problem or each.is_automatic)
    ]
