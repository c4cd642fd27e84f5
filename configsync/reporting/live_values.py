"""A run's live config as typed, nested values that strict JSON can hold."""

import json
import math
from dataclasses import dataclass
from typing import Any

from configsync import run_rules
from configsync.comparison.nesting import nested
from configsync.formats.stray_bytes import escape_stray_bytes
from configsync.models import Condition
from configsync.reporting import drift_status
from configsync.snapshots.load import read_live
from runs.errors import NotFound, TailboardError
from runs.models import Run
from runs.text import sanitize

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
        problem = {Condition.UNREAD: "has not been read yet"}.get(
            Condition(reading.condition), f"is {reading.condition}"
        )
        raise TailboardError(f"The config {config.path} {problem}. {reading.error}".strip())
    notes = [drift_status.stale_note(run)] if drift_status.is_stale(run, "") else []
    if configs and not path:
        notes.append(f"This is {config.path}. The run also watches {', '.join(configs)}.")
    as_text: list[Place] = []
    return LiveValues(config.path, _for_json(nested(reading.side), [], as_text), as_text, notes)


def _for_json(data: Any, place: Place, as_text: list[Place]) -> Any:
    if isinstance(data, list):
        return [_for_json(item, [*place, at], as_text) for at, item in enumerate(data)]
    if isinstance(data, dict):
        named = {_text(name): item for name, item in data.items()}
        return {name: _for_json(item, [*place, name], as_text) for name, item in named.items()}
    if not isinstance(data, int | float):
        return None if data is None else _text(data)
    if abs(data) < 2**63 if isinstance(data, int) else math.isfinite(data):
        return data
    as_text.append(place)
    return json.dumps(data)


def _text(data: object) -> str:
    return sanitize(escape_stray_bytes(str(data)))
