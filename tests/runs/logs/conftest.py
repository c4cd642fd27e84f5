from dataclasses import dataclass, replace

import pytest

from runs.logs.cursor import Cursor
from runs.logs.reader import Reader
from runs.logs.window import MARK_BYTES, Window


@dataclass
class Reading:
    rows: list
    problems: list
    cursor: Cursor

    @property
    def skipped(self):
        """Each problem's line, and its number of values: none for a whole line."""
        return [(problem.line, problem.values) for problem in self.problems]


def _read(data, *, cuts=(), **options):
    """Read `data` to its end, after seeing it grow to each of the lengths in `cuts`."""
    reading, reader = Reading([], [], Cursor()), Reader("train.log", **options)
    for size, ended in [*((cut, False) for cut in cuts), (len(data), True)]:
        seen, offset = data[:size], reading.cursor.offset
        before = seen[max(0, offset - MARK_BYTES) : offset]
        window = Window(offset, seen[offset:], seen[:MARK_BYTES], before, size, 0)
        for advance in replace(reader, ended=ended).read_on(reading.cursor, [window]):
            rows = [{} for _ in range(advance.batch.rows)]
            for name, column in advance.batch.columns.items():
                for row, value in zip(column.rows.tolist(), column.values.tolist(), strict=True):
                    rows[row][name] = value
            reading.rows += rows
            reading.problems += advance.problems
            reading.cursor = Cursor.from_json(advance.cursor.to_json())
    return reading


@pytest.fixture(scope="session")
def read():
    return _read
