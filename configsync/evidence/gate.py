"""The evidence for scripts to act on. A review that is due is made first."""

from typing import Any

from configsync import rulebook
from configsync.evidence import review
from configsync.evidence.effects import findings, in_effect, is_current, streaks
from configsync.evidence.results import Standing, Verdict
from configsync.models import Watch
from runs.models import Run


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


def problems(run: Run) -> list[str]:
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
