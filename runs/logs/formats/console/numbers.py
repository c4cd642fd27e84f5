"""Finds and converts all the numbers in a text at once, several times faster than a regex can."""

import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import orjson
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Line ends around the text let each rule look a few bytes back or ahead.
_MARGIN = b"\n" * 4
_GOES_BEFORE_NO_NUMBER = np.array([chr(c).isalnum() or chr(c) in "_.@" for c in range(256)])
_MOST_LEADING_ZEROS = 12


@dataclass(frozen=True, slots=True)
class Numbers:
    """A number has digits, and may have a sign, a point and an exponent.

    None starts right after a letter, a digit, `_`, `.` or `@`, as in `top5` and `v1.2`.
    """

    _text: Bytes
    _starts: Places
    _ends: Places

    @classmethod
    def of(cls, utf8: bytes) -> "Numbers":
        text = np.frombuffer(b"".join([_MARGIN, utf8, _MARGIN]), np.uint8)
        return cls(text, *_spans(text))

    def written(self, index: int) -> str:
        return self._text[self._starts[index] : self._ends[index]].tobytes().decode()

    def taken_out(self) -> tuple[str, NDArray[np.float64]]:
        """The text with a zero character in place of each number, and the numbers."""
        text, starts, ends = self._text.copy(), self._starts, self._ends
        bounds = np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [len(text)]])
        outside = np.tile([True, False], len(starts) + 1)[:-1].repeat(np.diff(bounds))
        inside = ~outside
        outside[starts], text[starts] = True, 0
        rest = text[outside][len(_MARGIN) : -len(_MARGIN)]
        # No number starts where another ends, so there is room for a comma.
        inside[ends], text[starts], text[ends] = True, self._text[starts], ord(",")
        self._spell_as_json(text)
        return str(rest.data, "utf-8"), _converted(text[inside][:-1].tobytes())

    def _spell_as_json(self, text: Bytes) -> None:
        """Put spaces over leading zeros, and over a full stop as in `step 10.` or `10.pt`."""
        lasts, firsts = self._ends - 1, self._starts
        text[lasts[text[lasts] == ord(".")]] = ord(" ")
        for _ in range(_MOST_LEADING_ZEROS):
            firsts = firsts[text[firsts] == ord("0")]
            firsts = firsts[_is_digit(text[firsts + 1])]
            if not len(firsts):
                break
            text[firsts] = ord(" ")
            firsts += 1


def _converted(listed: bytes) -> NDArray[np.float64]:
    """orjson converts numbers several times faster than `float`, if JSON can spell them."""
    with suppress(orjson.JSONDecodeError):
        values = orjson.loads(b"[%b]" % listed)
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    return np.fromiter(map(float, listed.split(b",")), np.float64)


def _spans(text: Bytes) -> tuple[Places, Places]:
    # Each run of digits and points holds at most one number, or one exponent, at its start.
    is_point = text == ord(".")
    in_run = _is_digit(text) | is_point
    starts, run_ends = ((in_run[1:] != in_run[:-1]).nonzero()[0] + 1).reshape(-1, 2).T.copy()
    points = np.append(is_point.nonzero()[0], [len(text)] * 2)
    first_point = points.searchsorted(starts)
    ends = np.minimum(run_ends, points[first_point + 1])

    starts_with_digit = ~is_point[starts]
    is_number = starts_with_digit | _is_digit(text[starts + 1])
    is_number &= ~_forbids_number(text, starts - 1)
    before = text[starts - 1]
    has_sign = (before == ord("-")) | (before == ord("+"))

    raised = (is_number & ((text[ends] | 0x20) == ord("e")))[:-1].nonzero()[0]
    exponents = raised + 1
    follows_e = starts[exponents] - has_sign[exponents] == ends[raised] + 1
    raised = _every_other(raised[follows_e & starts_with_digit[exponents]])
    exponents = raised + 1
    ends[raised] = np.minimum(run_ends[exponents], points[first_point[exponents]])
    is_number[exponents] = False

    signed = has_sign.nonzero()[0]
    starts[signed] -= ~_forbids_number(text, starts[signed] - 2)
    return starts[is_number], ends[is_number]


def _is_digit(text: Bytes) -> Mask:
    return text - np.uint8(ord("0")) < 10


def _forbids_number(text: Bytes, places: Places) -> Mask:
    """Whether no number can follow the character whose last byte is at each place."""
    last_bytes = text[places]
    forbids = _GOES_BEFORE_NO_NUMBER.take(last_bytes)
    for at in (last_bytes >= 0x80).nonzero()[0].tolist():
        place = places[at]
        forbids[at] = text[place - 3 : place + 1].tobytes().decode(errors="ignore")[-1].isalnum()
    return forbids


def _every_other(runs: Places) -> Places:
    """Of adjacent runs, as in `1e-5e-3`, the second is an exponent and so has none of its own."""
    chain_starts = np.where(np.diff(runs, prepend=-2) > 1, runs, 0)
    return runs[(runs - np.maximum.accumulate(chain_starts)) % 2 == 0]
