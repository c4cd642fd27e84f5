"""What somebody may have meant by a name that does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MAX_CANDIDATES = 10_000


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
