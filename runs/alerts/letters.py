"""What a message is made of. Text from hosts and repos is cut to size, and stays on its line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_MAX_LINE_LENGTH = 1000
_MAX_LINES = 60

# Control characters, line separators, lone surrogates, and marks that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    lines: list[str] = field(default_factory=list)
    # A path or a whole URL.
    link: str = ""
    # The incident's own page, where it is acknowledged or silenced.
    incident_link: str = ""
    resolved: bool = False


def one_line(text: str, limit: int = _MAX_LINE_LENGTH) -> str:
    line = _UNSAFE.sub(" ", text).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def tidy_lines(lines: Sequence[str]) -> list[str]:
    kept = [one_line(line) for line in lines[:_MAX_LINES]]
    if len(lines) > _MAX_LINES:
        kept.append(f"… and {len(lines) - _MAX_LINES:,} more lines.")
    return kept
