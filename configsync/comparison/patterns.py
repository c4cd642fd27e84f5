"""The two kinds of pattern in a rules file: on keys, and on lines of output."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from runs.errors import TailboardError
from runs.regexes import compile_bounded

_MAX_LINE_LENGTH = 20_000
_LINE_TIMEOUT_SECONDS = 0.1
# Keys and patterns show a byte that is not UTF-8 as an escape, such as `\xe9`.
_STRAY_BYTE = r"\\x[89a-f][0-9a-f]"
_NON_ASCII = r"[^\x00-\x7f]"
_STRAY_OR_NON_ASCII = re.compile(f"({_STRAY_BYTE}|{_NON_ASCII})")


def specificity(patterns: tuple[str, ...], key: str) -> float:
    """How closely the best pattern names a key: -1 for no match, infinite for the key itself."""
    exact, wildcards, weights = _compile(patterns)
    if key in exact:
        return math.inf
    found = wildcards and wildcards.fullmatch(key)
    return weights[found.lastindex - 1] if found and found.lastindex else -1


def matches(patterns: tuple[str, ...], key: str) -> bool:
    return bool(patterns) and specificity(patterns, key) >= 0


@lru_cache(maxsize=512)
def _compile(
    patterns: tuple[str, ...],
) -> tuple[frozenset[str], re.Pattern[str] | None, Sequence[float]]:
    wild = [each for each in patterns if "*" in each or _STRAY_OR_NON_ASCII.search(each)]
    wild.sort(key=_weight, reverse=True)
    either = "|".join(f"{_translate(pattern)}()" for pattern in wild)
    return frozenset(patterns), re.compile(either) if wild else None, list(map(_weight, wild))


def _weight(pattern: str) -> float:
    return len(re.sub(_STRAY_BYTE, "?", pattern).replace("*", "")) if "*" in pattern else math.inf


def _translate(pattern: str) -> str:
    """Atomic groups never backtrack, so no pattern of stars is slow."""
    if "*" not in pattern:
        return _literal(pattern)
    first, *middle, last = map(_literal, pattern.split("*"))
    return first + "".join(f"(?>.*?{part})" for part in middle if part) + f".*{last}"


def _literal(text: str) -> str:
    """The rules file and the config may be saved in different encodings.

    So a stray byte in one matches any one non-ASCII character in the other. Otherwise a `secret`
    pattern would match nothing, and the secret would be shown.
    """
    parts = _STRAY_OR_NON_ASCII.split(text)
    parts[::2], parts[1::2] = map(re.escape, parts[::2]), map(_in_either_encoding, parts[1::2])
    return "".join(parts)


def _in_either_encoding(character: str) -> str:
    # The stored copy of a repo's rules has U+FFFD in place of each stray byte.
    if character == "\ufffd":
        return f"(?:{_STRAY_BYTE}|{_NON_ASCII})"
    return f"(?:{re.escape(character)}|{_NON_ASCII if character.isascii() else _STRAY_BYTE})"


class ReloadPattern:
    """A regular expression for the line that a trainer prints when it applies a key."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._compiled = compile_bounded(text, "reload_line")
        if "key" not in self._compiled.groupindex:
            raise TailboardError(r"reload_line needs a group named key, as in (?P<key>\S+).")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReloadPattern) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def find(self, line: str) -> list[tuple[str, str | None]]:
        """Each key and value on a line. Raises TailboardError if that takes too long."""
        found = self._compiled.finditer(line[:_MAX_LINE_LENGTH], timeout=_LINE_TIMEOUT_SECONDS)
        try:
            return [(one["key"], one.groupdict().get("value")) for one in found if one["key"]]
        except TimeoutError:
            raise TailboardError("reload_line takes too long on a line. Simplify it.") from None
