"""CSV and TSV: a header, which may repeat or change, and rows of cells."""

import re
from collections.abc import Container
from dataclasses import replace

import numpy as np

from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.cursor import Layout
from runs.logs.formats.cells import add_column, is_value, shows_decimal_comma
from runs.logs.formats.records import has_full_line, record_at, rejoined
from runs.logs.keys import could_be_step
from runs.logs.names import unused
from runs.logs.values import is_blank, is_number

_WORD = re.compile(r"[^\W\d][^\s=:]*")
_LETTER = re.compile(r"[^\W\d]")
# Blank, or a comment, which a spreadsheet's `#N/A` or `#DIV/0!` is not.
_NO_RECORD = re.compile(r"\s*+(?:$|#(?!N/A|[A-Z/0]+[!?])|```|sep=.\s*$)")
_SUMMARY = re.compile(
    r"(?i)\s*((grand |sub-?)?totals?|sum|mean|average|avg|median|std|stdev|min|max|overall)[.:]?\s*"
)
# In such a column, the total is one of the things that are logged at each step.
_TERM = re.compile(r"(?i)term|component|loss|metric")
_TITLE_LINES = 500


def find_header(lines: list[bytes], stored: Container[str] = ()) -> tuple[int, Layout] | None:
    """The line of the first header that has a row under it, past any title or comment.

    `stored` holds the names that the run has stored already.
    """
    texts = _decoded(lines)
    found = [header for each in ",\t;|" if (header := _find_header(texts, each, stored))]
    return min(found, key=lambda header: (-len(header[1].header), header[0]), default=None)


def read(lines: list[bytes], out: Collector, layout: Layout, *, ended: bool) -> tuple[int, Layout]:
    """Return the number of lines taken, and the layout of those that follow."""
    start = 0
    if not layout.header:
        if not (found := find_header(lines, out.names)):
            return 0, layout
        start = found[0] + 1
        layout = replace(found[1], format=layout.format, encoding=layout.encoding)
    table = _Table(layout, out)
    return table.read(_decoded(lines), start, ended=ended), table.layout


class _Table:
    def __init__(self, layout: Layout, out: Collector) -> None:
        self.layout = layout
        self._out = out
        # The rows since the latest header.
        self._rows: list[list[str]] = []
        # A column that held a number. Checking it first recognises most rows by one cell.
        self._probe = 0

    def read(self, lines: list[str], number: int, *, ended: bool) -> int:
        delimiter = self.layout.delimiter
        while number < len(lines):
            if _NO_RECORD.match(lines[number]):
                number += 1
                continue
            record, width = record_at(lines, number, delimiter), len(self.layout.header)
            if record.whole:
                problem = self._add_record(record.cells, number)
            elif ended or has_full_line(lines, number + 1, delimiter, width):
                problem = "A quotation mark on this line is never closed."
            else:
                break
            if problem:
                self._out.bad_line(number, problem)
            # A bad record's later lines get a chance of their own.
            number += 1 if problem else record.lines
        self._flush()
        return number

    def _add_record(self, cells: list[str], number: int) -> str | None:
        header = self.layout.header
        if len(cells) > limits.COLUMNS:
            return f"The line has more than {limits.COLUMNS:,} cells."
        if len(cells) > len(header) and self._out.unwraps:
            cells = rejoined(cells, self.layout.delimiter)
        if len(cells) != len(header) or not self._holds_number(cells):
            if all(map(is_blank, cells)):
                return None
            names = _names(cells, header, self._out.names)
            if _is_header(names, header):
                self._flush()
                self.layout = replace(self.layout, header=names)
                return None
            if not _fits(cells, header):
                return f"The line has {len(cells)} cells, and the header has {len(header)}."
            if not any(map(is_value, cells)):
                return "The line holds no number."
            cells = (cells + [""] * len(header))[: len(header)]
        if self._out.unwraps and _is_summary(cells, header):
            return "The line is a total or another summary of the rows."
        self._rows.append(cells)
        self._out.row_lines.append(number)
        return None

    def _holds_number(self, cells: list[str]) -> bool:
        if self._is_number_at(cells, self._probe % len(cells)):
            return True
        self._probe = next((at for at in range(len(cells)) if self._is_number_at(cells, at)), -1)
        return self._probe >= 0

    def _is_number_at(self, cells: list[str], at: int) -> bool:
        cell = cells[at].strip()
        return cell != self.layout.header[at] and is_number(cell)

    def _flush(self) -> None:
        if not self._rows:
            return
        end = len(self._out.row_lines)
        rows = np.arange(end - len(self._rows), end)
        columns = list(zip(*self._rows, strict=True))
        if self.layout.delimiter != "," and any(map(shows_decimal_comma, columns)):
            self.layout = replace(self.layout, decimal_comma=True)
        for name, cells in zip(self.layout.header, columns, strict=True):
            # pandas writes its index under no name.
            if name:
                add_column(name, rows, cells, self._out, decimal_comma=self.layout.decimal_comma)
        self._rows = []


def _decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="surrogateescape") for line in lines]


def _find_header(
    lines: list[str], delimiter: str, stored: Container[str]
) -> tuple[int, Layout] | None:
    found, header = 0, list[str]()
    for number, line in enumerate(lines[:_TITLE_LINES]):
        if commented := bool(_NO_RECORD.match(line)):
            # numpy writes the header as a comment.
            cells = line.lstrip("# ").split(delimiter) if line.startswith("#") else []
        else:
            cells = rejoined(record_at(lines, number, delimiter).cells, delimiter)
        if len(cells) > limits.COLUMNS:
            continue
        if not commented and any(map(is_value, cells)) and _is_row_under(cells, header):
            return found, Layout(delimiter=delimiter, header=_names(header, stored))
        # The nearest line of words, unless it is a row of units under the names.
        units = len(cells) == len(header) and _words(cells) < _words(header)
        if _words(cells) and not units and not (commented and len(cells) < len(header)):
            found, header = number, cells
    return None


def _is_row_under(cells: list[str], header: list[str]) -> bool:
    if 1 < len(cells) < len(header) and all(map(is_value, cells)):
        # The rows are too short. Reading them says so, which helps more than finding no header.
        return all(_WORD.fullmatch(name.strip()) for name in header)
    if not header or not _fits(cells, _names(header)) or _words(cells) >= _words(header):
        return False
    return len(header) > 1 or bool(_WORD.fullmatch(header[0].strip()))


def _words(cells: list[str]) -> int:
    return sum(bool(_LETTER.search(cell)) and not is_value(cell) for cell in cells)


def _names(cells: list[str], *stored: Container[str]) -> list[str]:
    taken: dict[str, int] = {}
    # The header is stored with the cursor. One more than the limit is enough to be refused.
    names = (_name(cell, stored)[: limits.NAME_CHARACTERS + 1] for cell in cells)
    return [unused(name, taken) if name else "" for name in names]


def _name(cell: str, stored: tuple[Container[str], ...]) -> str:
    """A byte that is not UTF-8 becomes U+FFFD, except in a name that release 0.1.0 stored.

    That release read such bytes as Windows-1252, and a metric must not change its name mid-run.
    """
    data = cell.encode(errors="surrogateescape")
    name, old_name = (data.decode(each, "replace").strip() for each in ("utf-8", "cp1252"))
    return old_name if "\ufffd" in name and any(old_name in each for each in stored) else name


def _fits(cells: list[str], header: list[str]) -> bool:
    """Cells may be missing only under no name, and extra only where empty."""
    return not any(header[len(cells) :]) and not "".join(cells[len(header) :]).strip()


def _is_summary(cells: list[str], header: list[str]) -> bool:
    """A mean with a step of its own, as over data sets, is a row like the others."""
    if not _SUMMARY.fullmatch(cells[0] or next(filter(None, cells))):
        return False
    steps = [cell for name, cell in zip(header, cells, strict=True) if could_be_step(name)]
    is_total = "total" in cells[0].lower() and not _TERM.search(header[0])
    return is_total or not (header[0] and steps and all(map(is_value, steps)))


def _is_header(new_header: list[str], header: list[str]) -> bool:
    """Whether these are the names again, or new ones, rather than a row or a message."""
    names = [name for name in new_header if name]
    known = [name for name in header if name]
    if names == known:
        return True
    if len(names) < 2 or any(is_value(name) and name not in known for name in names):
        return False
    words = all(_WORD.fullmatch(name) and not is_blank(name) for name in names)
    return words or not set(names).isdisjoint(known)
