"""What the latest review concluded, for pages, charts, mail and the API."""

from configsync.evidence.models import Report, Review
from configsync.evidence.results import Bound, Effect, Finding, Streak, Verdict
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


def reloaded_keys(run: Run) -> list[str]:
    """Keys that the trainer has reported reloading. They are hot, whatever the rules claim."""
    reloaded = Report.objects.filter(run=run, reloaded=True).order_by("key")
    return list(reloaded.values_list("key", flat=True))


def _review(run: Run) -> Review:
    return Review.objects.filter(run=run).first() or Review()
