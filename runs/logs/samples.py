"""Sample lines of a log, each with what was read from it."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice

from runs.logs import detect, lines
from runs.logs.cursor import Cursor
from runs.logs.reader import Reader
from runs.logs.window import MARK_BYTES, Window
from runs.text import figure

_LONGEST_TEXT = 1000
_LINES_BEFORE = 3
_MOST_VALUES = 50


@dataclass(frozen=True, slots=True)
class SampleLine:
    # Counted from 1.
    number: int
    text: str
    values: dict[str, float] = field(default_factory=dict)
    problem: str = ""

    @property
    def shown_values(self) -> list[tuple[str, str]]:
        return [(name, figure(value)) for name, value in islice(self.values.items(), _MOST_VALUES)]


def of_head(
    head: bytes, *, log_format: str = "", line_pattern: str = "", limit: int = 30
) -> list[SampleLine]:
    """The lines from just above the first row, or the last ones if there is no row.

    `head` is UTF-8. A format without lines gives none.
    """
    reader = Reader("This file", format=log_format, line_pattern=line_pattern, ended=True)
    values: dict[int, dict[str, float]] = defaultdict(dict)
    problems: dict[int, str] = {}
    for advance in reader.read_on(
        Cursor(), [Window(0, head, head[:MARK_BYTES], b"", len(head), 0)]
    ):
        if advance.cursor.layout.format in (*detect.RECORDS, detect.DOCUMENT):
            return []
        for name, column in advance.batch.columns.items():
            for row, value in zip(column.rows.tolist(), column.values.tolist(), strict=True):
                values[advance.row_lines[row]][name] = value
        problems |= {problem.line: problem.reason for problem in advance.problems}
    found = [
        SampleLine(number, text[:_LONGEST_TEXT], values.get(number, {}), problems.get(number, ""))
        for number, line in enumerate(head.splitlines(), 1)
        if (text := lines.plain_text(line).strip("\ufeff\0\b").rstrip())
    ]
    first = next((at for at, line in enumerate(found) if line.values or line.problem), None)
    start = len(found) - limit if first is None else first - _LINES_BEFORE
    return found[max(start, 0) :][:limit]
