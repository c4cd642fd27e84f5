"""Builds the sentences that describe evidence. Backticks mark names and values."""

from collections.abc import Mapping
from dataclasses import dataclass

from configsync.evidence.results import Verdict
from runs.text import figure


@dataclass(frozen=True, slots=True)
class Observation:
    """One side's values for a rule's keys, as shown, and whether the rows fit them."""

    side: str
    values: dict[str, str]
    verdict: str
    # The rule still holds, but the latest row, which the sentence quotes, does not fit.
    latest_row_fails: bool


def at_step(step: float | None) -> str:
    return "" if step is None else f" at step {figure(step)}"


def observed(metrics: Mapping[str, float]) -> str:
    return " and ".join(f"`{name}` is {figure(value)}" for name, value in metrics.items())


def settings(values: Mapping[str, str]) -> str:
    return ", ".join(f"`{key}: {value}`" for key, value in values.items()) or "config"


def finding(metrics: Mapping[str, float], sides: list[Observation], needed_rows: int) -> str:
    """Such as: `avg_turns` is 54.1, impossible with the repo's `max_turns: 30`, and …"""
    sentence = f"{observed(metrics)}, {_clauses(sides)}."
    if any(side.latest_row_fails for side in sides):
        return f"{sentence} The rule fails after {needed_rows} such rows in a row."
    differ = len(sides) == 2 and sides[0].values != sides[1].values
    if differ and all(side.verdict == Verdict.HOLDS for side in sides):
        return f"{sentence} So the metrics do not show which of the two the trainer uses."
    return sentence


def _clauses(sides: list[Observation]) -> str:
    if len(sides) == 2 and sides[0].values == sides[1].values:
        return f"{_relation(sides[1])} {_both(sides[1])}"
    # What is wrong comes first.
    first, *others = sorted(sides, key=lambda side: side.verdict != Verdict.FAILS)
    clauses = [f"{_relation(first)} {first.side} {settings(first.values)}"]
    for other in others:
        short = ", ".join(other.values.values()) if len(other.values) == 1 else ""
        clauses.append(f"and {_relation(other)} {other.side} {short or settings(other.values)}")
    return ", ".join(clauses)


def _both(side: Observation) -> str:
    if side.verdict == Verdict.FAILS and side.values:
        return f"{settings(side.values)}, which both config files have"
    return settings(side.values) if side.values else "the rule"


def _relation(side: Observation) -> str:
    if side.latest_row_fails:
        return "at odds with"
    relations = {Verdict.FAILS: "impossible with", Verdict.HOLDS: "consistent with"}
    return relations.get(Verdict(side.verdict), "not yet enough to check")
