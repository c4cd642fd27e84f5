"""Consecutive rows of one log, as columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Column:
    """One name's values. `rows` rises strictly, and counts from the batch's first row."""

    rows: NDArray[np.int64]
    values: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Batch:
    """Step and time are ordinary columns. A row may hold no number at all."""

    rows: int
    columns: dict[str, Column]
