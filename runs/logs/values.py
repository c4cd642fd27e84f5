"""Numbers and dates, as logs spell them."""

import math
import re
from datetime import UTC, datetime

NUMBER = r"[-+−]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"

_NUMBER = re.compile(NUMBER)
_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(?:[T _](\d\d)[-:](\d\d)(?:[-:](\d\d))?(.{0,24}))?")
_DOTTED_DATE = re.compile(r"^(\d\d)\.(\d\d)\.(\d{4})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_FIRST = re.compile(
    r"(?:\w{3}, )?(?P<day>\d\d?) (?P<month>[A-Za-z]{3,9}) (?P<year>\d{4})(?P<rest>.*)"
)
# As `time.ctime()` writes it.
_CTIME = re.compile(r"\w{3} (?P<month>\w{3}) +(?P<day>\d\d?)(?P<rest> \S+) (?P<year>\d{4})")
_EITHER_FIRST = re.compile(r"\d\d?[-/]\d\d?[-/]\d{4}\b")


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
    """A date's epoch seconds. Without a zone, it is taken as UTC."""
    text = text.strip()
    if not (match := _DATE.fullmatch(text) or _DATE.fullmatch(_year_first(text))):
        return None
    year, month, day, hour, minute, second, rest = match.groups("")
    rest = rest.replace("UTC", "Z").replace("GMT", "Z").replace(" ", "")
    try:
        date = datetime.fromisoformat(
            f"{year}-{month}-{day}T{hour or '00'}:{minute or '00'}:{second or '00'}{rest}"
        )
    except ValueError:
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def is_ambiguous_date(text: str) -> bool:
    """Whether it is written like 01/02/2026, which is one day here and another there."""
    return _EITHER_FIRST.match(text.strip()) is not None


def _year_first(text: str) -> str:
    match = _DAY_FIRST.fullmatch(text) or _CTIME.fullmatch(text)
    if not match or (month := match["month"][:3].lower()) not in _MONTHS:
        return _DOTTED_DATE.sub(r"\3-\2-\1", text)
    return f"{match['year']}-{_MONTHS.index(month) + 1:02}-{match['day']:0>2}{match['rest']}"
