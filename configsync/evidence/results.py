"""What a review of a run concludes. Sentences mark names and values with backticks."""

from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    UNKNOWN = "unknown"


class Standing(StrEnum):
    """Whether the value in the config is the one in effect."""

    CONFIRMED = "confirmed"
    CONSISTENT = "consistent"
    CONTRADICTED = "contradicted"
    AWAITING_RESTART = "awaiting_restart"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Bound:
    """A config value that limits a metric, to draw on its chart."""

    metric: str
    operator: str
    key: str
    repo: float | None
    live: float | None


@dataclass(frozen=True, slots=True)
class Finding:
    """Whether the latest rows fit one `[[evidence]]` rule, on each side."""

    name: str
    expect: str
    metrics: list[str]
    keys: list[str]
    repo: str
    live: str
    # The verdict of the side that the trainer reads: the live one, if there is one.
    verdict: str
    sentence: str
    # The step of the latest row, and of the first of the failing ones that were looked at.
    step: float | None = None
    failing_since: float | None = None
    # `Bound`s as dictionaries.
    bounds: list[dict] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Streak:
    """How near one `[[alert]]` rule is to firing."""

    name: str
    when: str
    metrics: list[str]
    rows: int
    needed: int
    firing: bool = False
    # Why the rule cannot be judged, if it cannot.
    problem: str = ""
    sentence: str = ""
    since_step: float | None = None
    # It fired and stopped again since the review before.
    spiked: bool = False


@dataclass(frozen=True, slots=True)
class Effect:
    """What is known of the value that the trainer uses for one key."""

    state: str
    # A few words for a table's cell, and the whole reason.
    text: str
    sentence: str = ""
    step: float | None = None
    # It rests on the trainer's own word, and not on a rule.
    reported: bool = False
    # The last change was confirmed at some time, whatever has come since.
    proven: bool = False
    # The snapshot that last changed the key, or 0.
    change_id: int = 0
    # Enough rows have come since that change for evidence to have shown.
    decided: bool = True
    # This trainer reports its reloads and the key is hot, yet no report came.
    overdue: bool = False


@dataclass(frozen=True, slots=True)
class Concern:
    """A reason for an incident to be open."""

    kind: str
    key: str
    title: str
    lines: list[str]
    link: str
    since_step: float | None = None
    # The keys whose trouble it explains, so that one cause makes one incident.
    config_keys: frozenset[str] = frozenset()
