"""The words of a line that may say what its values are about, such as a data set or a fold."""

import re

from runs.logs.formats.console import words
from runs.logs.formats.console.pairs import Pair
from runs.logs.formats.console.shapes import PLACEHOLDERS, N, placeholder

_LONGEST_SUBJECT = 60
_PART = r"(?:fold|trial|seed|stage|phase|task|split|run)"
_INDEX = re.compile(rf"{_PART}|class|layer|level|head|agent|env|player|client|model", re.IGNORECASE)
_WORD = re.compile(
    rf"(?i)\b(?:{_INDEX.pattern})[ #=:]{{1,2}}{N}|(?<![\w{PLACEHOLDERS}])[^\W\d][\w-]*"
)
_HEADING = re.compile(
    rf"(?i)[^\w{PLACEHOLDERS}]*(?:[a-z]+ ){{0,3}}?({_PART})(?:(?<=fold):)?[ #]{{1,3}}"
    rf"({N}|\w{{1,60}}(?= results?\b))(?:/{N}| of {N}| results?)?[^\w{PLACEHOLDERS}]*"
)
# After the last number, a bare word may be its unit.
_TAG = re.compile(r"[(\[|][ \w=:-]{1,60}|\b\w{1,30}(?:=|: )[\w-]+")
# These belong to a date, a unit or a logger, and change without changing the subject.
_NO_SUBJECT = re.compile(
    r"(?i)mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|[ap]m"
    r"|info|eta|tensor|device|cuda|grad_fn|\w+Backward\d*"
)


def subject_of(pairs: list[Pair], tail: str) -> str:
    """The words that belong to no name, and the numbers that say which one is meant."""
    found = []
    for pair in pairs:
        found += _WORD.findall(pair.before)
        if is_index(pair.name):
            found.append(f"{pair.name} {placeholder(pair.slot)}")
    found += _WORD.findall(" ".join(_TAG.findall(tail)))
    kept = (word for word in found if not (_NO_SUBJECT.fullmatch(word) or words.is_phase(word)))
    return " ".join(kept)[:_LONGEST_SUBJECT]


def heading_in(text: str) -> str:
    """`Fold 2`, for a line such as `=== Fold 2/3 ===`."""
    found = _HEADING.fullmatch(text[:200])
    return f"{found[1]} {found[2]}" if found else ""


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))
