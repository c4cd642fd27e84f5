"""Opens and ends the incidents for evidence that contradicts a config, one for each cause."""

from collections.abc import Iterator, Mapping, Sequence

from django.urls import reverse

from configsync.evidence.results import FITTING, Effect, EvidenceStatus, Finding, Verdict
from runs.alerts import incidents
from runs.alerts.incidents import Ending, Problem
from runs.alerts.models import Incident, Kind
from runs.models import Run
from runs.text import one_line
from runs.trainers.models import Trainer

# After an edit by hand, a fast trainer's rows are read a poll or two before the edit counts.
_DELAY_SECONDS = 8
# How an incident ends when its rule goes, or when a push's incident explains it.
MOOT = Ending(
    "This can no longer be checked, or another incident has taken its place.", fixed=False
)


def update_incidents(
    run: Run,
    trainer: Trainer | None,
    findings: Sequence[Finding],
    effects: Mapping[str, Effect],
    previous: Mapping[str, Effect],
    explained: set[str],
) -> None:
    """`previous` is from the last review. The keys in `explained` have a push's incident."""

    def ending(incident: Incident) -> Ending:
        if incident.key:
            holding = [one_line(each.name) for each in findings if each.verdict == Verdict.HOLDS]
            return Ending() if incident.key in holding else MOOT
        disputed = [k for k, each in previous.items() if each.state == EvidenceStatus.CONTRADICTED]
        fixed = all(key in effects and effects[key].state in FITTING for key in disputed)
        return Ending() if fixed else MOOT

    # With no rule that says otherwise, the next trainer is expected to read the file.
    is_gone = trainer and trainer.ended_at and not trainer.superseded_at
    standing = [each for each in findings if not (is_gone and each.is_automatic)]
    problems = list(_contradictions(run, standing, effects, explained))
    incidents.sync(Kind.EVIDENCE, run, problems, ending)


def _contradictions(
    run: Run, findings: Sequence[Finding], effects: Mapping[str, Effect], explained: set[str]
) -> Iterator[Problem]:
    """Evidence that fails only against the repo belongs to the drift, and is not among these."""
    covered = set(explained)
    was_open = incidents.open_of(Kind.EVIDENCE, run).values_list("key", flat=True)
    for finding in findings:
        if finding.verdict != Verdict.FAILS:
            continue
        states = {key: effects[key].state for key in finding.keys if key in effects}
        blamed = {key for key, state in states.items() if state == EvidenceStatus.CONTRADICTED}
        # During a new value's grace period, an open incident stays and no new one opens.
        sure = blamed or not states or one_line(finding.name) in was_open
        expected = EvidenceStatus.AWAITING_RESTART in states.values() or blamed & explained
        if sure and not expected and not any(effects[key].overridden_by_flag for key in states):
            covered |= blamed
            yield _evidence(
                run, finding.name, finding.name, [finding.sentence], finding.failing_since
            )
    others = {
        key: effect
        for key, effect in effects.items()
        if effect.state == EvidenceStatus.CONTRADICTED and effect.reported and key not in covered
    }
    if others:
        sentences = [effect.sentence for effect in others.values()]
        yield _evidence(run, "", "the trainer reports other values", sentences, None)


def _evidence(run: Run, key: str, name: str, lines: list[str], step: float | None) -> Problem:
    advice = (
        "If the trainer reads the file only when it starts, restart it to apply the value. "
        "Otherwise it may be reading another file."
    )
    title = f"The trainer contradicts its config: {name}"
    link = reverse("run_drift", args=[run.name])
    return Problem(
        title, [*lines, advice], link, key, since_step=step, delay_seconds=_DELAY_SECONDS
    )
