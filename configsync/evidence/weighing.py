"""Weigh all that is known of one key: rules, the trainer's own word, and its restarts."""

from dataclasses import dataclass, field, replace

from configsync.evidence.judging import Trial
from configsync.evidence.printed import Match
from configsync.evidence.results import Effect, Standing
from configsync.evidence.wording import at_step, observed


@dataclass(frozen=True, slots=True)
class Word:
    """The trainer's latest report of the key."""

    # As printed, or None where it must not or cannot be shown.
    value: str | None
    match: Match
    step: float | None
    acknowledged: bool
    pending: bool
    # It is no older than the key's last change.
    current: bool
    # Rows have come since, so it is not just ahead of Tailboard's own reading of the file.
    settled: bool


@dataclass(frozen=True, slots=True)
class Facts:
    key: str
    # The value in the config, masked if secret.
    shown: str
    change_id: int = 0
    trials: list[Trial] = field(default_factory=list)
    word: Word | None = None
    # For a restart-only key that has changed since the trainer started: the value that it read.
    started_with: str | None = None
    restarted: bool = False
    deadline_passed: bool = True
    report_expected: bool = False
    # The last review's conclusion, if it was about the same change.
    previous: Effect | None = None

    @property
    def was_proven(self) -> bool:
        return self.previous is not None and self.previous.proven


def weigh(facts: Facts) -> Effect:
    """The strongest evidence decides. Rows that cannot be outrank whatever the trainer says."""
    effect = (
        _contradicted_by_rows(facts)
        or _confirmed(facts)
        or _awaiting_restart(facts)
        or _contradicted_by_word(facts)
        or _unproven(facts)
    )
    proven = facts.was_proven or effect.state == Standing.CONFIRMED
    return replace(effect, change_id=facts.change_id, proven=proven)


def _contradicted_by_rows(facts: Facts) -> Effect | None:
    # A key that awaits a restart is expected not to be in effect.
    if _awaiting_restart(facts):
        return None
    return _from_trial(facts, Standing.CONTRADICTED, f"Not {facts.shown}", "impossible with")


def _confirmed(facts: Facts) -> Effect | None:
    word = facts.word
    if word and word.current and word.match is Match.SAME and not word.pending:
        return Effect(Standing.CONFIRMED, facts.shown, _said(facts, word), word.step, reported=True)
    if facts.previous and facts.previous.state == Standing.CONFIRMED:
        # Proof scrolls out of the latest rows. A later word to the contrary ends it.
        return None if word and word.current and word.match is Match.DIFFERENT else facts.previous
    return _from_trial(facts, Standing.CONFIRMED, facts.shown, "which confirms")


def _awaiting_restart(facts: Facts) -> Effect | None:
    if facts.word and facts.word.pending and facts.word.current:
        sentence = f"The trainer saw `{facts.key}` change, and cannot apply it while it runs."
        return Effect(Standing.AWAITING_RESTART, "Awaiting restart", sentence, facts.word.step)
    if facts.started_with is None:
        return None
    sentence = (
        f"`{facts.key}` is read only at the start, when it was {facts.started_with}. "
        "No restart has been seen or recorded since it changed."
    )
    return Effect(Standing.AWAITING_RESTART, "Awaiting restart", sentence)


def _contradicted_by_word(facts: Facts) -> Effect | None:
    word = facts.word
    if not (word and word.current and word.settled and word.match is Match.DIFFERENT):
        return None
    # A reload line alone may be a scheduler's, or older than a restart that nobody saw.
    if not word.acknowledged and (not facts.change_id or facts.was_proven):
        return None
    sentence = f"{_said(facts, word)} The config says {facts.shown}."
    text = word.value or "Another value"
    return Effect(Standing.CONTRADICTED, text, sentence, word.step, reported=True)


def _unproven(facts: Facts) -> Effect:
    word = facts.word
    answered = word is not None and word.current
    disputed = word is not None and word.current and word.match is Match.DIFFERENT
    waiting = not all(trial.decided for trial in facts.trials) or (
        disputed and word is not None and not word.settled
    )
    decided = facts.deadline_passed and not waiting
    overdue = bool(facts.change_id) and decided and facts.report_expected and not answered
    effect = _hint(facts) or Effect(Standing.UNKNOWN, "Unknown", _silence(facts, decided))
    if overdue:
        missing = f"The trainer reports its reloads, and has reported none for `{facts.key}`."
        effect = replace(effect, sentence=missing)
    return replace(effect, decided=decided, overdue=overdue)


def _hint(facts: Facts) -> Effect | None:
    text = f"Fits {facts.shown}"
    if effect := _from_trial(facts, Standing.CONSISTENT, text, "consistent with"):
        return effect
    if (word := facts.word) and word.match is not Match.DIFFERENT and not word.pending:
        return Effect(Standing.CONSISTENT, text, _said(facts, word), word.step)
    if facts.restarted:
        sentence = f"The trainer was started after `{facts.key}` changed."
        return Effect(Standing.CONSISTENT, text, sentence)
    return None


def _silence(facts: Facts, decided: bool) -> str:
    if not decided:
        return "Waiting for rows trained after the change."
    if facts.word and facts.word.value is not None:
        return f"{_said(facts, facts.word)} It has said nothing of the key since."
    return f"Nothing in the trainer's output shows which `{facts.key}` it uses."


def _from_trial(facts: Facts, standing: Standing, text: str, relation: str) -> Effect | None:
    for trial in facts.trials:
        if trial.standing is standing and (sample := trial.sample):
            seen = f"{observed(sample.metric)}{at_step(sample.row.step)}"
            sentence = f"{seen}, {relation} `{facts.key}: {facts.shown}`."
            return Effect(standing, text, sentence, sample.row.step)
    return None


def _said(facts: Facts, word: Word) -> str:
    verb = "acknowledged" if word.acknowledged else "reported reloading"
    what = facts.key if word.value is None else f"{facts.key}: {word.value}"
    return f"The trainer {verb} `{what}`{at_step(word.step)}."
