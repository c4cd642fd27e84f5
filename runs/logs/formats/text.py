"""Printed lines as a line pattern reads them, or as release 0.1.0 read `key=value` pairs.

A log that was begun by that release goes on being read here. Any other is read by `console`.
"""

import re
import time
from itertools import islice

import regex

from runs.errors import TailboardError
from runs.logs import limits
from runs.logs.collector import Collector
from runs.logs.keys import could_be_step
from runs.logs.limits import TooSlow
from runs.logs.lines import plain_text
from runs.logs.names import unused
from runs.logs.values import NUMBER
from runs.regexes import compile_bounded

_START = r"""(?<![^\s,;|:({\[\]'"])"""
# Words that belong to the name after them: `val loss` is not `train loss`.
_QUALIFIER = (
    r"(?i:(?:train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev|avg|average|mean|best|total|max|min"
    r"|learning|grad|policy|value|global|episode|epoch|step|batch)\.? ){0,3}"
)
_NAME = r"[^\W\d][\w./@%-]{0,200}+(?<!\.py)(?:\[[\w.=]{1,40}\]|\([\w./%]{1,40}\))?"
_UNIT = r"(?:%|[mµun]?s|sec|min|h|[KMGT]i?B|it/s|s/it|/s|/\d+)?"
# A number ends where no time, version, date, id or `1,234` goes on.
_END = r"(?![\w%/]|[-.:,]\d)"
_PAIR = re.compile(
    rf"""{_START}({_QUALIFIER}{_NAME})['"]? ?[=:]\s{{0,20}}"""
    rf"""(?:['"\[]|tensor\(|np\.float\d\d\()?((?>{NUMBER}))(?!\s*,[^\]=:]*\]){_UNIT}{_END}"""
)
_COUNTER = re.compile(rf"(?i){_START}(step|iter|iteration|epoch|episode) +\[?(\d+)(?![\w]|[.,]\d)")
_GROUPED = re.compile(r"(?<=[=:\s])\d{1,3}(?:,\d{3})+(?!,?\d)")
_DATE = re.compile(r"\[?(\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?)")
# A pattern's total time limit allows a few very slow lines, and a little time for each other line.
_SLOW_LINES = 8
_SECONDS_A_LINE = 0.002
_SAMPLE_BYTES = 4096


def read(lines: list[bytes], out: Collector, line_pattern: str = "") -> None:
    """A line that names no number is ordinary output. It is neither a row nor a bad line."""
    pattern = compile_pattern(line_pattern) if line_pattern else None
    rows = []
    started = time.thread_time()
    for number, line in enumerate(lines):
        try:
            row = _matched(pattern, _text(line)) if pattern else _pairs(_text(line))
        except TimeoutError:
            out.bad_line(number, "The line pattern took too long on this line.")
            row = {}
        if len(row) > limits.COLUMNS:
            out.bad_line(number, f"The line has more than {limits.COLUMNS:,} values.")
        elif row:
            rows.append(row)
            out.row_lines.append(number)
        allowed_seconds = _SLOW_LINES * limits.PATTERN_SECONDS + number * _SECONDS_A_LINE
        if pattern and time.thread_time() - started > allowed_seconds:
            raise TooSlow("takes too long to search with this pattern: simplify it")
    out.add_rows(rows)


def is_row(line: bytes) -> bool:
    return bool(_pairs(_text(line[:_SAMPLE_BYTES])))


def count_rows(lines: list[bytes]) -> int:
    """How many lines look like rows, rather than like settings printed once each."""
    count = 0
    seen: set[str] = set()
    for line in lines:
        names = _pairs(_text(line[:_SAMPLE_BYTES])).keys() - {"timestamp"}
        count += bool(names & seen) or (len(names) > 1 and any(map(could_be_step, names)))
        seen |= names
    return count


def compile_pattern(text: str) -> regex.Pattern[str]:
    if not text.isprintable():
        raise TailboardError(r"Write a line pattern's control characters as escapes, such as \t.")
    pattern = compile_bounded(text, "The line pattern")
    if not pattern.groupindex:
        raise TailboardError(r"The line pattern needs a named group, such as (?P<loss>\S+).")
    return pattern


def _text(line: bytes) -> str:
    return plain_text(line).rstrip()


def _pairs(text: str) -> dict[str, str]:
    if "=" not in text and ":" not in text:
        return {}
    date = _DATE.match(text)
    text = _GROUPED.sub(lambda match: match[0].replace(",", ""), text)
    taken: dict[str, int] = {}
    pairs = islice(_PAIR.finditer(text), limits.COLUMNS + 1)
    row = {unused(pair[1], taken): pair[2] for pair in pairs}
    if row:
        for name, value in _COUNTER.findall(text):
            row.setdefault(name, value)
        if date:
            row.setdefault("timestamp", date[1])
    return row


def _matched(pattern: regex.Pattern[str], text: str) -> dict[str, str]:
    """Each named group is a metric, but for `key` and `value`, which give one between them."""
    row: dict[str, str] = {}
    taken: dict[str, int] = {}
    # The timeout counts the whole process's time, so no other thread may run meanwhile.
    matches = pattern.finditer(text, timeout=limits.PATTERN_SECONDS, concurrent=False)
    for match in islice(matches, limits.COLUMNS + 1):
        groups = {name: value for name, value in match.groupdict().items() if value}
        if "key" in groups and "value" in groups:
            key, value = groups.pop("key"), groups.pop("value")
            groups[key.strip()] = value
        row |= {unused(name, taken): value for name, value in groups.items()}
    return row
