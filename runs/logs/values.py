"""Numbers and dates, as logs spell them."""

import math
import re
from datetime import UTC, datetime

NUMBER = r"[-+−]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"

_NUMBER = re.compile(NUMBER)
_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(?:[T _](\d\d)[-:](\d\d)(?:[-:](\d\d))?(.{0,24}))?")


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


def date_in(text: str) -> float | None:
    """The epoch seconds of a date written year first. Without a zone, it is taken as UTC."""
    if not (match := _DATE.fullmatch(text.strip())):
        return None
    year, month, day, hour, minute, second, rest = match.groups("")
    rest = rest.replace("UTC", "Z").replace(" ", "")
    try:
        date = datetime.fromisoformat(
            f"{year}-{month}-{day}T{hour or '00'}:{minute or '00'}:{second or '00'}{rest}"
        )
    except ValueError:
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
