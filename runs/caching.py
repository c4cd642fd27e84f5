"""A cached property that may wait for a host without holding up other threads."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def cached_property(compute: Callable[[Any], _Value]) -> "functools.cached_property[_Value]":
    """Python 3.11's has one lock for all instances of a class, and so for all hosts."""
    made = functools.cached_property(compute)
    vars(made)["lock"] = nullcontext()
    return made
