"""Regular expressions that users write. Search with them only under a `timeout`."""

import math
import re
from functools import lru_cache

import regex

from runs.errors import TailboardError

MAX_CHARACTERS = 1000

_MAX_REPEATS = 100_000
_REPEAT = re.compile(r"\{\s*(\d{1,9})")


@lru_cache(maxsize=256)
def compile_bounded(text: str, subject: str) -> regex.Pattern[str]:
    """`subject` starts the sentence of a refusal, as "The line pattern" does."""
    # Compiling writes counted repeats out in full, and nested ones multiply.
    repeats = math.prod(max(1, int(count)) for count in _REPEAT.findall(text))
    if len(text) > MAX_CHARACTERS or repeats > _MAX_REPEATS:
        raise TailboardError(
            f"{subject} is too long, or repeats too much. Keep it within {MAX_CHARACTERS:,} "
            "characters, and use smaller counts in {…}."
        )
    try:
        return regex.compile(text)
    except (regex.error, RecursionError, ValueError) as error:
        raise TailboardError(f"{subject} is not a regular expression: {error}.") from None
