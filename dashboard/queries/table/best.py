"""The best setting among several runs, in a few sentences that claim no more than the numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

from dashboard.queries.table import sets
from dashboard.queries.table.columns import Column
from dashboard.queries.table.rows import Table
from dashboard.queries.table.sets import RunSet
from runs.series.direction import better_direction
from runs.text import counted, figure

_MOST_KEYS_NAMED = 4


@dataclass(frozen=True, slots=True)
class Best:
    column: Column
    # The sets whose runs all have a finite value and did not crash, best first.
    ranked: list[RunSet]
    # How many sets have a value, but also a crashed run or one that is NaN or infinite.
    left_out: int
    # The filter drops runs by their results, which can leave a setting with only its lucky seeds.
    is_filtered_by_result: bool = False

    @property
    def title(self) -> str:
        is_over = all(row.run.frozen for each in self.ranked for row in each.rows)
        measure = f"{self.column.qualifier} {self.column.subject}"
        return f"Best {'' if is_over else 'so far '}by the {measure}"

    @property
    def winner(self) -> str:
        return _name(self.ranked[0])

    @property
    def result(self) -> str:
        return self._result(self.ranked[0])

    @property
    def remarks(self) -> list[str]:
        remarks = [f"Next is {_name(each)}: {self._result(each)}." for each in self.ranked[1:2]]
        steps = [step for each in self.ranked for step in each.last_steps(self.column.subject)]
        if min(steps) != max(steps):
            remarks.append(
                f"The runs end at different steps, from {figure(min(steps))} to "
                f"{figure(max(steps))}."
            )
        if self.left_out:
            verb = "is" if self.left_out == 1 else "are"
            left_out = counted(self.left_out, "setting")
            remarks.append(f"{left_out} with a crashed run or a NaN {verb} not ranked.")
        if self.is_filtered_by_result:
            remarks.append("The means are only of the runs whose results fit the filter.")
        return remarks

    def _result(self, runs: RunSet) -> str:
        result = runs.result(self.column)
        return f"{result.text} ({counted(result.count, 'run')})"


def _name(runs: RunSet) -> str:
    is_described = len(runs.keys) <= _MOST_KEYS_NAMED and runs.rows[0].config.is_read
    if is_described:
        return runs.label
    first = runs.rows[0].run.name
    return first if len(runs.rows) == 1 else f"the setting of {first}"


def better_first(column: Column) -> str:
    is_higher_better = column.is_metric and better_direction(column.subject) == "max"
    return f"-{column.name}" if is_higher_better else column.name


def best_first(columns: Iterable[Column]) -> str:
    """The sort by the first metric. It is empty unless that says which direction is better."""
    first = next((each for each in columns if each.is_metric), None)
    return better_first(first) if first and better_direction(first.subject) else ""


def best_of(
    table: Table, column: Column | None = None, found: list[RunSet] | None = None
) -> Best | None:
    """By default, by the main metric's last value, among the means over seeds.

    None if there is nothing to rank, or the metric's name does not say which direction is better.
    """
    column = column or next((Column("last", name) for name in table.leading_metrics), None)
    if column is None or not (direction := better_direction(column.subject)):
        return None
    found = sets.group(table.rows, sets.keys_for(table, [])) if found is None else found
    having = [each for each in found if each.value(column) is not None]
    sound = [each for each in having if not each.has_failure(column.subject)]
    if not sound or len(having) < 2:
        return None
    sound.sort(key=lambda each: each.value(column), reverse=direction == "max")
    is_filtered = bool(table.filtered_metrics) and len(table.rows) < len(table.unfiltered)
    return Best(column, sound, len(having) - len(sound), is_filtered and sets.has_seeds(table))
