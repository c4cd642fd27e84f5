"""The launch flags of a run's trainer, matched to the keys of its config."""

from collections.abc import Iterable
from typing import Any

from configsync.comparison.launch_flags import LaunchFlag, read_launch_flags
from configsync.comparison.sides import Side
from runs.discovery.programs import invocation
from runs.trainers.models import Trainer


def flags_of(trainer: Trainer | None, sides: Iterable[Side]) -> dict[str, LaunchFlag]:
    """By key. Where two config files have a key of one name, the later one counts."""
    words = invocation(trainer.script_arguments)[1:] if trainer and trainer.script_arguments else ()
    if not words:
        return {}
    return {key: flag for side in sides for key, flag in read_launch_flags(words, side).items()}


def with_flags(side: Side, trainer: Trainer | None) -> dict[str, Any]:
    """The config's plain values without secrets, as the trainer's flags leave them."""
    flagged = {
        key: flag.value and flag.value.data for key, flag in flags_of(trainer, [side]).items()
    }
    return {key: flagged.get(key, value) for key, value in side.for_expressions().items()}
