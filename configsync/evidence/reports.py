"""Keep the trainer's latest word on each key, from its reload lines and acknowledgements."""

from dataclasses import dataclass
from functools import cache

from django.utils import timezone

from configsync.comparison import acknowledgements
from configsync.comparison.patterns import ReloadPattern
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import MASK
from configsync.evidence import reload_lines
from configsync.evidence.models import Report, Review
from configsync.evidence.versions import Versions
from runs.errors import TailboardError
from runs.models import Run
from runs.output import lines_after


@dataclass(frozen=True, slots=True)
class _Claim:
    name: str
    value: str | None
    acknowledged: bool = False
    pending: bool = False
    reloaded: bool = True


def gather(run: Run, review: Review, rules: Rules, versions: Versions) -> dict[str, Report]:
    """Read the output that is new since the last review, and return every key's report."""
    reports = {report.key: report for report in Report.objects.filter(run=run)}
    touched = set()
    # Until the config has been read, no name in a line can be matched to a key.
    lines = lines_after(run, review.output_line) if run.output_path and versions.keys else []
    pattern = rules.reload_line
    key_for = cache(lambda name: reload_lines.key_named(rules.current_name(name), versions.keys))
    for line in lines:
        review.output_line = line.pk
        try:
            claims, problem = _read(line.text, pattern)
        except TailboardError as too_slow:
            # It would cost as much on each of the other lines.
            claims, problem, pattern = _read(line.text, None)[0], str(too_slow), None
        if claims or problem:
            review.output_error = problem
        for claim in claims:
            if key := key_for(claim.name):
                report = reports.setdefault(key, Report(run=run, key=key))
                report.value = None if MASK in (claim.value or "") else claim.value
                report.acknowledged, report.pending = claim.acknowledged, claim.pending
                report.reloaded |= claim.reloaded
                report.at = timezone.now() if line.live else None
                report.position, report.step = line.position, line.step
                touched.add(key)
    for key, report in reports.items():
        setting = versions.setting(key)
        if report.value is not None and setting and setting.secret:
            report.value = None
            touched.add(key)
    for key in touched:
        reports[key].save()
    return reports


def _read(line: str, pattern: ReloadPattern | None) -> tuple[list[_Claim], str]:
    """What the line claims, and any trouble that the trainer tells of."""
    if (said := acknowledgements.read(line)) is None:
        found = pattern.find(line) if pattern else []
        return [_Claim(name, text) for name, text in found or reload_lines.reloads_in(line)], ""
    # A secret key is listed as reloaded, with no value.
    values = dict.fromkeys(said.reloaded) | {name: each.text for name, each in said.applied.items()}
    claims = [
        _Claim(name, value, True, pending=name in said.pending, reloaded=name in said.reloaded)
        for name, value in (values | dict.fromkeys(said.pending)).items()
    ]
    return claims, said.error and f"The trainer keeps its old values, and says: {said.error}"
