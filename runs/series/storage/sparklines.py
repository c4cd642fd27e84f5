"""A log's main metric, sparkline, speed and step budget, as the overview shows them.

They are updated as rows arrive, so that the overview reads no points.
"""

import math
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from runs.series.storage.columns import Floats, Points, runs_of
from runs.series.storage.step_axis import goes_back, superseded

BUDGET_NAMES = ("total_steps", "max_steps", "num_training_steps", "max_iters", "total_iters")

_SPARK_POINTS = 48
_PACE_MARKS = 16
_MEAN = r"(mean|avg|average|total)"
_REWARD = rf"({_MEAN} )?(ep(isode|isodic)? )?(rew|rewards?|return)( all)?( {_MEAN})?"
_LOSS = r"((total|epoch) )?loss( (total|epoch|step))?"
_VALIDATION = r"(val|valid|validation|eval|evaluation|dev)"
# Best first. Each is searched for in the name's lower-cased words, with a space between them.
_MAIN_METRICS = [
    re.compile(pattern)
    for pattern in (
        # Beside the reward, many trainers log its parts, such as `rewards/format_reward/mean`.
        rf"^((train|training|rollout|charts|env runners|env|environment|critic) )?{_REWARD}$",
        rf"^(?!{_VALIDATION} )(.* |average)?ep(isode|isodic)? ?(ret|return|rew|reward)( mean)?$",
        rf"^{_VALIDATION} (env runners )?{_REWARD}$",
        rf"^(train(ing)? )?{_LOSS}$|^loss train$|^total$",
        rf"^{_VALIDATION} {_LOSS}$|^loss {_VALIDATION}$",
        r"(reward|rew|return) mean$|^(score|r)$",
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


@lru_cache(maxsize=2**15)
def rank(name: str) -> int:
    """How well a metric sums up a run, judged by its name: lower is better."""
    lowered = name.lower()
    if is_bookkeeping(name):
        return len(_MAIN_METRICS) + 2
    words = re.sub(r"[/_.-]", " ", lowered)
    fits = (index for index, pattern in enumerate(_MAIN_METRICS) if pattern.search(words))
    return next(fits, len(_MAIN_METRICS) + bool(_POOR_MAIN_METRIC.search(lowered)))


def main_metric(names: Iterable[str], wanted: str) -> str:
    return min(names, key=lambda name: -1 if name == wanted else rank(name), default="")


@dataclass(slots=True)
class Spark:
    """One metric's main line, as the means of buckets of about `stride` points."""

    last: float = math.nan
    last_x: float = -math.inf
    stride: float = 1
    # One row for each bucket: its first x, its mean, and its number of points.
    buckets: Floats = field(default_factory=lambda: np.empty((0, 3)))

    @classmethod
    def unpacked(cls, data: bytes | memoryview) -> "Spark":
        if not data:
            return cls()
        last, last_x, stride = struct.unpack_from("<3d", data)
        return cls(last, last_x, stride, np.frombuffer(data, "<f8").reshape(-1, 3)[1:])

    def packed(self) -> bytes:
        return struct.pack("<3d", self.last, self.last_x, self.stride) + self.buckets.tobytes()

    def add(self, points: Points) -> None:
        _, x, values = points
        if not len(x):
            return
        keep, resumes = np.isfinite(values), goes_back(x, self.last_x)
        if resumes.any():
            self.buckets = self.buckets[self.buckets[:, 0] < x[resumes].min()]
            keep &= ~superseded(x)
        self.last, self.last_x = float(values[-1]), float(x[-1])
        new = np.array([x, values, np.ones(len(x))]).T[keep]
        self.buckets = np.concatenate([self.buckets, new])
        # Merging waits for a few buckets, so that most live rows cost nothing more.
        if len(self.buckets) > _SPARK_POINTS + 8:
            self.buckets = self._merged()

    def means(self) -> list[float]:
        return self._merged()[:, 1].tolist()

    def _merged(self) -> Floats:
        x, values, sizes = self.buckets.T
        while sizes.sum() > self.stride * _SPARK_POINTS:
            self.stride *= 2
        starts, stops = runs_of((sizes.cumsum() - sizes) // self.stride)
        totals = np.add.reduceat(sizes, starts)
        with np.errstate(over="ignore"):
            means = np.add.reduceat(values * (sizes / totals.repeat(stops - starts)), starts)
        means = means.clip(np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts))
        return np.array([x[starts], means, totals]).T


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
