"""Lines to the cells of CSV records, where a quoted cell may hold line ends."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from runs.logs import limits

csv.field_size_limit(2 * limits.LINE_BYTES)

_OPEN_TENSOR = re.compile(r"\s*(?:tensor|[aA]rray)\([^)]{1,200}")


@dataclass(frozen=True, slots=True)
class Record:
    cells: list[str]
    lines: int
    # False where the lines ran out inside quotes.
    whole: bool = True


def record_at(lines: list[str], start: int, delimiter: str) -> Record:
    line = lines[start]
    if '"' not in line:
        return Record(line.rstrip("\r\n").split(delimiter), 1)
    ran_out = False

    def rest() -> Iterator[str]:
        nonlocal ran_out
        yield from map(lines.__getitem__, range(start, len(lines)))
        ran_out = True

    reader = csv.reader(rest(), delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return Record([], 1, whole=False)
    return Record(cells, reader.line_num, whole=not ran_out)


def has_full_line(lines: list[str], start: int, delimiter: str, width: int) -> bool:
    """Whether one of the next lines is a record by itself, so that an open quote was stray."""
    return any(
        line.count(delimiter) == width - 1 and '"' not in line and not line[0].isspace()
        for line in islice(lines, start, start + 100)
        if line
    )


def rejoined(cells: list[str], delimiter: str) -> list[str]:
    """A writer that adds no quotes splits `tensor(0.9, device='cuda:0')` into two cells."""
    joined: list[str] = []
    for cell in cells:
        if joined and _OPEN_TENSOR.fullmatch(joined[-1]) and "=" in cell:
            joined[-1] += delimiter + cell
        else:
            joined.append(cell)
    return joined
