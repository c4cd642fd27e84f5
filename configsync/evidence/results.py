"""The results of a review. Their sentences mark names and values with backticks."""

from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    UNKNOWN = "unknown"


class EvidenceStatus(StrEnum):
    """Whether the trainer uses the value that is in the config."""

    CONFIRMED = "confirmed"
    CONSISTENT = "consistent"
    CONTRADICTED = "contradicted"
    AWAITING_RESTART = "awaiting_restart"
    UNKNOWN = "unknown"


FITTING = (EvidenceStatus.CONFIRMED, EvidenceStatus.CONSISTENT)


@dataclass(frozen=True, slots=True)
class ChartBound:
    """A config value that limits a metric, to draw on its chart."""

    metric: str
    operator: str
    key: str
    repo: float | None
    live: float | None


@dataclass(frozen=True, slots=True)
class Finding:
    """Whether the latest rows fit one `[[evidence]]` rule or matching metric, on each side."""

    name: str
    expect: str
    metrics: list[str]
    keys: list[str]
    repo: str
    live: str
    # The result for the config that the trainer reads: the host's, if one is watched.
    verdict: str
    sentence: str
    # The step of the latest row, and of the first of the failing rows that were read.
    step: float | None = None
    failing_since: float | None = None
    bounds: list[ChartBound] = field(default_factory=list)
    # Why the rule cannot be evaluated, if it cannot.
    problem: str = ""
    # The newest snapshot that the review saw, on either side. Release 0.1.0 did not store it.
    snapshot_id: int | None = None
    # Where a metric is evidence with no rule: the value that it has kept since it equalled the key.
    steady: float | None = None

    @property
    def is_automatic(self) -> bool:
        return self.steady is not None


@dataclass(frozen=True, slots=True)
class Streak:
    """How near one `[[alert]]` rule is to firing."""

    name: str
    when: str
    metrics: list[str]
    rows: int
    needed: int
    firing: bool = False
    # Why the rule cannot be evaluated, if it cannot.
    problem: str = ""
    sentence: str = ""
    since_step: float | None = None
    # It fired and stopped again since the previous review.
    spiked: bool = False


@dataclass(frozen=True, slots=True)
class Effect:
    """What is known of the value that the trainer uses for one key."""

    state: str
    # A few words for a table's cell, and the whole reason.
    text: str
    sentence: str = ""
    step: float | None = None
    # It comes from the trainer's own report, and not from a rule.
    reported: bool = False
    # The last change was confirmed at some time, whatever has come since.
    proven: bool = False
    # The snapshot that last changed the key, or 0.
    change_id: int = 0
    # Enough rows have come since that change for evidence to have shown.
    decided: bool = True
    # This trainer reports its reloads and the key needs no restart, yet no report came.
    overdue: bool = False
    # A launch flag gives the key another value than the config's.
    overridden_by_flag: bool = False
    # The key has also changed while that trainer runs, to no effect.
    change_blocked: bool = False
    # The trainer that this is about, or 0 if none was seen.
    trainer_id: int = 0
    # A trainer was seen to take up this or an earlier change of the key while it ran.
    applied_while_running: bool = False
    # The key changed after the running trainer started, and nothing shows that it noticed.
    may_be_unread: bool = False
