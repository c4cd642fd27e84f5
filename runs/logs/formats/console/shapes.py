"""Splits lines into their numbers and their shapes.

A shape is a line without its numbers. A trainer prints few shapes many times, so each is parsed
once. While it is parsed, each number stands in it as one private-use character, its placeholder.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runs.logs.formats.console.numbers import Numbers
from runs.logs.lines import count_lines, plain_text

GAP = "\0"
_FIRST_PLACEHOLDER = 0xF0000
PLACEHOLDERS = "\U000f0000-\U000fffff"
# For use in patterns: any placeholder.
N = f"[{PLACEHOLDERS}]"

# The commas of 12,288, but not that of a time such as 10:00:01,500.
_THOUSANDS = re.compile(
    r",(?=[0-9]{3})(?<![0-9]:[0-9][0-9],)"
    r"(?:(?<=[=:\s/\[][1-9],)|(?<=[=:\s/\[][1-9][0-9],)|(?<=[=:\s/\[][1-9][0-9][0-9],))"
    r"[0-9]{3}(?:,[0-9]{3}){0,5}(?!,?[0-9])"
)
_NON_FINITE = re.compile(
    rf"""(?i)(?:(?<=[=:(\['"|\t])|(?<=[\w=:|{PLACEHOLDERS} ] ))"""
    r"[-+]?(?:nan|inf(?:inity)?)(?=(?:m?s)?(?![\w/-]))"
)
_PLACEHOLDER = re.compile(N)


@dataclass(frozen=True, slots=True)
class Split:
    shapes: list[str]
    # The numbers of all the lines, in order.
    numbers: Numbers
    values: NDArray[np.float64]


def split(lines: list[bytes]) -> Split:
    data = b"".join(lines)
    if b"\x1b" in data or b"\b" in data:
        text = "\n".join(plain_text(line.rstrip(b"\r\n")) for line in lines).replace("\b", "")
    elif b"\r" in data or count_lines(data) != len(lines):
        text = b"\n".join([line.rstrip(b"\r\n") for line in lines]).decode(errors="replace")
    else:
        text = data[:-1].decode(errors="replace")
    text = text.replace("−", "-").replace("：", ": ").replace("，", ", ").replace("\xa0", " ")
    if "," in text:
        text = _THOUSANDS.sub(lambda commas: commas[0].replace(",", ""), text)
    numbers = Numbers.of(text.replace(GAP, "\ufffd").encode())
    rest, values = numbers.taken_out()
    return Split(rest.split("\n") if lines else [], numbers, values)


def with_placeholders(shape: str) -> tuple[str, list[str]]:
    """The shape to parse, and each `nan` or `inf` in it. Their slots follow the numbers'."""
    first, *others = _PLACEHOLDER.sub("\ufffd", shape).split(GAP)
    text = first + "".join(placeholder(slot) + part for slot, part in enumerate(others))
    words: list[str] = []

    def replace(word: re.Match[str]) -> str:
        words.append(word[0])
        return placeholder(len(others) + len(words) - 1)

    return _NON_FINITE.sub(replace, text, count=0xFFFF - len(others)), words


def placeholder(slot: int) -> str:
    return chr(_FIRST_PLACEHOLDER + slot)


def slot_of(character: str) -> int:
    """Which of the line's numbers a placeholder stands for."""
    return ord(character) - _FIRST_PLACEHOLDER


def slots_in(text: str) -> list[int]:
    return list(map(slot_of, _PLACEHOLDER.findall(text)))


def filled(text: str, numbers: list[str]) -> str:
    return _PLACEHOLDER.sub(lambda found: numbers[slot_of(found[0])], text)
