"""Converts between the units in which one series is printed, such as `950ms` and then `1.02s`."""

import re
from fractions import Fraction

SECONDS: dict[str, Fraction] = {
    name: Fraction(seconds)
    for names, seconds in {
        "ns": "1e-9",
        "us µs": "1e-6",
        "ms": "1e-3",
        "s sec secs second seconds": "1",
        "m min mins minute minutes": "60",
        "h hr hrs hour hours": "3600",
        "d": "86400",
    }.items()
    for name in names.split()
}
_SIZE = re.compile(r"(?i)([kmgt])(i?)b?|b")


def ratio(unit: str, wanted: str) -> float | None:
    """How many of the wanted unit make one `unit`. It is `None` if they measure other things."""
    (kind, size), (wanted_kind, wanted_size) = _measure(unit), _measure(wanted)
    return float(size / wanted_size) if kind == wanted_kind else None


def _measure(unit: str) -> tuple[tuple[str, Fraction | str], Fraction]:
    top, _, bottom = unit.partition("/")
    per = SECONDS.get(bottom, bottom)
    if top in SECONDS:
        return ("seconds", per), SECONDS[top]
    if found := _SIZE.fullmatch(top):
        power = "kmgt".index(found[1].lower()) + 1 if found[1] else 0
        return ("bytes", per), Fraction(1024 if found[2] else 1000) ** power
    return (top, per), Fraction(1)
