"""Parses a trainer's reload lines, and compares the printed values with the config's.

An example is `max_turns 70 → 30, config.lr 0.1 -> 0.2`.
"""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from enum import IntEnum

import numpy as np
import regex

from configsync.formats import Value, parse_value
from runs.errors import TailboardError
from runs.text import shared_start

MAX_LINE_CHARACTERS = 8192
_PATTERN_TIMEOUT_SECONDS = 0.25

_VALUE = r"""
    (?P<nested> [\[({] (?: [^\[\](){}]++ | (?&nested) )*+ [\])}] )
  | "[^"]*+" | '[^']*+'
  | (?: (?!->) [^\s,;→] | ,(?=\d{3}\b) )++
"""
_BUILT_IN = regex.compile(
    rf"""
    (?(DEFINE) (?P<any> {_VALUE} ))
    (?<![\w.\-/]) (?P<key> [^\W\d] (?: [\w.\-/] | \[[\w\-]+\] )*+ ) ['"`]?
    (?: \s*+[:=]\s*+ | \s++ )
    (?&any) \s*+ (?: → | -> ) \s*+ (?P<value> (?&any) )
    """,
    regex.VERBOSE,
)
# `width 64 → 128 needs a restart` reports a change that was seen, and not one that was made.
_NOT_APPLIED = re.compile(
    r"\b(?:(?:needs?|requires?|after|until|on) (?:a |the |next )*restart"
    r"|(?<!no )restart (?:is )?(?:required|needed)"
    r"|ignor(?:ed|ing)|not (?:applied|reloaded)|cannot|rejected|failed)\b",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"[./]")

_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")


class Match(IntEnum):
    DIFFERENT = 0
    # `0.000316` for 0.00031622776: it may be the same value.
    ROUNDED = 1
    SAME = 2


def reloads_in(line: str) -> list[tuple[str, str]]:
    """Each name that `line` reports, with its new value as printed."""
    line = line[:MAX_LINE_CHARACTERS]
    if ("→" not in line and "->" not in line) or _NOT_APPLIED.search(line):
        return []
    # Overlapped, since in `reloaded lr=1->2` the first word also reads as a name.
    matches = _BUILT_IN.finditer(line, overlapped=True, timeout=_PATTERN_TIMEOUT_SECONDS)
    found = []
    with suppress(TimeoutError):
        for match in matches:
            found.append((match["key"], _unpunctuated(match["value"])))
    return found


def key_named(name: str, keys: Collection[str]) -> str | None:
    """The key that shares the most trailing parts with `name`, or None if two keys tie."""
    if name in keys:
        return name
    wanted = _parts(name)
    shared = {key: _shared_ending(wanted, _parts(key)) for key in keys}
    longest = max(shared.values(), default=0)
    best = [key for key, length in shared.items() if length == longest]
    if len(best) > 1:
        # `config.lr` is `lr` rather than `critic.lr`: all of that key is in the name.
        best = [key for key in best if len(_parts(key)) == longest < len(wanted)]
    return best[0] if longest and len(best) == 1 else None


def last_part(name: str) -> str:
    return _parts(name)[-1]


def _unpunctuated(value: str) -> str:
    """Drop what belongs to the sentence around the value: `(lr 1 -> 2).`"""
    return value if value[0] in "[({\"'" else value.rstrip(".)]}") or value


def _parts(key: str) -> list[str]:
    return _SEPARATORS.split(key.replace("-", "_"))


def _shared_ending(first: list[str], second: list[str]) -> int:
    return shared_start(first[::-1], second[::-1])


def match(printed: str, value: Value) -> Match:
    try:
        read = parse_value(printed.replace(",", "") if _THOUSANDS.fullmatch(printed) else printed)
    except TailboardError:
        return Match.DIFFERENT
    return _match(read, value)


def _match(read: Value, value: Value) -> Match:
    # Printing drops a string's quotes, and a loader may have turned it into a number.
    if read.same_as(value) or read.text in (value.text, value.data):
        return Match.SAME
    if read.items and len(read.items) == len(value.items):
        return min(map(_match, read.items, value.items))
    if read.is_number and isinstance(value.data, float) and math.isfinite(value.data):
        return _match_float(read, value.data)
    return Match.DIFFERENT


def _match_float(read: Value, number: float) -> Match:
    if abs(number) < 1e38 and read.data == float(np.float32(number)):
        return Match.SAME
    try:
        exponent = Decimal(read.text).as_tuple().exponent
    except InvalidOperation:
        return Match.DIFFERENT
    # A whole number printed plainly is exact, and a zero says nothing of a small value.
    if not isinstance(exponent, int) or not 0 < abs(exponent) < 300 or not read.data:
        return Match.DIFFERENT
    return Match.ROUNDED if abs(read.data - number) <= 10.0**exponent / 2 else Match.DIFFERENT
