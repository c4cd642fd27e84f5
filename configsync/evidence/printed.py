"""Whether a value that a trainer printed is the value in its config."""

import math
import re
from decimal import Decimal, InvalidOperation
from enum import IntEnum

import numpy as np

from configsync.formats import Value, parse_value
from runs.errors import TailboardError

_THOUSANDS = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?")


class Match(IntEnum):
    DIFFERENT = 0
    # `0.000316` for 0.00031622776: it may be the same value.
    ROUNDED = 1
    SAME = 2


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
