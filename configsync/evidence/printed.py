"""Whether a value that a trainer printed is the value in its config."""

import ast
import math
import struct
from decimal import Decimal, InvalidOperation
from enum import IntEnum
from typing import Any

import yaml

_WORDS = {"true": True, "false": False, "none": None, "null": None}


class Match(IntEnum):
    DIFFERENT = 0
    # `0.000316` for 0.00031622776: it may be the same value.
    ROUNDED = 1
    SAME = 2


def match(printed: str, value: Any) -> Match:
    text = printed.strip()
    if isinstance(value, str):
        return Match.SAME if value in (text, _literal(text)) else Match.DIFFERENT
    if isinstance(value, bool):
        spellings = (str(value).lower(), str(int(value)), str(float(value)))
        return Match.SAME if text.lower() in spellings else Match.DIFFERENT
    if isinstance(value, int | float):
        return _match_number(text.replace(",", ""), value)
    if value is None:
        return Match.SAME if _WORDS.get(text.lower(), text) is None else Match.DIFFERENT
    if isinstance(value, list | tuple) and isinstance(items := _literal(text), list | tuple):
        if len(items) != len(value):
            return Match.DIFFERENT
        return min(map(match, map(str, items), value), default=Match.SAME)
    return Match.SAME if value in (text, _literal(text)) else Match.DIFFERENT


def _match_number(text: str, value: float) -> Match:
    try:
        number = Decimal(text)
        read = float(number)
        exact = float(value)
    except (InvalidOperation, ValueError, OverflowError):
        return Match.DIFFERENT
    if isinstance(value, int) and number == value:
        return Match.SAME
    if isinstance(value, float) and (read in (exact, _as_float32(exact)) or _both_nan(read, exact)):
        return Match.SAME
    exponent = number.as_tuple().exponent
    # A whole number printed plainly is exact, and a zero says nothing of a small value.
    if not isinstance(exponent, int) or exponent == 0 or not read or not math.isfinite(read):
        return Match.DIFFERENT
    return Match.ROUNDED if abs(read - exact) <= 10.0**exponent / 2 else Match.DIFFERENT


def _both_nan(first: float, second: float) -> bool:
    return math.isnan(first) and math.isnan(second)


def _as_float32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return value


def _literal(text: str) -> Any:
    """Read Python's spelling, else JSON's or YAML's; else it is just text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        pass
    # Aliases could expand without limit, and no trainer prints them.
    if not text.startswith(("[", "{")) or "*" in text:
        return text
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return text
