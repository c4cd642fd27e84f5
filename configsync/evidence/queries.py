"""What the latest review concluded, for pages, charts, mail and the API."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from configsync.evidence.models import Review
from configsync.evidence.results import ChartBound, Effect, Finding, Streak, Verdict
from configsync.models import Snapshot
from runs.models import Run
from runs.series.storage import sql

_IN_DOUBT = """
    SELECT run_id, key, value @> '{"may_be_unread": true}'
    FROM evidence_review, jsonb_each(effects)
    WHERE run_id = ANY(%s::bigint[]) AND error = '' AND value @> ANY(ARRAY[
        '{"may_be_unread": true}', '{"change_blocked": true}', '{"state": "awaiting_restart"}',
        '{"state": "contradicted", "overridden_by_flag": false}']::jsonb[])
    ORDER BY key"""


def in_effect(run: Run) -> dict[str, Effect]:
    """What is known of the value that the trainer uses, for each key that has any evidence."""
    return _review(run).effects


def maybe_unread(run: Run) -> list[str]:
    return _review(run).maybe_unread


def keys_in_doubt(run_ids: Iterable[int]) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """By run id: the changed keys that the trainer does not use, and those of `maybe_unread`."""
    unused: dict[int, list[str]] = defaultdict(list)
    unknown: dict[int, list[str]] = defaultdict(list)
    for run_id, key, may_be_unread in sql.fetch(_IN_DOUBT, [list(run_ids)]):
        (unknown if may_be_unread else unused)[run_id].append(key)
    return unused, unknown


def findings(run: Run) -> list[Finding]:
    return _review(run).findings


def streaks(run: Run) -> list[Streak]:
    return _review(run).streaks


def output_error(run: Run) -> str:
    return _review(run).output_error


def review_error(run: Run) -> str:
    return _review(run).error


def is_current(run: Run) -> bool:
    """While a host cannot be reached, the latest review of its run may be out of date."""
    return (run.frozen or run.host.is_current) and not review_error(run)


def sentences(run: Run) -> dict[str, str]:
    """What the rows show of each key that a rule has a result for. A failing rule is preferred.

    A sentence is left out if its keys changed after the review, since it quotes their old values.
    """
    decided = [each for each in findings(run) if {each.repo, each.live} != {Verdict.UNKNOWN}]
    if decided and (reviewed_id := decided[0].snapshot_id) is not None:
        later = Snapshot.objects.filter(config__run=run, pk__gt=reviewed_id)
        changed = {key for keys in later.values_list("changed_keys", flat=True) for key in keys}
        decided = [each for each in decided if changed.isdisjoint(each.keys)]
    decided.sort(key=lambda finding: Verdict.FAILS in (finding.repo, finding.live))
    return {key: finding.sentence for finding in decided for key in finding.keys}


def bounds(run: Run) -> list[ChartBound]:
    return [bound for finding in findings(run) for bound in finding.bounds]


def rule_names(run: Run) -> set[str]:
    latest = _review(run)
    written = [finding for finding in latest.findings if not finding.is_automatic]
    rules: list[Finding | Streak] = [*written, *latest.streaks]
    return {name for rule in rules for name in rule.metrics}


def reviews_by_run(runs: Sequence[Run]) -> dict[int, Review]:
    """After a review that failed, nothing is known."""
    stored = {review.run_id: review for review in Review.objects.filter(run__in=runs)}
    found = {run.pk: stored.get(run.pk) or Review() for run in runs}
    return {pk: Review(error=each.error) if each.error else each for pk, each in found.items()}


def _review(run: Run) -> Review:
    return reviews_by_run([run])[run.pk]
