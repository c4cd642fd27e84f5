"""Stores the trainer's latest report of each key, from its reload lines and acknowledgements."""

from dataclasses import dataclass
from functools import cache

from django.utils import timezone

from configsync.comparison import acknowledgements
from configsync.comparison.patterns import ReloadPattern
from configsync.comparison.rules import Rules
from configsync.comparison.secrets import MASK
from configsync.evidence import reload_lines
from configsync.evidence.inputs import ConfigHistory
from configsync.evidence.models import Report, Review
from runs.errors import TailboardError
from runs.models import Run
from runs.tailing.output import lines_after


@dataclass(frozen=True, slots=True)
class _ReportedKey:
    name: str
    value: str | None
    acknowledged: bool = False
    pending: bool = False
    reloaded: bool = True


def gather(run: Run, review: Review, rules: Rules, versions: ConfigHistory) -> dict[str, Report]:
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
            reported, problem = _read(line.text, pattern)
        except TailboardError as too_slow:
            # It would cost as much on each of the other lines.
            reported, problem, pattern = _read(line.text, None)[0], str(too_slow), None
        if reported or problem:
            review.output_error = problem
        for item in reported:
            if key := key_for(item.name):
                report = reports.setdefault(key, Report(run=run, key=key))
                report.value = None if MASK in (item.value or "") else item.value
                report.acknowledged, report.pending = item.acknowledged, item.pending
                report.reloaded |= item.reloaded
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


def _read(line: str, pattern: ReloadPattern | None) -> tuple[list[_ReportedKey], str]:
    """The keys that the line reports, and any error that the trainer reports in it."""
    if (ack := acknowledgements.read(line)) is None:
        found = pattern.find(line) if pattern else []
        return [
            _ReportedKey(name, text) for name, text in found or reload_lines.reloads_in(line)
        ], ""
    # A secret key is listed as reloaded, with no value.
    values = dict.fromkeys(ack.reloaded) | {name: each.text for name, each in ack.applied.items()}
    reported = [
        _ReportedKey(name, value, True, pending=name in ack.pending, reloaded=name in ack.reloaded)
        for name, value in (values | dict.fromkeys(ack.pending)).items()
    ]
    return reported, ack.error and f"The trainer keeps its old values, and says: {ack.error}"
