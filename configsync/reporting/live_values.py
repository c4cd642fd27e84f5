"""A run's live config as typed, nested values that strict JSON can hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from configsync import run_rules
from configsync.comparison.nesting import nested
from configsync.reporting import drift_status
from configsync.reporting.values_in_effect import PROBLEMS, for_json
from configsync.snapshots.load import read_live
from runs.errors import NotFound, TailboardError
from runs.models import Run

Place = list[str | int]


@dataclass(frozen=True, slots=True)
class LiveValues:
    path: str
    values: dict[str, Any]
    # The places of NaN, infinities and integers beyond 64 bits, which `values` holds as text.
    numbers_as_text: list[Place]
    notes: list[str]


def of_run(run: Run, path: str = "") -> LiveValues:
    """Of the config at that path on the host, or else of the run's first."""
    configs = {config.path: config for config in run.configs.exclude(path="")}
    if not configs:
        raise NotFound(f"{run.name} watches no config on its host.")
    if path and path not in configs:
        raise NotFound(f"{run.name} watches {', '.join(configs)}, and not {path}.")
    config = configs.pop(path or next(iter(configs)))
    reading = read_live(config, run_rules.stated_rules(run.watch))
    if reading.side is None:
        problem = PROBLEMS[reading.condition]
        raise TailboardError(f"The config {config.path} {problem}. {reading.error}".strip())
    notes = [drift_status.stale_note(run)] if drift_status.is_stale(run, "") else []
    if configs and not path:
        notes.append(f"This is {config.path}. The run also watches {', '.join(configs)}.")
    typed = nested(reading.side)
    values = for_json(typed)
    return LiveValues(config.path, values, list(_numbers_as_text(typed, values, [])), notes)


def _numbers_as_text(typed: Any, held: Any, place: Place) -> Iterator[Place]:
    if isinstance(held, dict):
        for own, (name, item) in zip(typed.values(), held.items(), strict=False):
            yield from _numbers_as_text(own, item, [*place, name])
    elif isinstance(held, list):
        for at, item in enumerate(held):
            yield from _numbers_as_text(typed[at], item, [*place, at])
    elif isinstance(held, str) and isinstance(typed, int | float):
        yield place
