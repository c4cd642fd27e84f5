"""Sets of runs that agree on some config keys, such as the seeds of one setting."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from dashboard.queries.table.columns import CONFIG, Column
from dashboard.queries.table.rows import Row, Table, in_order, rank
from runs.layouts.naming import BOOKKEEPING_KEY
from runs.text import number

# In place of keys: all those that differ, but for the seed.
ALL_BUT_THE_SEED = "*"

_WORD = re.compile(r"(?i)(?!(true|false|null|none|unset|unknown)$)[a-z/].*")
_SEED = re.compile(r"(?i)(^|[._-])(seeds?|random_state)($|_(everything|value|id)$)")


@dataclass(frozen=True, slots=True)
class SetResult:
    """One result over the runs of a set. `mean` and `stdev` are None if any value is not finite."""

    mean: float | None
    # The sample deviation. It needs two values.
    stdev: float | None
    # The runs that have a value, and those of them whose value is NaN or infinite.
    count: int
    non_finite: int
    # The mean and the deviation of the finite values alone.
    finite_mean: float | None
    finite_stdev: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "SetResult":
        finite = [value for value in values if math.isfinite(value)]
        mean = stdev = None
        if finite:
            # Clipping undoes rounding, so that the mean of equal values is that value.
            total = math.fsum(value / len(finite) for value in finite)
            mean = min(max(total, min(finite)), max(finite))
        if mean is not None and len(finite) > 1:
            stdev = math.hypot(*(value - mean for value in finite)) / math.sqrt(len(finite) - 1)
        lost = len(values) - len(finite)
        return cls(None if lost else mean, None if lost else stdev, len(values), lost, mean, stdev)

    @property
    def text(self) -> str:
        """Of the finite values, to two digits of the deviation, as in "0.123 ± 0.056"."""
        mean, stdev = self.finite_mean, self.finite_stdev
        if mean is None or stdev is None:
            return number(mean)
        if not (1e-7 < stdev < 1e9 and abs(mean) < 1e9):
            return f"{number(mean)} ± {number(stdev)}"
        decimals = max(1 - math.floor(math.log10(stdev)), 0)
        return f"{mean:,.{decimals}f} ± {stdev:,.{decimals}f}"


@dataclass(frozen=True, slots=True)
class RunSet:
    keys: Sequence[str]
    rows: list[Row]
    _results: dict[Column, SetResult] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        return {key: self.rows[0].config.values.get(key) for key in self.keys}

    def text(self, key: str) -> str:
        config = self.rows[0].config
        text = config.texts.get(key, "unset" if config.knows(key) else "unknown")
        # A word needs no quotes, but "4" does.
        if text[1:-1] == config.values.get(key) and _WORD.fullmatch(text[1:-1]):
            text = text[1:-1]
        return f"{config.earlier_texts[key]} → {text}" if key in self.changed_keys else text

    @property
    def changed_keys(self) -> Collection[str]:
        """Those with which the runs trained at another value first."""
        return self.rows[0].config.earlier_texts.keys()

    @property
    def label(self) -> str:
        if not self.rows[0].config.is_read:
            return f"{self.rows[0].run.name} (config unknown)"
        return ", ".join(f"{key}={self.text(key)}" for key in self.keys) or "All runs"

    @property
    def crashed(self) -> list[Row]:
        return [row for row in self.rows if row.has_crashed]

    def result(self, column: Column) -> SetResult:
        if column not in self._results:
            values = (row.value(column) for row in self.rows)
            self._results[column] = SetResult.of([value for value in values if value is not None])
        return self._results[column]

    def has_failure(self, metric: str) -> bool:
        """Whether a run crashed, or its metric is now NaN or infinite."""
        for row in self.rows:
            if row.has_crashed or not math.isfinite(row.results.last(metric) or 0):
                return True
        return False

    def last_steps(self, metric: str) -> list[float]:
        """The steps at which the runs last logged the metric, in order and each once."""
        steps = (row.results.last_step(metric) for row in self.rows)
        return sorted({step for step in steps if step is not None})

    def value(self, column: Column) -> Any:
        """What the set is sorted by."""
        if len(self.rows) == 1 or not column.is_metric:
            return self.rows[0].value(column)
        result = self.result(column)
        return math.nan if result.non_finite else result.mean


def is_seed(key: str) -> bool:
    return bool(_SEED.search(key))


def has_seeds(table: Table) -> bool:
    return any(map(is_seed, chain(*table.differences_in_view)))


def keys_for(table: Table, by: Sequence[str]) -> list[str]:
    if by and table.unfiltered and ALL_BUT_THE_SEED not in by:
        return list(dict.fromkeys(map(table.names.key, by)))
    # Where no seed tells the runs apart, a path of each run's own may be what was varied.
    labels = label_keys(table) if has_seeds(table) else ()
    return [key for key in table.differences_in_view[0] if not (is_seed(key) or key in labels)]


def label_keys(table: Table) -> list[str]:
    """The keys that only name each run or its files, as `output_dir` does, or repeat its seed."""
    return [key for key in table.differing_keys if _is_label(table, key)]


def _is_label(table: Table, key: str) -> bool:
    configs = (row.config for row in table.unfiltered if key in row.config.texts)
    is_named_so = BOOKKEEPING_KEY.fullmatch(key) or key.lower().endswith("dir")
    texts: set[str] = set()
    for text in (config.texts[key] for config in configs):
        if text in texts or not (is_named_so or "seed" in text):
            return False
        texts.add(text)
    return True


def group(rows: Sequence[Row], keys: Sequence[str]) -> list[RunSet]:
    """A run whose value is unknown agrees with no other.

    One whose value changed on the way agrees only with those that began and ended as it did.
    """
    found: dict[Any, list[Row]] = {}
    for row in rows:
        config, earlier = row.config, row.config.earlier_texts
        changes = tuple((key, earlier[key]) for key in keys if key in earlier) if earlier else ()
        identity = (*map(config.meanings.get, keys), changes)
        is_known = config.is_read and (config.is_whole or all(map(config.knows, keys)))
        found.setdefault(identity if is_known else row.run.pk, []).append(row)
    return [RunSet(keys, own) for own in found.values()]


def in_sets(table: Table, keys: Sequence[str], sort: str = "name") -> list[RunSet]:
    """`sort` names one of the keys, or a metric's mean. Otherwise they go by the keys' values."""
    sets = sorted(group(table.rows, keys), key=lambda each: [*map(rank, each.config.values())])
    if not sets:
        return sets
    column, descending = table.order(sort)
    if not (column.is_metric or (column.kind == CONFIG and column.subject in keys)):
        return sets
    return in_order(sets, lambda each: each.value(column), descending=descending)
