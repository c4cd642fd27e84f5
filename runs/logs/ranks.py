"""Gives each rank in a `rank` column its own series, since ranks write out of order."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from runs.logs.batch import Batch, Column, merged
from runs.logs.keys import Keys
from runs.logs.names import Names, Refused

COLUMNS = ("rank", "global_rank", "local_rank", "process_index", "Rank", "RANK")


@dataclass(frozen=True, slots=True)
class Ranks:
    # The rank of the log's first row. Its metrics keep their plain names.
    first: float | None = None
    # `rank` may be a metric, such as a matrix's. It is a process's once two ranks share a step.
    are_processes: bool = False
    first_step: float | None = None
    highest_step: float | None = None


def name_for(name: str, rank: float) -> str:
    return f"{name} (rank {rank:g})"


def separated(batch: Batch, keys: Keys, ranks: Ranks, names: Names) -> tuple[Batch, Ranks]:
    name = next((name for name in COLUMNS if name in batch.columns), None)
    if name is None or keys.step not in batch.columns:
        return batch, ranks
    rank, step = (_dense(batch.columns[each], batch.rows) for each in (name, keys.step))
    rank[~((rank >= 0) & (rank < 1e6) & (rank == np.floor(rank)) & np.isfinite(step))] = np.nan
    rows = np.isfinite(rank).nonzero()[0]
    if not len(rows):
        return batch, ranks
    first = float(rank[rows[0]]) if ranks.first is None else ranks.first
    first_step = float(step[rows[0]]) if ranks.first_step is None else ranks.first_step
    before = -np.inf if ranks.highest_step is None else ranks.highest_step
    highest = np.maximum.accumulate(np.append(before, step[rows]))
    is_other = rank[rows] != first
    shares_step = is_other & (step[rows] <= highest[:-1])
    shares_step &= (rank[rows] * first == 0) | (step[rows] == first_step)
    are_processes = np.logical_or.accumulate(shares_step) | ranks.are_processes
    rank[rows[~(is_other & are_processes)]] = np.nan
    ranks = Ranks(first, bool(are_processes[-1]), first_step, float(highest[-1]))
    if np.isnan(rank).all():
        return batch, ranks
    columns: dict[str, Column] = {}
    for metric, column in batch.columns.items():
        if metric in (keys.step, keys.epoch, keys.time):
            columns[metric] = column
            continue
        of_point = rank[column.rows]
        if (plain := np.isnan(of_point)).any():
            columns[metric] = column.where(plain)
        for each in () if metric in COLUMNS else np.unique(of_point[~plain]).tolist():
            add_series(columns, name_for(metric, each), column.where(of_point == each), names)
    return Batch(batch.rows, columns), ranks


def add_series(columns: dict[str, Column], name: str, column: Column, names: Names) -> None:
    """Beyond the limit of metrics, a further rank's or phase's values are left out."""
    with suppress(Refused):
        if stored := names.admit(name):
            columns[stored] = merged([columns[stored], column]) if stored in columns else column


def _dense(column: Column, rows: int) -> np.ndarray:
    values = np.full(rows, np.nan)
    values[column.rows] = column.values
    return values
