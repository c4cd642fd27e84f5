"""What the latest review concluded, for pages, charts, mail and the API."""

from typing import Any

from configsync import rulebook
from configsync.evidence import review, suggesting
from configsync.evidence.models import Report, Review
from configsync.evidence.results import Bound, Effect, Finding, Standing, Streak, Verdict
from configsync.evidence.suggesting import Suggestion
from configsync.models import Watch
from runs.models import Run


def in_effect(run: Run) -> dict[str, Effect]:
    """For the keys that anything is known of. All others are unknown."""
    return {key: Effect(**fields) for key, fields in _review(run).effects.items()}


def findings(run: Run) -> list[Finding]:
    return [Finding(**fields) for fields in _review(run).findings]


def streaks(run: Run) -> list[Streak]:
    return [Streak(**fields) for fields in _review(run).streaks]


def output_error(run: Run) -> str:
    return _review(run).output_error


def is_current(run: Run) -> bool:
    """While a host is out of sight, its run may have moved on from what was last judged."""
    return run.frozen or run.host.is_current


def evidence_json(run: Run) -> list[dict[str, Any]]:
    """One entry a rule. Scripts act on it, so it covers every row that has been stored."""
    review.try_review(run.pk)
    watch = Watch.objects.filter(run=run).first()
    judged = {(each.name, each.expect): each for each in findings(run) if is_current(run)}
    entries = []
    for check in rulebook.stated_rules(watch).evidence if watch else ():
        finding = judged.get((check.name, check.expression.text))
        entries.append(
            {
                "name": check.name,
                "repo": finding.repo if finding else Verdict.UNKNOWN.value,
                "live": finding.live if finding else Verdict.UNKNOWN.value,
                "expect": check.expression.text,
                "sentence": finding.sentence if finding else "",
            }
        )
    return entries


def sentences(run: Run) -> dict[str, str]:
    """For each key that a rule has a verdict on: what the rows say of it. Failures come first."""
    judged = [each for each in findings(run) if {each.repo, each.live} != {Verdict.UNKNOWN}]
    judged.sort(key=lambda finding: Verdict.FAILS in (finding.repo, finding.live))
    return {key: finding.sentence for finding in judged for key in finding.keys}


def bounds(run: Run) -> list[Bound]:
    return [Bound(**fields) for finding in findings(run) for fields in finding.bounds]


def rule_names(run: Run) -> set[str]:
    latest = _review(run)
    return {name for rule in (*latest.findings, *latest.streaks) for name in rule["metrics"]}


def gate(run: Run) -> list[str]:
    """The reasons, apart from drift, not to trust this run."""
    review.try_review(run.pk)
    effects = in_effect(run)
    failing = [finding for finding in findings(run) if finding.verdict == Verdict.FAILS]
    restarts = [key for key, each in effects.items() if each.state == Standing.AWAITING_RESTART]
    reported = [e for e in effects.values() if e.state == Standing.CONTRADICTED and e.reported]
    return [
        *(f'Evidence "{finding.name}" fails: {finding.sentence}' for finding in failing),
        *(effect.sentence for effect in reported),
        *(f'Rule "{each.name}" fired: {each.sentence}' for each in streaks(run) if each.firing),
        *(f"`{key}` changed, and awaits a restart." for key in restarts),
    ]


def reloaded_keys(run: Run) -> list[str]:
    """Keys that the trainer has reported reloading. They are hot, whatever the rules claim."""
    reloaded = Report.objects.filter(run=run, reloaded=True).order_by("key")
    return list(reloaded.values_list("key", flat=True))


def suggestions(run: Run) -> list[Suggestion]:
    return suggesting.suggest(run, reloaded_keys(run))


def _review(run: Run) -> Review:
    return Review.objects.filter(run=run).first() or Review()
