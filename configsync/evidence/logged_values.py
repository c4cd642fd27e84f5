"""Judges what a metric that is named like a config key shows of that key's value.

A schedule can take the metric anywhere, so a value that differs from the key proves nothing. Only
two things do: a metric that equalled the key and stays where it was when the key changes, and a
metric that jumps with the key.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from configsync.evidence.results import EvidenceStatus

# A metric is evidence for a key once it has equalled the key in this many rows in a row.
STEADY_ROWS = 10
FAILING_ROWS = 3

# A value may have been computed with 32-bit floats.
_FLOAT32_ERROR = 3e-7
# We assume that a value keeps this many significant digits, and fewer in a log that shows rounding.
_LEAST_DIGITS, _LEAST_ROUNDED_DIGITS = 3, 2
# As shares of the key's change: how closely a jump must match it, and how much the slope of the
# schedule may vary in the rows around the jump.
_JUMP_TOLERANCE = 0.1
_SLOPE_TOLERANCE = 0.25
_NEIGHBOURS = 4


@dataclass(frozen=True, slots=True)
class Precision:
    """How coarsely a metric may have been rounded when it was logged."""

    digits: int
    # None where nothing suggests a fixed number of decimals, as in `%.4f`.
    decimals: int | None

    @classmethod
    def of(cls, values: Sequence[float], least_decimals: int | None) -> "Precision":
        distinct = set(values)
        digits = max((len(_decimal(each).as_tuple().digits) for each in distinct), default=0)
        if least_decimals is None:
            return cls(max(digits, _LEAST_DIGITS), None)
        decimals = max([least_decimals, *map(decimals_of, distinct)])
        return cls(max(digits, _LEAST_ROUNDED_DIGITS), decimals)

    def error(self, logged: float) -> float:
        """How far the true value may lie from a logged one."""
        by_digits = 10.0 ** (_decimal(logged).adjusted() + 1 - self.digits) if logged else 0
        by_decimals = 0 if self.decimals is None else 10.0**-self.decimals
        return max(by_digits, by_decimals) / 2 + abs(logged) * _FLOAT32_ERROR

    def allows(self, logged: float, value: float | None) -> bool:
        """Whether a trainer that uses `value` could have logged this."""
        if value is None:
            return False
        if isinstance(value, int) and logged.is_integer():
            return math.isclose(logged, value, rel_tol=_FLOAT32_ERROR)
        return abs(logged - value) <= self.error(logged)

    def hides(self, logged: float, value: float) -> bool:
        """Whether a slow schedule, scaled from about `logged` to `value`, could log the same."""
        if not logged or (isinstance(value, int) and logged.is_integer()):
            return False
        # The schedule moves too, so the margin is a little wider than the rounding.
        low, high = (abs(logged) + sign * 1.2 * self.error(logged) for sign in (-1, 1))
        return low / high <= value / logged <= high / low

    def shows(self, logged: float, value: float | None) -> bool:
        """Like `allows`, but a zero says nothing of a small value."""
        return self.allows(logged, value) and bool(logged or not value)


@dataclass(frozen=True, slots=True)
class AroundChange:
    """A metric's finite values around a change of its key, each list oldest first."""

    # None where the key was absent, or no number.
    old: float | None
    new: float
    # The last values before the change, and the first ones after it.
    before: Sequence[float]
    after: Sequence[float]
    # The places in `before + after` that are so near the change that it can explain a jump there.
    near: range
    # The newest values since the change, and how many of them are past its grace period.
    latest: Sequence[float]
    settled: int
    # The value that the metric had kept through an earlier change, if it had.
    kept: float | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    status: EvidenceStatus
    # The value that the metric has had ever since it equalled the key.
    steady: float | None = None
    # For a confirmation: where the jump lands, in `before + after + latest`.
    jump: int | None = None


def decimals_of(value: float) -> int:
    return max(-int(_decimal(value).as_tuple().exponent), 0)


def steady_value(values: Sequence[float]) -> float | None:
    last = values[-STEADY_ROWS:]
    return last[0] if len(last) == STEADY_ROWS and len(set(last)) == 1 else None


def judge_unchanged(values: Sequence[float], value: float, precision: Precision) -> Outcome:
    """With no change to the key, a metric that leaves its value may be starting a schedule."""
    steady = steady_value(values)
    if steady is not None and precision.shows(steady, value):
        return Outcome(EvidenceStatus.CONSISTENT, steady)
    return Outcome(EvidenceStatus.UNKNOWN)


def judge_change(change: AroundChange, precision: Precision) -> Outcome:
    if (jump := _find_jump(change, precision)) is not None:
        return Outcome(EvidenceStatus.CONFIRMED, jump=jump)
    steady = steady_value(change.before)
    was_evidence = steady is not None and (
        steady == change.kept or precision.shows(steady, change.old)
    )
    if steady is None or not was_evidence or {*change.after, *change.latest} - {steady}:
        return judge_unchanged(change.latest, change.new, precision)
    if precision.allows(steady, change.new):
        fits = change.latest and precision.shows(steady, change.new)
        return Outcome(EvidenceStatus.CONSISTENT if fits else EvidenceStatus.UNKNOWN, steady)
    is_sure = change.settled >= FAILING_ROWS and not precision.hides(steady, change.new)
    return Outcome(EvidenceStatus.CONTRADICTED if is_sure else EvidenceStatus.UNKNOWN, steady)


def _find_jump(change: AroundChange, precision: Precision) -> int | None:
    values = [*change.before, *change.after]
    for at in change.near:
        if _is_switch(values, at, change, precision) or _is_jump(values, at, change, precision):
            return at
    # A trainer may reload only once an epoch, or use the value only after a restart.
    for at in range(len(change.before), len(values)):
        if _is_switch(values, at, change, precision):
            return at
    for at in range(len(change.latest)):
        if _is_switch(change.latest, at, change, precision):
            return len(values) + at
    return None


def _is_switch(
    values: Sequence[float], at: int, change: AroundChange, precision: Precision
) -> bool:
    """Whether the metric goes straight from the key's old value to its new one."""
    if at < 1 or values[at - 1] == values[at]:
        return False
    left = values[at - 1]
    return (
        (left == change.kept or precision.shows(left, change.old))
        and precision.shows(values[at], change.new)
        and not precision.allows(left, change.new)
    )


def _is_jump(values: Sequence[float], at: int, change: AroundChange, precision: Precision) -> bool:
    """Whether a smooth schedule is scaled as the key was, or lands on the key's new value."""
    start = max(at - 1 - _NEIGHBOURS, 0)
    around = values[start : at + 1 + _NEIGHBOURS]
    if not 3 <= at < len(values) - 2 or min(around) <= 0:
        return False
    left, right = values[at - 1], values[at]
    # A rounded schedule falls in stairs.
    if abs(right - left) <= 1.5 * (precision.error(left) + precision.error(right)):
        return False
    slopes = [math.log(second) - math.log(first) for first, second in pairwise(around)]
    place = at - 1 - start
    jump = slopes[place] - (slopes[place - 1] + slopes[place + 1]) / 2
    del slopes[place]
    if max(slopes) - min(slopes) >= abs(jump) * _SLOPE_TOLERANCE:
        return False
    if precision.shows(right, change.new):
        return True
    if not change.old or change.new / change.old <= 0:
        return False
    wanted = math.log(change.new / change.old)
    return abs(jump - wanted) <= abs(wanted) * _JUMP_TOLERANCE


def _decimal(value: float) -> Decimal:
    return Decimal(repr(value)).normalize()
