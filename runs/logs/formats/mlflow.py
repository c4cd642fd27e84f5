"""One metric's file in MLflow's `mlruns` folder, with `TIME VALUE STEP` on each line."""

import posixpath
import re

from runs.logs.collector import Collector
from runs.logs.names import unused

STEP_KEY, _TIME_KEY = "step", "timestamp"
_FIRST_LINE = re.compile(rb"\d{13} \S+ -?\d+(?: .+)?\r?\n")
# A `/` in a metric's name makes folders, so the name is all that follows the run's `metrics`.
_NAME = re.compile(r"(?:.*/[0-9a-f]{32}|.*?)/metrics/(.+)")


def recognises(head: bytes, path: str) -> bool:
    return bool(_NAME.fullmatch(path) and _FIRST_LINE.match(head))


def read(lines: list[bytes], out: Collector, path: str) -> None:
    found = _NAME.fullmatch(path)
    name = unused(found[1] if found else posixpath.basename(path), {STEP_KEY: 1, _TIME_KEY: 1})
    rows = []
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            # The name and the digest of a data set may follow.
            time, value, step = map(float, line.split()[:3])
        except ValueError:
            out.bad_line(number, "The line is not a time, a value and a step.")
            continue
        rows.append({STEP_KEY: step, _TIME_KEY: time, name: value})
        out.row_lines.append(number)
    out.add_rows(rows)
