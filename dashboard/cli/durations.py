"""A length of time on the command line, such as 12h or 30d."""

import re
from datetime import timedelta

import click

_UNITS = {
    "minutes": ("m", "min", "mins", "minute", "minutes"),
    "hours": ("h", "hr", "hrs", "hour", "hours"),
    "days": ("d", "day", "days"),
    "weeks": ("w", "week", "weeks"),
}
_UNIT_OF = {spelling: unit for unit, spellings in _UNITS.items() for spelling in spellings}
_PART = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?) *([a-z]+) *")


def duration(text: str) -> timedelta:
    """A `type` for an option. It also takes "1h 30m" and "2 Days"."""
    typed = text.strip().lower()
    parts = _PART.findall(typed)
    if not parts or _PART.sub("", typed) or any(unit not in _UNIT_OF for _, unit in parts):
        raise click.BadParameter(f"{text!r} is not a length of time, such as 90m, 12h, 7d or 2w.")
    return sum((timedelta(**{_UNIT_OF[unit]: float(n)}) for n, unit in parts), timedelta())
