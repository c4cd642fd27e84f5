"""Which of a review's conclusions deserve an incident. One cause makes one."""

from collections.abc import Iterator, Mapping, Sequence

from django.urls import reverse

from configsync.evidence.models import Review
from configsync.evidence.results import Concern, Effect, Finding, Standing, Streak, Verdict
from runs.alerts import incidents
from runs.alerts.models import Kind
from runs.models import Run

# After an edit by hand, a fast trainer's rows are read a poll or two before the edit counts.
_SETTLING_SECONDS = 8


def settle(
    run: Run,
    review: Review,
    unmet_pushes: Sequence[Concern],
    findings: Sequence[Finding],
    effects: Mapping[str, Effect],
    streaks: Sequence[Streak],
) -> None:
    """Open the incidents that hold now, and resolve those of the last review that do not."""
    was_open = {(kind, key) for kind, key in review.incidents}
    explained = {key for concern in unmet_pushes for key in concern.config_keys}
    lasting = [
        *unmet_pushes,
        *_contradictions(run, findings, effects, explained, was_open),
        *(_alert(run, streak) for streak in streaks if streak.firing),
    ]
    passing = [_alert(run, streak) for streak in streaks if streak.spiked]
    for concern in [*lasting, *passing]:
        incidents.report(
            concern.kind,
            run=run,
            key=concern.key,
            title=concern.title,
            lines=concern.lines,
            link=concern.link,
            since_step=concern.since_step,
            delay_seconds=_SETTLING_SECONDS if concern.kind == Kind.EVIDENCE else 0,
        )
    is_open = {(concern.kind, concern.key) for concern in lasting}
    for kind, key in (was_open | {(each.kind, each.key) for each in passing}) - is_open:
        incidents.clear(kind, run=run, key=key)
    review.incidents = sorted(is_open)


def _contradictions(
    run: Run,
    findings: Sequence[Finding],
    effects: Mapping[str, Effect],
    explained: set[str],
    was_open: set[tuple[str, str]],
) -> Iterator[Concern]:
    """Evidence that fails only against the repo belongs to the drift, and is not among these."""
    told = set(explained)
    for finding in findings:
        states = {key: effects[key].state for key in finding.keys if key in effects}
        blamed = {key for key, state in states.items() if state == Standing.CONTRADICTED}
        # While a new value has its grace, an open incident stays and no new one opens.
        sure = blamed or not states or (Kind.EVIDENCE, finding.name) in was_open
        expected = Standing.AWAITING_RESTART in states.values() or blamed & explained
        if finding.verdict == Verdict.FAILS and sure and not expected:
            told |= blamed
            yield _evidence(
                run, finding.name, finding.name, [finding.sentence], finding.failing_since
            )
    others = {
        key: effect
        for key, effect in effects.items()
        if effect.state == Standing.CONTRADICTED and effect.reported and key not in told
    }
    if others:
        sentences = [effect.sentence for effect in others.values()]
        yield _evidence(run, "", "the trainer reports other values", sentences, None)


def _evidence(run: Run, key: str, name: str, lines: list[str], step: float | None) -> Concern:
    advice = "The trainer may be ignoring the file, or reading another one."
    title = f"The trainer contradicts its config: {name}"
    link = reverse("run_drift", args=[run.name])
    return Concern(Kind.EVIDENCE, key, title, [*lines, advice], link, step)


def _alert(run: Run, streak: Streak) -> Concern:
    lines = [streak.sentence, f"The rule: `{streak.when}`"]
    link = run.get_absolute_url()
    return Concern(Kind.RULE, streak.name, streak.name, lines, link, streak.since_step)
