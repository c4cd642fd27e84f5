"""What the overview shows of a log, kept up to date as rows come so that it reads no points."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from runs.series.axis import goes_back, superseded
from runs.series.table import Floats, Points, runs_of

BUDGET_NAMES = ("total_steps", "max_steps", "num_training_steps", "max_iters", "total_iters")

_SPARK_POINTS = 48
_PACE_MARKS = 16
# Best first. Each is searched for in the lower-cased name.
_MAIN_METRICS = [
    re.compile(pattern)
    for pattern in (
        r"^(train(ing)?[/_.])?(total[/_.])?loss$|^loss[/_.](total|train)$|^total$",
        r"(reward|rew|return)[/_.]mean$|^(reward|return|score|r)$|episodic_return$",
        r"loss",
        r"reward|return|score",
        r"acc|top1|ppl|perplexity",
    )
]
_BOOKKEEPING = re.compile(
    r"^(config|hparams?)[/.]|^(pid|seed|rank|world_size|n_parameters|timestamp|node_ip)$"
)
_POOR_MAIN_METRIC = re.compile(r"epoch|step|iter|time|^lr$|learning_rate")


def is_bookkeeping(name: str) -> bool:
    return bool(_BOOKKEEPING.search(name.lower()))


def rank(name: str) -> int:
    """How well a metric sums up a run, judged by its name: lower is better."""
    lowered = name.lower()
    if is_bookkeeping(name):
        return len(_MAIN_METRICS) + 2
    fits = (index for index, pattern in enumerate(_MAIN_METRICS) if pattern.search(lowered))
    return next(fits, len(_MAIN_METRICS) + bool(_POOR_MAIN_METRIC.search(lowered)))


def main_metric(names: Iterable[str], wanted: str) -> str:
    return min(names, key=lambda name: -1 if name == wanted else rank(name), default="")


@dataclass(slots=True)
class Spark:
    """One metric's main line, as the means of stretches of up to `stride` points."""

    metric: str = ""
    # None while the latest value is not finite.
    last: float | None = None
    last_x: float | None = None
    stride: float = 1
    # [first x, mean, points]
    stretches: list[list[float]] = field(default_factory=list)

    def add(self, points: Points) -> None:
        _, x, values = points
        if not len(x):
            return
        resumes = x[goes_back(x, -np.inf if self.last_x is None else self.last_x)]
        ceiling = resumes.min(initial=np.inf)
        self.stretches = [stretch for stretch in self.stretches if stretch[0] < ceiling]
        self.last = float(values[-1]) if np.isfinite(values[-1]) else None
        self.last_x = float(x[-1])
        keep = np.isfinite(values) & ~superseded(x)
        self._extend(x[keep], values[keep])

    def _extend(self, x: Floats, values: Floats) -> None:
        old = np.array(self.stretches).reshape(-1, 3).T
        x, values = np.append(old[0], x), np.append(old[1], values)
        sizes = np.append(old[2], np.ones(len(x) - old.shape[1]))
        while sizes.sum() > self.stride * _SPARK_POINTS:
            self.stride *= 2
        starts, stops = runs_of((sizes.cumsum() - sizes) // self.stride)
        totals = np.add.reduceat(sizes, starts)
        with np.errstate(over="ignore"):
            means = np.add.reduceat(values * (sizes / totals.repeat(stops - starts)), starts)
        means = means.clip(np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts))
        self.stretches = np.column_stack([x[starts], means, totals]).tolist()


def add_pace_marks(marks: list[list[float]], seconds: Floats, x: Floats) -> list[list[float]]:
    """Keep the latest few [time, x] at which both had risen."""
    timed = np.isfinite(seconds).nonzero()[0][-_PACE_MARKS * 16 :]
    spaced = timed[::-1][:: len(timed) // _PACE_MARKS + 1][::-1]
    marks = list(marks)
    for mark in zip(seconds[spaced].tolist(), x[spaced].tolist(), strict=True):
        if marks and mark[0] == marks[-1][0]:
            marks[-1] = [mark[0], max(mark[1], marks[-1][1])]
        elif not marks or (mark[0] > marks[-1][0] and mark[1] > marks[-1][1]):
            marks.append(list(mark))
    return marks[-_PACE_MARKS:]


def steps_per_second(marks: list[list[float]]) -> float | None:
    if len(marks) < 2:
        return None
    return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])


def add_budget_marks(marks: list[list[float]], points: Points) -> list[list[float]]:
    """Keep [x, value] at the latest two steps."""
    points = points.take(np.isfinite(points.values))
    x = np.append([mark[0] for mark in marks], points.x)
    values = np.append([mark[1] for mark in marks], points.values)
    latest = runs_of(x)[1][-2:] - 1
    return np.column_stack([x[latest], values[latest]]).tolist()


def step_budget(marks: list[list[float]]) -> float | None:
    # Some trainers count under the same names: a budget stands still while the step moves.
    if len(marks) < 2 or marks[0][1] != marks[1][1] or marks[1][1] < max(marks[1][0], 1):
        return None
    return marks[1][1]
