"""Finds the number of steps that a config or a command line asks for."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

# A budget counts only in the log's own unit: `max_epochs` says nothing of a log by steps.
_STEPS = ("max_steps", "total_steps", "max_train_steps", "train_steps", "num_steps", "steps")
_ITERATIONS = ("max_iterations", "total_iterations", "num_iterations", "max_iters", "iterations")
_EPOCHS = ("max_epochs", "total_epochs", "num_epochs", "num_train_epochs", "epochs")
_EPISODES = ("max_episodes", "total_episodes", "num_episodes", "episodes")
_TIMESTEPS = ("total_timesteps", "n_timesteps", "timesteps_total")
_BUDGETS = {
    "step": _STEPS,
    "steps": _STEPS,
    "global_step": (*_TIMESTEPS, *_STEPS),
    "agent_steps": _TIMESTEPS,
    "timesteps": _TIMESTEPS,
    "total_timesteps": _TIMESTEPS,
    "timesteps_total": _TIMESTEPS,
    "iter": _ITERATIONS,
    "iteration": _ITERATIONS,
    "training_iteration": ("training_iteration", *_ITERATIONS),
    "epoch": _EPOCHS,
    "episode": _EPISODES,
}
# Elsewhere, as in `env.max_steps` or `mcts.iterations`, the same names mean other things.
_SECTIONS = {"", "train", "trainer", "training", "run", "stop", "experiment"}


def find_step_budget(values: Mapping[str, Any], step_key: str) -> float | None:
    for name in _BUDGETS.get(step_key.rpartition("/")[2].lower(), ()):
        for key, value in values.items():
            section, _, last = key.lower().rpartition(".")
            if last == name and section in _SECTIONS and _is_count(value):
                return float(value)
    return None


def from_arguments(arguments: Sequence[str], step_key: str) -> float | None:
    """As in `--max-steps 100`, `--max_steps=100` or `trainer.max_steps=100`."""
    values = {}
    for word, following in pairwise([*arguments, ""]):
        name, equals, value = word.partition("=")
        if equals or word.startswith("-"):
            with suppress(ValueError):
                values[name.lstrip("+-").replace("-", "_")] = float(value or following)
    return find_step_budget(values, step_key)


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 1e18 and value == math.floor(value)
