"""How values from hosts and repos are written for a database, a terminal or a reader."""

import math
import operator
from collections.abc import Sequence
from itertools import takewhile

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠", "'")


def storable(text: str) -> str:
    """Postgres holds no NUL, and no half of a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def printable(text: str) -> str:
    """With escapes for what could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def safe_cell(text: str) -> str:
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text


def figure(value: float) -> str:
    """A whole number in full, and any other to six digits."""
    is_whole = float(value).is_integer() and abs(value) < 1e16
    return f"{value:,.0f}" if is_whole else f"{value:,.6g}"


def number(value: float | str | None) -> str:
    """Whole numbers in full, and others to four significant digits."""
    if value is None or isinstance(value, str):
        return value or "–"
    if math.isnan(value):
        return "NaN"
    if abs(value) < 1e15 and (value == int(value) or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 60:
        return f"{max(0, round(seconds))} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 48 * 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{round(minutes / (24 * 60)):,} days"


def first_few(names: Sequence[str], limit: int) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many characters, or parts, the two begin with alike."""
    return sum(takewhile(bool, map(operator.eq, first, second)))
