"""Recognises one drawing of a progress bar: tqdm's, Keras's, Rich's and those like them."""

import re
from dataclasses import dataclass

from runs.logs.formats.console.line import Sum
from runs.logs.formats.console.pairs import Pair
from runs.logs.formats.console.shapes import N, slot_of, slots_in

_CLOCK = rf"{N}(?::{N}){{1,2}}"
_COUNT = (
    rf"(?P<count>{N})(?P<scaled>[a-zA-Z]{{0,3}})/"
    rf"(?:(?P<total>{N})(?P<unit>[a-zA-Z]{{0,3}})|\?|Unknown|None|--)"
)
_TQDM_END = (
    rf" \[{_CLOCK}(?:<(?P<left>{_CLOCK})|<[^,]{{1,20}},?)?,(?P<rate>[^,\]]{{0,30}})"
    r"(?P<values>(?:[^\[\]]|\[[^\[\]]*\])*)\]?(?P<rest>.*)"
)
_BARS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:{N}%)?\|[^|]{{0,400}}\| *{_COUNT}{_TQDM_END}",
        # tqdm without a total, or without the drawing.
        rf"(?P<count>{N})(?P<scaled>[kMG]?)[a-zA-Z]{{1,10}}{_TQDM_END}",
        rf"(?:{N}% +)?{_COUNT}{_TQDM_END}",
        # Keras draws the bar after the counter, or leaves it out.
        rf"^ *{_COUNT} +(?:\[[=>.]+\]|[━─]+|-(?= {N}s)|(?={N}s ))"
        rf"(?:(?: -)? (?:ETA: )?(?P<left>{_CLOCK}|{N}(?=s\b))s?)?(?P<values>.*)",
        # A hand-written bar may have the counter after its values.
        rf"^ *\[[=>.]{{5,}}\](?P<values>.*) {_COUNT} *$",
        rf"(?:{N}% )?(?<![━─╸╺])[━─╸╺]{{5,}}+ +(?:{N}% +)?{_COUNT}"
        rf"(?: {_CLOCK} [•<] (?P<left>{_CLOCK}))?(?P<rate> *{N}? ?\w*/\w+)?(?P<values>.*)",
    )
]
# The label of a bar over something other than training.
_OTHER_WORK = re.compile(
    r"(?i)load|fetch|writ|sav|scan|cach|extract|pars|token|generating|resolv|convert|process"
    r"|\bmap\b|filter|format|pack|copy|build|read|predict|sampl|infer|\.\w{2,11}: *$"
)
_LONGEST_BAR = 20_000


@dataclass(frozen=True, slots=True)
class Bar:
    label: str
    counter: Pair
    seconds_left: Sum
    values: str
    # What another writer printed after it, on the same line.
    rest: str
    # It counts bytes, or its label names other work.
    is_other_work: bool


def find(text: str) -> Bar | None:
    if len(text) > _LONGEST_BAR:
        return None
    found = next(filter(None, (pattern.search(text) for pattern in _BARS)), None)
    if not found:
        return None
    parts = {name: part or "" for name, part in found.groupdict().items()}
    label, total, clock = text[: found.start()], parts.get("total"), slots_in(parts.get("left", ""))
    counts_bytes = re.search(r"B/s|/B|iB", parts.get("rate", ""))
    return Bar(
        label,
        Pair("", slot_of(parts["count"]), slot_of(total) if total else None),
        tuple((slot, 60.0**power) for power, slot in enumerate(reversed(clock))),
        parts["values"],
        parts.get("rest", ""),
        bool(parts["scaled"] or parts.get("unit") or counts_bytes)
        or bool(_OTHER_WORK.search(label) and not re.search(r"(?i)epoch|loss|validat", label)),
    )
