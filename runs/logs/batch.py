"""Consecutive rows of one log, as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Column:
    """One name's values. `rows` rises strictly, and counts from the batch's first row."""

    rows: NDArray[np.int64]
    values: NDArray[np.float64]

    def where(self, which: NDArray[np.bool_]) -> "Column":
        return Column(self.rows[which], self.values[which])


@dataclass(frozen=True, slots=True)
class Batch:
    """Step and time are ordinary columns. A row may hold no number at all."""

    rows: int
    columns: dict[str, Column]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling each column's values by themselves would take longer than parsing them."""
        rows = {name: column.rows for name, column in self.columns.items()}
        values = np.concatenate([[], *(column.values for column in self.columns.values())])
        return _unpickled, (self.rows, rows, values)


def _unpickled(
    count: int, rows: dict[str, NDArray[np.int64]], values: NDArray[np.float64]
) -> Batch:
    columns, start = {}, 0
    for name, own in rows.items():
        columns[name] = Column(own, values[start : start + len(own)])
        start += len(own)
    return Batch(count, columns)


def merged(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    rows, order = np.unique(np.concatenate([part.rows for part in parts]), return_index=True)
    return Column(rows, np.concatenate([part.values for part in parts])[order])
