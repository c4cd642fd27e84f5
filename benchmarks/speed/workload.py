"""The seeded log that every tracker is given, and what is measured of each."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import orjson

METRICS = [f"train/metric_{index:02}" for index in range(20)]
SPIKE = 1000.0
_LINES_AT_ONCE = 10_000
_CHART_REQUESTS = 60


@dataclass(frozen=True, slots=True)
class Workload:
    path: Path
    lines: int

    @property
    def points(self) -> int:
        return self.lines * len(METRICS)


@dataclass(frozen=True, slots=True)
class Result:
    lines: int
    points_per_second: float
    bytes_per_point: float
    chart_seconds: float
    keeps_spike: bool
    memory_bytes: int | None = None


def write(folder: Path, lines: int) -> Workload:
    """Noisy falling curves at full float64 precision, with one spike in the first metric."""
    path = folder / f"{lines}.jsonl"
    random = np.random.default_rng(0)
    spike_step = int(lines * 0.617)
    with path.open("wb") as log:
        for start in range(0, lines, _LINES_AT_ONCE):
            steps = np.arange(start, min(start + _LINES_AT_ONCE, lines))
            noise = random.normal(0, 0.1, (len(steps), len(METRICS)))
            values = np.exp(-3 * steps / lines)[:, None] + noise
            values[steps == spike_step, 0] = SPIKE
            for step, row in zip(steps.tolist(), values.tolist(), strict=True):
                line = {"step": step, "timestamp": 1_767_225_600 + step / 10}
                line.update(zip(METRICS, row, strict=True))
                log.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
    return Workload(path, lines)


def time_charts(request: Callable[[str], httpx.Response]) -> float:
    """The median time to fetch a whole-run chart, taking the metrics in turn."""
    seconds = []
    for index in range(_CHART_REQUESTS):
        started = time.perf_counter()
        request(METRICS[index % len(METRICS)]).raise_for_status()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def wait_for(condition: Callable[[], object], what: str, every_seconds: float = 0.05) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting for {what}.")
        time.sleep(every_seconds)
