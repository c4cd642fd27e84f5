"""Distinguishes a file that cannot be read as a log from one whose first row is still to come."""

import re
from dataclasses import replace

from runs.logs import detect, labels, limits, lines, phases
from runs.logs.cursor import Cursor
from runs.logs.limits import Unreadable
from runs.logs.names import Names
from runs.logs.reader import Reader
from runs.logs.window import MARK_BYTES, Window
from runs.remote.files import Files
from runs.text import counted

_HEAD_BYTES = 64 * 1024
_TITLE_LINES = 4
_FEW_LINES = 3
_NOTABLE_SHARE = 0.25
_START_OF_JSON = re.compile(r'\{\s*(?:"|$)|\[\s*(?:\{|$)')


def problem(reader: Reader, head: bytes, size: int) -> str:
    """Why a file that starts with these bytes cannot be read as a log.

    It is empty if there are rows, or they may simply be next: after a header, say, or once a line
    is finished.
    """
    window = Window(0, head, head[:MARK_BYTES], b"", max(size, len(head)), 0)
    cause = ""
    try:
        for advance in replace(reader, names=Names(), ended=True).read_on(Cursor(), [window]):
            cause = advance.cursor.last_problem
            if advance.batch.rows or advance.cursor.layout.format == detect.DOCUMENT:
                return ""
    except Unreadable as error:
        # A JSON document may be half written. If it stays so, tailing it reports the error.
        return "" if _is_document(head) else str(error)
    if reader.format in detect.RECORDS or (_may_be_the_start(head) and not cause):
        return ""
    place = (
        reader.path if window.at_end else f"the first {len(head) // 1024:,} KiB of {reader.path}"
    )
    if reader.line_pattern:
        return f"No line in {place} matches its line pattern yet."
    if cause and not reader.format:
        return f"No line in {place} could be read as a row. {cause}"
    if reader.format:
        return f"Nothing in {place} reads as a row in the chosen format, {reader.format}."
    return (
        f"Nothing in {place} reads as a row yet. Tailboard reads JSON, tables with a header, "
        "TensorBoard events, and printed names and numbers. Other text needs a line pattern."
    )


def doubt_about(cursor: Cursor) -> str:
    """Why a log that gives rows looks only partly understood. It is empty if it looks fine."""
    if _is_notable(cursor.bad_rows, cursor.rows):
        rows = counted(cursor.rows, "row")
        skipped = f"{cursor.bad_rows:,} lines were skipped, and {rows} could be read."
        return f"{skipped} {cursor.last_problem}".strip()
    unclear_lines = cursor.console.get("unclear_lines", 0)
    if _is_notable(unclear_lines, cursor.console.get("rows", 0)):
        return (
            f"{unclear_lines:,} lines seem to hold results, but Tailboard could not tell which "
            "name belongs to which number. A line pattern can read them."
        )
    subjects = cursor.console.get("subjects", {})
    if _is_notable(subjects.get("doubled", 0), cursor.console.get("rows", 0)):
        return (
            f"{subjects['doubled_name']!r} has several values at one step, and nothing on their "
            "lines tells them apart. They may come from different processes, data sets or "
            "batches, and its chart mixes them."
        )
    if cursor.keys.day_count and cursor.layout.format == detect.CSV:
        return (
            f"{cursor.keys.day_count!r} is read as a metric, since its values are not Unix times. "
            "If they are a spreadsheet's dates, save them as text, such as 2026-03-14 09:30:00."
        )
    return ""


def _is_notable(lines: int, rows: int) -> bool:
    return rows > 0 and lines >= max(_FEW_LINES, rows * _NOTABLE_SHARE)


def reread_may_help(cursor: Cursor, line_pattern: str = "") -> bool:
    """Whether release 0.1.0 began this log, and today's reader may get other rows from it."""
    layout = cursor.layout
    if not cursor.older_reader or line_pattern:
        return False
    is_mixed = any(
        name.lower().endswith("rank") or phases.is_column(name) or labels.is_subject(name)
        for name in layout.header
    )
    is_doubtful = is_mixed or cursor.bad_rows or cursor.bad_values or layout.delimiter == "|"
    return layout.format == detect.TEXT or (layout.format == detect.CSV and bool(is_doubtful))


def check(reader: Reader, files: Files) -> str:
    """The `problem` of the reader's file. More is read only if its start has no rows."""
    for length in (_HEAD_BYTES, limits.MIB):
        window = Window.read(files, reader.path, 0, length)
        if not (found := problem(reader, window.data, window.size)) or window.at_end:
            break
    return found


def _is_document(head: bytes) -> bool:
    try:
        return detect.detect(head, ended=True) == detect.DOCUMENT
    except Unreadable:
        return False


def _may_be_the_start(head: bytes) -> bool:
    if detect.detect(head, ended=True) in detect.RECORDS:
        return True
    text = lines.to_utf8(head, lines.encoding_of(head)).decode("utf-8-sig", "replace").strip("\0")
    written = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if not written or re.fullmatch(r"\w+", text):
        return True
    # One JSON value on one line is read even without its line end, so this one is unfinished.
    if _START_OF_JSON.match(written[0].strip()) and (len(written) == 1 or len(written[0]) < 3):
        return True
    return len(written) <= _TITLE_LINES + 1 and _is_header(written[-1])


def _is_header(line: str) -> bool:
    cells = [cell.strip(' "') for cell in re.split(r"[,\t;|]", line)]
    return len(cells) > 1 and not any(re.fullmatch(r"[-+.\deE]*\d", cell) for cell in cells)
