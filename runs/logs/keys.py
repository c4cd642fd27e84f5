"""Which columns are the step, the epoch and the time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from runs.logs.batch import Column

# Each list is in order of preference.
_EPOCHS = ("epoch", "current_epoch", "episode")
_STEPS = (
    *("global_step", "step", "_step", "current_steps", "current_step", "train_step"),
    *("training_step", "iteration", "training_iteration", "iter", "itr", "total_timesteps"),
    *("timesteps_total", "timestep", "timesteps", "global_steps", "agent_steps", "env_steps"),
    *("update", "num_updates", "batch_idx", *_EPOCHS),
    *("iterations", "steps", "iters", "updates", "epochs", "generation", "round", "it", "s"),
)
_TIMES = (
    *("timestamp", "_timestamp", "@timestamp", "ts", "wall_time", "walltime", "unix_time"),
    *("time", "time_stamp", "datetime", "date", "asctime", "created_at", "created", "t"),
)
KEY_NAMES = frozenset(_STEPS + _TIMES)

_SETTINGS = re.compile(r"(?i)(config|cfg|args|hparams|params|hyperparameters)/")
# The step key can change during a log's first rows, as a better one turns up.
_VOTING_ROWS = 1000
# The years 2000 to 2100.
_DATES = (946_684_800, 4_102_444_800)
# The same years, as a spreadsheet counts their days.
_DAYS = (36_526, 73_051)

# These functions are called for every name of every live row, so their results are cached.
_cached = lru_cache(maxsize=16_384)


@dataclass(frozen=True, slots=True)
class Keys:
    step: str = ""
    epoch: str = ""
    time: str = ""
    time_scale: float = 1.0
    step_chosen: bool = False
    # For each name that could be the step or the epoch, the number of rows that hold it.
    votes: dict[str, int] = field(default_factory=dict)
    # The step and the epoch, where the format's reader has found them and no vote is needed.
    stated: list[str] = field(default_factory=list)
    # A column that is named like a date, and whose values may be a spreadsheet's count of days.
    day_count: str = ""

    def after(self, columns: Mapping[str, Column], dates: Mapping[str, Column]) -> "Keys":
        """The keys once these further rows are known. `dates` were written as text."""
        keys = self
        if max(self.votes.values(), default=0) < _VOTING_ROWS:
            keys = replace(keys, votes=_count_votes(self.votes, columns))
            keys = keys.with_step(self.step if self.step_chosen else None)
        return keys if keys.time else _with_time(keys, {**dates, **columns})

    def with_stated(self, step: str, epoch: str) -> "Keys":
        """Without a step, the epoch is the step."""
        keys = replace(self, stated=[step, epoch] if step else [epoch, ""])
        return keys if self.step_chosen else keys.with_step(None)

    def with_step(self, step: str | None) -> "Keys":
        """With this step key: empty for the row number, `None` to detect it."""
        chosen = step is not None
        if step is None and self.stated:
            return replace(self, step=self.stated[0], epoch=self.stated[1], step_chosen=False)
        if step is None:
            # A name in a stray row or two does not replace the one that most rows hold.
            quorum = max(self.votes.values(), default=0) / 2
            step = _best([name for name, rows in self.votes.items() if rows >= quorum], _STEPS)
        epoch = _best(list(self.votes), _EPOCHS) if step else ""
        return replace(self, step=step, step_chosen=chosen, epoch="" if epoch == step else epoch)


@_cached
def could_be_step(name: str) -> bool:
    return _normalised(name) in _STEPS


def unit_of(step_key: str) -> str:
    """What the step key counts: an epoch, an episode, or else a step."""
    last_word = _normalised(step_key).rpartition("_")[2].removesuffix("s")
    return last_word if last_word in ("epoch", "episode") else "step"


@_cached
def could_be_time(name: str) -> bool:
    return _normalised(name) in _TIMES


@_cached
def _normalised(name: str) -> str:
    """`time/Total Timesteps` is `total_timesteps`. A logged setting is never a step or a time."""
    if _SETTINGS.match(name):
        return ""
    return name.rpartition("/")[2].strip().lower().replace(" ", "_").replace("-", "_")


def _best(names: list[str], preferred: tuple[str, ...]) -> str:
    ranked = [
        (preferred.index(_normalised(name)), name.count("/"), name)
        for name in names
        if _normalised(name) in preferred
    ]
    return min(ranked)[2] if ranked else ""


def _count_votes(votes: dict[str, int], columns: Mapping[str, Column]) -> dict[str, int]:
    votes = dict(votes)
    for name in filter(could_be_step, columns):
        values = columns[name].values
        # `timing/step` is a duration, while an epoch may well be 0.25.
        if _normalised(name) not in _EPOCHS and name.lower() != "step":
            values = values[values == np.floor(values)]
        if len(values) and (name in votes or len(votes) < len(_STEPS)):
            votes[name] = votes.get(name, 0) + len(values)
    return votes


def _with_time(keys: Keys, columns: Mapping[str, Column]) -> Keys:
    typical = {
        name: np.sort(values := columns[name].values)[(len(values) - 1) // 2]
        for name in filter(could_be_time, columns)
        if name != keys.step
    }
    scales = {name: scale for name, value in typical.items() if (scale := _scale_to_seconds(value))}
    if time := _best(list(scales), _TIMES):
        return replace(keys, time=time, time_scale=scales[time], day_count="")
    days = (name for name, value in typical.items() if _may_count_days(name, value))
    return replace(keys, day_count=day_count) if (day_count := next(days, "")) else keys


def _scale_to_seconds(value: float) -> float | None:
    """`None` unless the value is a date: `time` is often a duration."""
    return next((s for s in (1.0, 1e-3, 1e-6, 1e-9) if _DATES[0] <= value * s < _DATES[1]), None)


def _may_count_days(name: str, value: float) -> bool:
    return _DAYS[0] <= value < _DAYS[1] and bool(re.search("date|stamp|created", _normalised(name)))
