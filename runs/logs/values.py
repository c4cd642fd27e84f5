"""Numbers and dates, as logs spell them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar, cast

Value = TypeVar("Value")

NUMBER = r"[-+−]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"

_NUMBER = re.compile(NUMBER)
# A number as PyTorch, NumPy, JAX or TensorFlow prints it.
_WRAPPED = re.compile(
    rf"\s*(?:(?:tf\.)?[tT]ensor|[aA]rray|(?:np|numpy)\.(?:float|u?int)\d+)"
    rf"\(\[*(?P<number>{NUMBER})\]*(?:, ?\w+=.{{1,200}})?\)\s*"
)
# Spellings other than ISO 8601 in which the day and the month cannot be confused.
_DATE_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%a, %d %b %Y")
    for time in (" %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S,%f", " %H:%M", " %H-%M-%S", " %H-%M", "")
] + ["%a %b %d %H:%M:%S %Y"]
_ZONE = re.compile(r"(?<=[-:]\d\d)([.,]\d+)? ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+]\d\d:?\d\d))$")
_EITHER_FIRST = re.compile(r"\d\d?[-/]\d\d?[-/]\d{4}\b")
_NO_VALUE = {"", "-", "--", "na", "n/a", "<na>", "none", "null", "true", "false"}


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _NO_VALUE


def number_in(text: str) -> float | None:
    """The number that is the whole of `text`. `OverflowError` for an integer beyond float64."""
    text = text.strip()
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace("−", "-"))
    if math.isinf(number) and text[1:].isdigit():
        raise OverflowError
    return number


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def unwrapped(value: Value) -> Value:
    """`tensor(0.9, device='cuda:0')` is `0.9`. Anything else is returned as it is."""
    if isinstance(value, str) and "(" in value and (found := _WRAPPED.fullmatch(value)):
        return cast(Value, found["number"])
    return value


def date_in(text: str) -> float | None:
    """A date's epoch seconds. Without a zone, it is taken as UTC."""
    text = text.strip()
    if not 10 <= len(text) <= 60:
        return None
    date = _iso_date(text.replace("/", "-")) or _spelled_date(text.replace("_", " "))
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp() if date else None


def is_ambiguous_date(text: str) -> bool:
    """Whether it is written like 01/02/2026, which is one day here and another there."""
    return _EITHER_FIRST.match(text.strip()) is not None


def _iso_date(text: str) -> datetime | None:
    # In `2026-01-01_10-30`, the standard library would take the minutes for a zone.
    if text[4] != "-" or text[13:14] == "-":
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _spelled_date(text: str) -> datetime | None:
    zone = _ZONE.search(text)
    if zone:
        text = text[: zone.start()] + (zone[1] or "") + (zone[2] or "+0000")
    if text[10:11] == "T":
        text = f"{text[:10]} {text[11:]}"
    for spelling in _spellings(re.sub(r"\d", "1", text), "%z" if zone else ""):
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    return None


@lru_cache(maxsize=256)
def _spellings(example: str, zone: str) -> list[str]:
    """Trying each format is slow, so it is done once for all dates that differ only in digits."""
    found = []
    for spelling in _DATE_FORMATS:
        with suppress(ValueError):
            datetime.strptime(example, spelling + zone)
            found.append(spelling + zone)
    return found
