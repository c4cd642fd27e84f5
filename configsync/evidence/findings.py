"""Evaluates each `[[evidence]]` rule against the repo's config and the host's config."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from configsync.comparison.rules import Check
from configsync.comparison.sides import Setting
from configsync.evidence import checks, wording
from configsync.evidence.checks import Sample
from configsync.evidence.inputs import SPARE_ROWS, ConfigHistory, RowReader
from configsync.evidence.results import ChartBound, Finding, Verdict
from configsync.evidence.wording import Observation


@dataclass(frozen=True, slots=True)
class EvaluatedRule:
    """A rule's finding, with the samples that it was evaluated on."""

    check: Check
    finding: Finding
    samples: list[Sample]


def evaluate(check: Check, versions: ConfigHistory, reader: RowReader) -> EvaluatedRule:
    expression = check.expression
    samples = checks.finite(reader.latest(expression, check.rows + SPARE_ROWS))
    changes = versions.recent_changes(expression.config_keys)
    answers = checks.fits(expression, samples, versions.config, changes)
    verdict = Verdict.UNKNOWN if versions.live_is_broken else checks.verdict(answers, check.rows)
    repo, live = verdict, Verdict.UNKNOWN
    if versions.has_live:
        repo, live = _repo_verdict(check, samples, versions, verdict), verdict

    problem = reader.problem(expression, samples, versions.config)
    failing = samples[len(samples) - checks.failing_rows(answers) :]
    finding = Finding(
        name=check.name,
        expect=expression.text,
        metrics=list(expression.metrics),
        keys=[_current_name(key, versions) for key in expression.config_keys],
        repo=repo,
        live=live,
        verdict=verdict,
        sentence=problem or _sentence(check, samples[-1], versions, repo, live),
        step=samples[-1].row.step if samples else None,
        failing_since=failing[0].row.step if failing else None,
        bounds=list(_bounds(check, versions)),
        problem=problem,
        snapshot_id=versions.last_snapshot_id,
    )
    return EvaluatedRule(check, finding, [] if problem else samples)


def _repo_verdict(
    check: Check, samples: list[Sample], versions: ConfigHistory, live: Verdict
) -> Verdict:
    if not versions.has_repo:
        return Verdict.UNKNOWN
    keys = check.expression.config_keys
    alike = all(versions.repo_config.get(key) == versions.config.get(key) for key in keys)
    # After a push the two configs agree, so the rows from before it must count alike for both.
    if alike and not versions.live_is_broken:
        return live
    return checks.verdict(checks.fits(check.expression, samples, versions.repo_config), check.rows)


def _sentence(check: Check, latest: Sample, versions: ConfigHistory, repo: str, live: str) -> str:
    def observe(
        side: str, find: Callable[[str], Setting | None], config: checks.Config, verdict: str
    ) -> Observation:
        found = {key: find(key) for key in check.expression.config_keys}
        shown = {key: setting.shown if setting else "absent" for key, setting in found.items()}
        latest_row_fails = (
            verdict == Verdict.HOLDS and latest.fits(check.expression, config) is False
        )
        return Observation(side, shown, verdict, latest_row_fails)

    sides = []
    if versions.has_repo:
        sides.append(observe("the repo's", versions.repo_setting, versions.repo_config, repo))
    if not versions.live_is_broken and versions.has_live:
        sides.append(observe("the host's", versions.setting, versions.config, live))
    if not sides:
        return f"{wording.observed(latest.metric)}, but there is no valid config to check it on."
    return wording.finding(latest.metric, sides, check.rows)


def _bounds(check: Check, versions: ConfigHistory) -> list[ChartBound]:
    return [
        ChartBound(
            bound.metric,
            bound.operator,
            bound.key,
            repo=_level(versions.repo_config.get(bound.key)) if versions.has_repo else None,
            live=_level(versions.config.get(bound.key)) if versions.has_live else None,
        )
        for bound in check.expression.bounds
    ]


def _level(value: Any) -> float | None:
    drawable = isinstance(value, int | float) and abs(value) < 1e300
    return float(value) if drawable else None


def _current_name(key: str, versions: ConfigHistory) -> str:
    setting = versions.setting(key)
    return setting.key if setting else key
