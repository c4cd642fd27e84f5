"""What the lines so far say about the next ones. It is stored with the cursor, as JSON."""

from dataclasses import dataclass, field, fields
from typing import Any

import orjson

from runs.logs.formats.console.line import Counts, Entry, Kind, Line
from runs.logs.formats.console.position import MainBar, Position
from runs.logs.formats.console.subjects import Subjects


@dataclass(slots=True)
class State:
    """Of the log's text, it holds only names and numbers."""

    # The columns that hold the step and the epoch, once a row has had them.
    step_key: str = ""
    epoch_key: str = ""
    # Other names for the same step, as when evaluations say `step` and training says `iter`.
    aliases: list[str] = field(default_factory=list)
    # Only the last drawing of each epoch's bar is in the file, so the epoch is the step.
    by_epoch: bool = False
    has_bar: bool = False
    # For each rank, since ranks write out of order.
    positions: dict[str, Position] = field(default_factory=dict)
    # The rank whose metrics keep their plain names.
    first_rank: float | None = None
    main_bar: MainBar = field(default_factory=MainBar)
    # For each metric, the kind of line that gives it. Another kind gives another series.
    sources: dict[str, str] = field(default_factory=dict)
    subjects: Subjects = field(default_factory=Subjects)
    # For each metric with a unit, the first that it was printed in.
    units: dict[str, str] = field(default_factory=dict)
    # The names on the last line that had a step, as a checksum.
    last_names: int = 0
    # Rows so far, and those of them that were results of training before it had a step.
    rows: int = 0
    stepless_rows: int = 0
    # Lines that looked like results and gave none.
    unclear_lines: int = 0

    # Lines that wait for a step, or for a sign that they are no config.
    held: list[Entry] = field(default_factory=list)
    # A line such as `epoch=100 lr=0.1`, which is a config unless the next row counts on from it.
    doubtful: list[Entry] = field(default_factory=list)
    # The names that stand before the step in each block, and the name of that step.
    leading: list[str] = field(default_factory=list)
    heading: str = ""
    # Whether no prose has come since the last step, and whether a blank line or a rule has.
    in_block: bool = False
    after_gap: bool = False
    in_code: bool = False
    in_recap: bool = False
    # Whether a line has said that training resumes from a checkpoint.
    has_resumed: bool = False
    # Lines of settings since the last row.
    settings: int = 0
    # The evaluation that a line such as `Validation:` announced.
    phase: str = ""
    # The evaluation that the latest row with a counter was from.
    last_phase: str = ""
    # For lines that were passed over: the step and a checksum of the values, by that of the names.
    passed_over: dict[str, list[float]] = field(default_factory=dict)

    header: list[str] = field(default_factory=list)
    # The first name of each table row without a step that was given since the last step.
    tabled: list[str] = field(default_factory=list)
    box: list[Entry] = field(default_factory=list)

    # The bar's latest drawing, which the next may replace, and what it counted.
    drawing: list[Entry] = field(default_factory=list)
    drawn_at: str = ""
    is_drawing_given: bool = False
    # It had values at count 0, so it shows each batch's values before it counts the batch.
    is_bar_ahead: bool = False
    # Lines that were printed while the bar was erased. Its next drawing has their step.
    under_bar: list[Entry] = field(default_factory=list)
    # The values of the last drawing, and those of the last that gave a row, as text.
    shown: dict[str, str] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def is_waiting(stored: dict[str, Any]) -> bool:
        """Whether the end of the file could still give a row."""
        return not _ENTRIES.isdisjoint(stored)

    @property
    def budget(self) -> float | None:
        position = self.positions.get(min(self.positions, default=""), Position())
        if self.step_key:
            return position.budget
        return position.epochs if self.epoch_key else None

    @property
    def seconds_left(self) -> float | None:
        """The bar's own estimate, if the bar is the whole run's."""
        position = self.positions.get(min(self.positions, default=""), Position())
        is_whole = self.step_key and position.budget == position.total and not position.offset
        if not is_whole:
            return None
        is_main = self.main_bar.used_at is not None
        return self.main_bar.seconds_left if is_main else position.seconds_left

    def without_counters(self) -> str:
        """All of the state that stays the same while a cycle of lines only counts on."""
        steady = [getattr(self, f.name) for f in fields(self) if f.name not in _COUNTING]
        places = [(p.offset, p.total, p.restarts, p.counted_in) for p in self.positions.values()]
        waiting = [len(self.held), len(self.drawing), bool(self.drawn_at)]
        return repr((steady, places, waiting, len(self.subjects.series), self.subjects.separate))

    def to_json(self) -> dict[str, Any]:
        set_fields = {f.name: value for f in fields(self) if (value := getattr(self, f.name))}
        set_fields["first_rank"] = self.first_rank
        for name in set_fields.keys() & _ENTRIES:
            # JSON has no NaN, so the numbers are kept as text.
            set_fields[name] = [
                [e.line, [_text(each) for each in e.counts], list(map(repr, e.values)), e.number]
                for e in set_fields[name]
            ]
        data: dict[str, Any] = orjson.loads(orjson.dumps(set_fields))
        return data

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "State":
        data = orjson.loads(orjson.dumps(stored))
        for name in data.keys() & _ENTRIES:
            data[name] = [_entry(*each) for each in data[name]]
        data["positions"] = {k: Position(**v) for k, v in data.get("positions", {}).items()}
        data["main_bar"] = MainBar(**data.get("main_bar", {}))
        data["subjects"] = Subjects.from_json(data.get("subjects", {}))
        return cls(**data)


_ENTRIES = {"held", "doubtful", "box", "drawing", "under_bar"}
_COUNTING = {"rows", "stepless_rows", "positions", "subjects", "held"}
_COUNTING |= {"drawing", "drawn_at", "shown", "given"}


def _text(number: float | None) -> str:
    return "" if number is None else repr(number)


def _entry(line: dict[str, Any], counts: list[str], values: list[str], number: int) -> Entry:
    line |= {name: tuple(each) for name, each in line.items() if isinstance(each, list)}
    line["kind"] = Kind(line["kind"])
    numbers = Counts(*(float(each) if each else None for each in counts))
    return Entry(Line(**line), numbers, list(map(float, values)), number)
