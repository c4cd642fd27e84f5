"""How values from hosts and repos are written for a database, a terminal or a reader."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice, takewhile

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠", "'")

_MAX_CANDIDATES = 10_000
_MAX_LINE_LENGTH = 1000
_MAX_LINES = 60

# Control characters, line separators, lone surrogates, and marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


def sanitize(text: str) -> str:
    """Postgres holds no NUL, and no half of a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def printable(text: str) -> str:
    """Escape the characters that could control a terminal."""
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


def byte_size(size_bytes: float) -> str:
    if 0 < size_bytes < 10 * 2**20:
        return f"{int(size_bytes) >> 10:,} KiB" if size_bytes >= 2**10 else f"{int(size_bytes)} B"
    if size_bytes < 2**30:
        return f"{int(size_bytes) >> 20} MiB"
    return f"{size_bytes / 2**30:,.1f} GiB"


def dollars(amount: float) -> str:
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


def first_few(names: Sequence[str], limit: int) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many characters, or parts, the two begin with alike."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


def shortened_beside(text: str, others: Iterable[str | None], length: int) -> str:
    """Cut a text to about `length`, but keep the place where it first differs from each other."""
    if len(text) <= length:
        return text
    places = sorted({shared_start(text, other) for other in others if other and other != text})
    if not places or places[-1] < length:
        return f"{text[:length]}…"
    reach = length // 3
    kept, end = text[:reach], reach
    for place in places:
        start = max(place - reach, end)
        kept += ("…" if start > end else "") + text[start : place + reach]
        end = max(end, place + reach)
    return kept + ("…" if end < len(text) else "")


def nearest(name: str, names: Iterable[str]) -> str | None:
    """The same name under another prefix, or else the likeliest misspelling."""
    candidates = list(islice(names, _MAX_CANDIDATES))
    last = _last_part(name)
    prefixed = [candidate for candidate in candidates if _last_part(candidate) == last]
    close = get_close_matches(name, prefixed or candidates, n=1, cutoff=0 if prefixed else 0.6)
    return close[0] if close else None


def did_you_mean(name: str | None) -> str:
    return f" Did you mean {name}?" if name else ""


def _last_part(name: str) -> str:
    return name.replace("/", ".").rpartition(".")[2].lower()


def one_line(text: str, limit: int = _MAX_LINE_LENGTH) -> str:
    line = _UNSAFE.sub(" ", text).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def tidy_lines(lines: Sequence[str]) -> list[str]:
    kept = [one_line(line) for line in lines[:_MAX_LINES]]
    if len(lines) > _MAX_LINES:
        kept.append(f"… and {len(lines) - _MAX_LINES:,} more lines.")
    return kept
