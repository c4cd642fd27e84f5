"""Recognises a metric that another of the job's loggers has already given."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from runs.logs.batch import Column
from runs.logs.detect import TEXT


@dataclass(frozen=True, slots=True)
class Stored:
    """A metric of another log of the run."""

    name: str
    format: str
    # Its first finite value.
    first: float | None


def is_repeat(name: str, column: Column, log_format: str, others: Iterable[Stored]) -> bool:
    """It must have the same name and the same first value, and come from another kind of file.

    Loggers add prefixes of their own, so `train/loss` and `loss` count as the same name.
    """
    finite = column.values[np.isfinite(column.values)]
    first = float(finite[0]) if len(finite) else None
    words = _words(name)
    for other in others:
        if other.format == log_format or not _agree(first, other.first, other.format, log_format):
            continue
        if other.name == name:
            return True
        shorter, longer = sorted((words, _words(other.name)), key=len)
        # Many different metrics start at zero.
        if first and longer[-len(shorter) :] == shorter:
            return True
    return False


def _words(name: str) -> list[str]:
    return re.split(r"[/_]", name)


def _agree(value: float | None, other: float | None, *formats: str) -> bool:
    if value is None or other is None:
        return value is other
    # TensorBoard stores a float32, and a printed number is rounded.
    return math.isclose(value, other, rel_tol=1e-3 if TEXT in formats else 1e-5)
