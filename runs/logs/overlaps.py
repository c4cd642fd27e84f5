"""Where the files of one log hold the same steps, this decides which points are new.

A file that gave a metric's latest point simply goes on. Another file takes over where it gets
further, or where it shows that the trainer went back.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from runs.logs.batch import Column

# Files without times are told apart by their role.
SAVED, CONSOLE = "saved", "console"

Floats = NDArray[np.float64]


@dataclass(slots=True)
class Overlaps:
    # By metric: the step of its latest stored point, its time, and the source that gave it.
    latest: dict[str, tuple[float, float | None, str]] = field(default_factory=dict)
    # By role and metric: the latest step seen there, while another source is ahead.
    behind: dict[str, dict[str, float]] = field(default_factory=dict)
    # The files that were written at the same time as another, as a second rank's is.
    concurrent: list[str] = field(default_factory=list)

    def first_new(self, source: str, name: str, steps: Floats, times: Floats | None) -> int:
        """The index from which this metric's points are to be stored."""
        start = 0
        step, time, writer = self.latest.get(name, (0, None, source))
        if writer != source:
            is_new = steps > step
            if times is None:
                before = self.behind.setdefault(source, {}).get(name, -math.inf)
                is_new |= steps < np.append(before, steps[:-1])
                self.behind[source][name] = float(steps[-1])
            elif source not in self.concurrent and (time is None or times[0] >= time):
                is_new[0] = True
            else:
                self._mark_concurrent(source)
            if not is_new.any():
                return len(steps)
            start = int(is_new.argmax())
            if writer in (SAVED, CONSOLE):
                self.behind.setdefault(writer, {})[name] = step
            else:
                self._mark_concurrent(writer)
        last_time = None if times is None or not math.isfinite(times[-1]) else float(times[-1])
        self.latest[name] = (float(steps[-1]), last_time, source)
        return start

    def forget_console(self) -> None:
        """It is about to be read again, and must then add only what goes further."""
        self.behind.pop(CONSOLE, None)
        for name, (step, time, writer) in self.latest.items():
            if writer == CONSOLE:
                self.latest[name] = (step, time, "")

    def _mark_concurrent(self, source: str) -> None:
        if source and source not in self.concurrent:
            self.concurrent.append(source)


@dataclass(slots=True)
class ConsoleCheck:
    """Finds the printed rows that continue the saved history, since a file may hold other jobs.

    They do if they start after its last step, or once they have shown its last values.
    """

    saved_step: float | None = None
    saved_values: dict[str, float] = field(default_factory=dict)
    printed_step: float | None = None
    continues: bool = True
    went_back: bool = False

    def note_saved(self, steps: Floats, metrics: Mapping[str, Column]) -> None:
        if steps[-1] != self.saved_step:
            self.saved_step, self.saved_values = float(steps[-1]), {}
        for name, column in metrics.items():
            value = float(column.values[-1])
            # Every job of a sweep is at the same epoch then.
            if steps[column.rows[-1]] == steps[-1] and math.isfinite(value) and name != "epoch":
                self.saved_values[name] = value

    def continuing_rows(self, steps: Floats, metrics: Mapping[str, Column]) -> NDArray[np.bool_]:
        found = np.zeros(len(steps), np.bool_)
        for row in np.unique(np.concatenate([column.rows for column in metrics.values()])).tolist():
            step = float(steps[row])
            if self.printed_step is None or step < self.printed_step:
                self.went_back |= self.printed_step is not None
                self.continues = self.saved_step is None or step > self.saved_step
            self.printed_step, found[row] = step, self.continues
            if not self.continues and step == self.saved_step:
                self.continues = self._shows_saved_values(row, metrics)
        return found

    def _shows_saved_values(self, row: int, metrics: Mapping[str, Column]) -> bool:
        pairs = [
            (float(printed), value)
            for name, value in self.saved_values.items()
            if name in metrics
            for printed in metrics[name].values[metrics[name].rows == row]
        ]
        # A printed number has four digits, or four decimals.
        return bool(pairs) and all(math.isclose(*two, rel_tol=1e-3, abs_tol=1e-4) for two in pairs)
