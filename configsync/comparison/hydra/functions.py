"""The functions of Hydra's override grammar, as in `lr=float(3)`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from configsync.formats.values import SHUFFLED_TAG, list_of, value_of

# Hydra expands these before it launches a job, so that job's `overrides.yaml` has plain values.
_SWEEPS = ("choice", "range", "interval", "glob", "tag")


class CannotEvaluate(Exception):
    """The message ends a sentence that begins with the override's number."""


def call(name: str, arguments: list[Any], named: dict[str, Any]) -> Any:
    if name in _SWEEPS or (name in _FUNCTIONS and len(arguments) > 1):
        raise CannotEvaluate("is a sweep, and not the value of one run")
    if name not in _FUNCTIONS:
        raise CannotEvaluate(f"calls {name}(), which Tailboard cannot evaluate")
    # Hydra takes the one value under either name.
    arguments = [*arguments, *(named.pop(key) for key in ("value", "list") if key in named)]
    try:
        return _FUNCTIONS[name](*arguments, **named)
    except (TypeError, ValueError, OverflowError):
        raise CannotEvaluate(f"gives {name}() a value that it does not take") from None


def _cast(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cast(convert, inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_cast(convert, item) for item in value]
    return convert(value)


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError
    return str(value).lower() if isinstance(value, bool) else str(value)


def _boolean(value: Any) -> bool:
    if isinstance(value, str):
        return bool(("false", "true").index(value.lower()))
    return bool(value)


def _sort(value: Any, *, reverse: bool = False) -> Any:
    return sorted(value, reverse=reverse) if isinstance(value, list) else value


def _shuffle(value: Any) -> Any:
    """Hydra draws the order at random, so the result is equal to its items in any order."""
    if not isinstance(value, list):
        return [value]
    return list_of(map(value_of, value), tag=SHUFFLED_TAG)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": partial(_cast, int),
    "float": partial(_cast, float),
    "str": partial(_cast, _text),
    "bool": partial(_cast, _boolean),
    "sort": _sort,
    "shuffle": _shuffle,
}
