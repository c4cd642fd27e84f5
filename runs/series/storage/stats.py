"""Running statistics, one record for each column of a log. A zeroed record means no points."""

import numpy as np
from numpy.typing import NDArray

from runs.series.storage.columns import Table, runs_of, widened

Records = NDArray[np.void]

# All but `non_finite` describe finite values. They change with every row, so they are stored only
# when rows are compacted, and readers add the hot rows.
FIGURES = np.dtype(
    [
        ("count", "<i8"),
        ("non_finite", "<i8"),
        ("first", "<f8"),
        ("last", "<f8"),
        ("min", "<f8"),
        ("max", "<f8"),
        ("last_x", "<f8"),
        # Whether the value ever fell, other than at a resume.
        ("fell", "?"),
    ]
)

# These rarely change, so they compress to almost nothing and are stored with every append.
HEALTH = np.dtype(
    [
        ("was_finite", "?"),
        # Whether any non-finite value came after a finite one.
        ("turned", "?"),
        ("is_non_finite", "?"),
        ("non_finite_row", "<i8"),
        ("non_finite_x", "<f8"),
        ("non_finite_value", "<f8"),
    ]
)


def add_figures(figures: Records, table: Table, width: int) -> Records:
    figures = widened(figures, width)
    x, finite = table.x_of_points(), np.isfinite(table.values)
    if not finite.all():
        figures["non_finite"] += np.bincount(table.columns[~finite], minlength=width)
        table, x = table.where(finite), x[finite]
    values = table.values
    starts, stops = runs_of(table.columns)
    old = figures[table.columns[starts]]
    seen = old["count"] > 0

    fell = np.empty(len(values), np.bool_)
    fell[1:] = (values[1:] < values[:-1]) & (x[1:] >= x[:-1])
    fell[starts] = seen & (values[starts] < old["last"]) & (x[starts] >= old["last_x"])

    new = old.copy()
    new["count"] += stops - starts
    new["first"] = np.where(seen, old["first"], values[starts])
    new["last"], new["last_x"] = values[stops - 1], x[stops - 1]
    new["min"] = np.minimum(np.minimum.reduceat(values, starts), np.where(seen, old["min"], np.inf))
    new["max"] = np.maximum(
        np.maximum.reduceat(values, starts), np.where(seen, old["max"], -np.inf)
    )
    new["fell"] |= np.logical_or.reduceat(fell, starts)
    figures[table.columns[starts]] = new
    return figures


def add_health(health: Records, table: Table, width: int) -> Records:
    health = widened(health, width)
    finite = np.isfinite(table.values)
    starts, stops = runs_of(table.columns)
    if not finite.all():
        bad = (~finite).nonzero()[0]
        last_bad = bad[runs_of(table.columns[bad])[1] - 1]
        columns = table.columns[last_bad]
        finite_before = np.append(0, finite.cumsum())
        column_starts = table.columns.searchsorted(columns)
        in_table = finite_before[last_bad] > finite_before[column_starts]
        health["turned"][columns] |= health["was_finite"][columns] | in_table
        health["non_finite_row"][columns] = table.rows[last_bad]
        health["non_finite_x"][columns] = table.x_of_points()[last_bad]
        health["non_finite_value"][columns] = table.values[last_bad]
    columns = table.columns[starts]
    health["was_finite"][columns] |= np.logical_or.reduceat(finite, starts)
    health["is_non_finite"][columns] = ~finite[stops - 1]
    return health
