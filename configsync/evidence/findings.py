"""Judge each `[[evidence]]` rule against the repo's config and the live one."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from configsync.comparison.rules import Check
from configsync.comparison.sides import Setting
from configsync.evidence import judging, wording
from configsync.evidence.reading import SPARE_ROWS, RowReader
from configsync.evidence.results import Bound, Finding, Verdict
from configsync.evidence.samples import Sample
from configsync.evidence.versions import Versions
from configsync.evidence.wording import Testimony


@dataclass(frozen=True, slots=True)
class Case:
    """A rule that could be judged, with the samples that it was judged on."""

    check: Check
    finding: Finding
    samples: list[Sample]


def examine(check: Check, versions: Versions, reader: RowReader) -> Case:
    expression = check.expression
    samples = judging.finite(reader.latest(expression, check.rows + SPARE_ROWS))
    turns = versions.recent_turns(expression.config_keys)
    answers = judging.fits(expression, samples, versions.config, turns)
    verdict = Verdict.UNKNOWN if versions.live_is_broken else judging.verdict(answers, check.rows)
    repo, live = verdict, Verdict.UNKNOWN
    if versions.has_live:
        repo, live = _repo_verdict(check, samples, versions, verdict), verdict

    problem = reader.problem(expression, samples, versions.config)
    failing = samples[len(samples) - judging.failing_rows(answers) :]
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
        bounds=[asdict(bound) for bound in _bounds(check, versions)],
    )
    return Case(check, finding, [] if problem else samples)


def _repo_verdict(
    check: Check, samples: list[Sample], versions: Versions, live: Verdict
) -> Verdict:
    if not versions.has_repo:
        return Verdict.UNKNOWN
    keys = check.expression.config_keys
    alike = all(versions.repo_config.get(key) == versions.config.get(key) for key in keys)
    # Rows from before a push say no more against the repo than against the file that now equals it.
    if alike and not versions.live_is_broken:
        return live
    return judging.verdict(
        judging.fits(check.expression, samples, versions.repo_config), check.rows
    )


def _sentence(check: Check, latest: Sample, versions: Versions, repo: str, live: str) -> str:
    def testimony(
        side: str, find: Callable[[str], Setting | None], config: judging.Config, verdict: str
    ) -> Testimony:
        found = {key: find(key) for key in check.expression.config_keys}
        shown = {key: setting.shown if setting else "absent" for key, setting in found.items()}
        wavers = verdict == Verdict.HOLDS and latest.fits(check.expression, config) is False
        return Testimony(side, shown, verdict, wavers)

    sides = []
    if versions.has_repo:
        sides.append(testimony("the repo's", versions.repo_setting, versions.repo_config, repo))
    if not versions.live_is_broken and versions.has_live:
        sides.append(testimony("the live", versions.setting, versions.config, live))
    if not sides:
        return f"{wording.observed(latest.metric)}; there is no valid config to judge it against."
    return wording.finding(latest.metric, sides, check.rows)


def _bounds(check: Check, versions: Versions) -> list[Bound]:
    return [
        Bound(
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


def _current_name(key: str, versions: Versions) -> str:
    setting = versions.setting(key)
    return setting.key if setting else key
