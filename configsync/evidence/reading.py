"""Fetch the few rows that a review needs. History further back is never judged."""

from collections.abc import Sequence
from functools import cached_property

from configsync.evidence.judging import Config
from configsync.evidence.samples import Sample, is_after, past_grace, samples_of
from runs.expressions import Expression, ExpressionError, NotEnoughRows
from runs.hints import nearest
from runs.models import Run
from runs.series import catalog, rows
from runs.series.rows import Position, Row

# Without a rule of its own to say, evidence of a change has this many rows to show.
DEADLINE_ROWS = 3
# Rows to look at beyond those that a verdict needs, to see where a change or a streak began.
SPARE_ROWS = 24
# Enough to find a metric that is logged far less often than its neighbours.
_SPARSE_ROWS = 2000


class RowReader:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.position = rows.position(run)

    def rows_since(self, earlier: Position) -> int:
        return sum(self.position.rows.values()) - sum(earlier.rows.values())

    def latest(self, expression: Expression, count: int) -> list[Sample]:
        names = list(expression.metrics)
        wanted = (count + expression.window_rows) * len(names)
        found = rows.latest_rows(self._run, names=names, count=wanted)
        samples = samples_of(found, expression)
        if len(found) == wanted and len(samples) < count:
            found = rows.latest_rows(self._run, names=names, count=wanted + _SPARSE_ROWS)
            samples = samples_of(found, expression)
        return samples[-count:]

    def just_before(self, expression: Expression, position: Position, count: int) -> list[Sample]:
        near = count + SPARE_ROWS + expression.window_rows
        for reach in (near, near + _SPARSE_ROWS):
            start = Position({log: max(0, at - reach) for log, at in position.rows.items()}, None)
            limit = reach * max(len(position.rows), 1)
            found = rows.rows_after(self._run, start, names=list(expression.metrics), limit=limit)
            samples = samples_of([row for row in found if not is_after(row, position)], expression)
            if len(samples) >= count or not any(start.rows.values()):
                break
        return samples

    def deadline_passed(self, position: Position) -> bool:
        """Whether a change at `position` has had its grace, and then its rows."""
        if self.rows_since(position) < DEADLINE_ROWS:
            return False
        return sum(past_grace(self._any_latest, position)) >= DEADLINE_ROWS

    def problem(self, expression: Expression, samples: Sequence[Sample], config: Config) -> str:
        """Why an expression has no answer for the latest row, if it has none."""
        if not samples:
            return self._why_no_samples(expression)
        try:
            samples[-1].evaluate(expression, config)
        except NotEnoughRows:
            return f"It needs {expression.window_rows} rows, and the log has fewer so far."
        except ExpressionError as error:
            return str(error)
        return ""

    @cached_property
    def _any_latest(self) -> list[Row]:
        return rows.latest_rows(self._run, count=SPARE_ROWS)

    @cached_property
    def _metric_names(self) -> list[str]:
        return catalog.names(self._run)

    def _why_no_samples(self, expression: Expression) -> str:
        for name in expression.metrics:
            if name not in self._metric_names:
                near = nearest(name, self._metric_names)
                hint = f"; the nearest is `{near}`" if near else " so far"
                return f"The log has no metric `{name}`{hint}."
        return "The latest rows hold no finite value for it."
