"""Makes the rows of several files into those of one log, with no point twice.

Each file has a cursor of its own. They are stored with the rows, as one log's cursor is.
"""

import math
import posixpath
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import orjson

from runs.logs import experiments, repeats
from runs.logs.batch import Batch, Column
from runs.logs.collector import Problem
from runs.logs.cursor import Cursor
from runs.logs.detect import EVENTS, MLFLOW
from runs.logs.formats import mlflow
from runs.logs.keys import Keys
from runs.logs.log_file import LogFile
from runs.logs.names import Names, Refused
from runs.logs.overlaps import CONSOLE, SAVED, ConsoleCheck, Floats, Overlaps
from runs.logs.reader import Advance, Reader, Rewind
from runs.logs.repeats import Stored
from runs.logs.window import Window
from runs.remote.files import FileError, Files


@dataclass(slots=True)
class MergeState:
    # By the key of each file.
    cursors: dict[str, Cursor] = field(default_factory=dict)
    overlaps: Overlaps = field(default_factory=Overlaps)
    console: ConsoleCheck = field(default_factory=ConsoleCheck)
    # As detected. The log's own keys differ where a user has chosen the step key.
    keys: Keys = field(default_factory=Keys)
    # The metrics that are left out, because another log of the run has them.
    repeated: list[str] = field(default_factory=list)
    rows: int = 0

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = orjson.loads(orjson.dumps(self))
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "MergeState":
        data = orjson.loads(orjson.dumps(data))
        return cls(
            {key: Cursor.from_json(cursor) for key, cursor in data.get("cursors", {}).items()},
            Overlaps(**data.get("overlaps", {})),
            ConsoleCheck(**data.get("console", {})),
            Keys(**data.get("keys", {})),
            data.get("repeated", []),
            data.get("rows", 0),
        )


class Merger:
    """Takes the files' advances with `add`, and gives the log's with `take`."""

    def __init__(
        self,
        files: Sequence[LogFile],
        reader: Reader,
        state: MergeState,
        *,
        step_key: str | None = None,
        other_metrics: Callable[[], Sequence[Stored]] = list,
        trainer_seconds: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`reader` has the run's names and a user's choices, and `step_key` is one of those."""
        self.files, self.state = files, state
        # The size and the time of each file that was seen, by its key.
        self.seen: dict[str, tuple[int, float]] = {}
        self._reader, self._step_key = reader, step_key
        self._other_metrics, self._trainer_seconds = other_metrics, trainer_seconds
        self._others: Sequence[Stored] | None = None
        self._has_saved_file = any(not file.is_console for file in files)
        self._pending: list[tuple[Batch, list[Problem]]] = []
        self._new_segment = ""
        self._latest = Cursor()

    def reader_of(self, file: LogFile) -> Reader:
        pattern = "" if file.format else self._reader.line_pattern
        chosen = file.format or self._reader.format
        return Reader(file.path, Names(), chosen, pattern, ended=self._reader.ended)

    def cursor_of(self, file: LogFile) -> Cursor:
        # An MLflow metric may be named `global_step`, but every point has a step of its own.
        if file.key not in self.state.cursors:
            keys = Keys().with_step(mlflow.STEP_KEY if file.format == MLFLOW else None)
            self.state.cursors[file.key] = Cursor(keys=keys)
        return self.state.cursors[file.key]

    def skip_earlier_experiments(self, files: Files) -> None:
        """With no saved history to compare, an output is read from its latest experiment on."""
        file = self.files[0]
        if self._has_saved_file or self.cursor_of(file).offset or file.key not in self.seen:
            return
        size, seconds = self.seen[file.key][0], self._trainer_seconds()
        with suppress(FileError):
            if start := experiments.latest_start(files, file.path, size, seconds):
                self.state.cursors[file.key] = start

    @property
    def size_bytes(self) -> int:
        return sum(size for size, _ in self.seen.values())

    @property
    def mtime(self) -> float | None:
        return max((mtime for _, mtime in self.seen.values()), default=None)

    def add(self, file: LogFile, advance: Advance) -> None:
        self.state.cursors[file.key] = advance.cursor
        self.seen[file.key] = advance.rest.size, advance.rest.mtime
        # Beside a saved history, the console's format and bad lines are not the log's.
        is_addition = file.is_console and self._has_saved_file
        if not (is_addition and self._latest.layout.format):
            self._latest = advance.cursor
        problems = [] if is_addition else self._located(file, advance.problems)
        self._new_segment = self._new_segment or advance.new_segment
        batch, kept_rows = self._new_rows(file, advance, problems)
        moved = [replace(each, row=int(kept_rows.searchsorted(each.row))) for each in problems]
        self._pending.append((batch, moved))

    def take(self) -> Advance | None:
        """All that was added since the last call. Store `state` together with it."""
        if not self._pending:
            return None
        batch, problems = _joined(self._pending, self.state.keys)
        advance = self._advance(batch, problems, self._new_segment)
        self._pending, self._new_segment, self._others = [], "", None
        self.state.rows += batch.rows
        return advance

    def rewind(self) -> Advance | None:
        """The first saved history replaces printed rows that have no step, or that start again."""
        state = self.state
        has_printed = state.rows and state.console.saved_step is None
        can_stay = _counts_steps(state.keys) and not state.console.went_back
        if can_stay or not (has_printed and any(file.alias for file in self.files)):
            return None
        self.state = MergeState()
        return replace(self._advance(Batch(0, {}), [], ""), rewind=Rewind(state.rows, 0, 0))

    def _advance(self, batch: Batch, problems: list[Problem], new_segment: str) -> Advance:
        keys = self.state.keys
        if self._step_key is not None:
            keys = keys.with_step(self._step_key)
        offset = sum(self.cursor_of(file).offset for file in self.files)
        cursor = replace(self._latest, offset=offset, keys=keys, holes=[])
        rest = Window(offset, b"", b"", b"", self.size_bytes, self.mtime or 0)
        return Advance(cursor, batch, problems, rest, new_segment)

    def _located(self, file: LogFile, problems: list[Problem]) -> list[Problem]:
        if len(self.files) == 1:
            return list(problems)
        name = posixpath.basename(file.path)
        return [replace(each, reason=f"In {name}: {each.reason}") for each in problems]

    def _new_rows(
        self, file: LogFile, advance: Advance, problems: list[Problem]
    ) -> tuple[Batch, np.ndarray]:
        """The rows that have a new point, and which of the advance's rows they are."""
        batch, own = advance.batch, advance.cursor.keys
        if not batch.rows or (file.is_console and self._has_saved_file and not _counts_steps(own)):
            return Batch(0, {}), np.arange(0)
        keys = self._update_keys(advance)
        key_columns = {
            name: batch.columns[written]
            for name, written in ((keys.step, own.step), (keys.time, own.time))
            if name and written in batch.columns
        }
        metrics = self._own_metrics(file, advance, problems)
        metrics = {name: column for name, column in metrics.items() if name not in key_columns}
        if metrics:
            metrics = self._new_points(file, advance, metrics)
        # W&B adds `_runtime` to each row, which is no reason to keep the rows that it repeats.
        wanted = [c.rows for n, c in metrics.items() if not (self.state.repeated and n[0] == "_")]
        kept = np.unique(np.concatenate([np.arange(0), *wanted]))
        return _only_rows(key_columns | metrics, kept), kept

    def _update_keys(self, advance: Advance) -> Keys:
        keys, own = self.state.keys, advance.cursor.keys
        if advance.cursor.layout.format in (EVENTS, MLFLOW):
            # Their steps never restart with an epoch.
            keys = replace(own, epoch="", votes={})
        elif len(self.files) == 1 or not keys.step:
            keys = own
        self.state.keys = keys
        return keys

    def _own_metrics(
        self, file: LogFile, advance: Advance, problems: list[Problem]
    ) -> dict[str, Column]:
        own, state = advance.cursor.keys, self.state
        metrics, repeated = {}, set(state.repeated)
        for written, column in advance.batch.columns.items():
            name = file.prefix + written
            is_key = written in (own.step, own.time)
            if is_key or name in repeated or _is_placeholder(written, column):
                continue
            if name not in state.overlaps.latest and self._is_repeat(name, column, advance):
                state.repeated.append(name)
                continue
            try:
                if admitted := self._reader.names.admit(name):
                    metrics[admitted] = column
            except Refused as refusal:
                row = int(column.rows[0])
                problems.append(Problem(advance.cursor.lines, row, str(refusal), len(column.rows)))
        return metrics

    def _is_repeat(self, name: str, column: Column, advance: Advance) -> bool:
        if self._others is None:
            self._others = self._other_metrics()
        return repeats.is_repeat(name, column, advance.cursor.layout.format, self._others)

    def _new_points(
        self, file: LogFile, advance: Advance, metrics: dict[str, Column]
    ) -> dict[str, Column]:
        state, batch, keys = self.state, advance.batch, advance.cursor.keys
        steps = _for_each_row(batch, keys.step)
        is_timed = keys.time in batch.columns and not (file.is_console or file.alias)
        times = _for_each_row(batch, keys.time) * keys.time_scale if is_timed else None
        source = file.key if is_timed else CONSOLE if file.is_console else SAVED
        if file.is_console:
            continuing = state.console.continuing_rows(steps, metrics)
            metrics = {name: _part(c, continuing[c.rows]) for name, c in metrics.items()}
        elif file.alias:
            self._note_saved(steps, metrics, is_new_history=bool(advance.new_segment))
        new = {}
        for name, column in metrics.items():
            if len(rows := column.rows):
                own_times = None if times is None else times[rows]
                start = state.overlaps.first_new(source, name, steps[rows], own_times)
                new[name] = _part(column, slice(start, None))
        return new

    def _note_saved(
        self, steps: Floats, metrics: dict[str, Column], *, is_new_history: bool
    ) -> None:
        console = self.state.console
        console.note_saved(steps, metrics)
        if is_new_history or not console.continues:
            # The printed rows that were passed over may continue what is saved now.
            console.printed_step = None
            self.state.overlaps.forget_console()
            self.state.cursors |= {file.key: Cursor() for file in self.files if file.is_console}


def _counts_steps(keys: Keys) -> bool:
    return bool(keys.step) and "epoch" not in keys.step.lower()


def _is_placeholder(name: str, column: Column) -> bool:
    """Lightning writes this point, only so that TensorBoard lists the run's settings."""
    return name == "hp_metric" and bool((column.values == -1).all())


def _for_each_row(batch: Batch, name: str) -> Floats:
    """A row without this column gets the value of the row before, or else the first value."""
    if (column := batch.columns.get(name)) is None:
        return np.zeros(batch.rows)
    places = column.rows.searchsorted(np.arange(batch.rows), "right") - 1
    return column.values[places.clip(0)]


def _part(column: Column, which: Any) -> Column:
    return Column(column.rows[which], column.values[which])


def _only_rows(columns: Mapping[str, Column], kept: np.ndarray) -> Batch:
    found = {}
    for name, column in columns.items():
        if len((column := _part(column, np.isin(column.rows, kept))).rows):
            found[name] = Column(kept.searchsorted(column.rows), column.values)
    return Batch(len(kept), found)


def _joined(parts: list[tuple[Batch, list[Problem]]], keys: Keys) -> tuple[Batch, list[Problem]]:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(batch.rows for batch, _ in parts)])
    pieces: dict[str, list[Column]] = {}
    for start, (batch, _) in zip(starts, parts, strict=False):
        for name, column in batch.columns.items():
            pieces.setdefault(name, []).append(Column(column.rows + start, column.values))
    places = np.arange(starts[-1])
    if all(len(own) == 1 for name, own in pieces.items() if name not in (keys.step, keys.time)):
        # Each file has metrics of its own, so the rows can go in the order they were written.
        times = [np.maximum.accumulate(_for_each_row(batch, keys.time)) for batch, _ in parts]
        places[np.concatenate(times).argsort(kind="stable")] = places.copy()
    columns = {}
    for name, own in pieces.items():
        rows = places[np.concatenate([column.rows for column in own])]
        order = rows.argsort()
        columns[name] = Column(rows[order], np.concatenate([c.values for c in own])[order])
    problems = [
        replace(problem, row=problem.row + int(start))
        for start, (_, own_problems) in zip(starts, parts, strict=False)
        for problem in own_problems
    ]
    return Batch(len(places), columns), problems
