"""JSON objects to columns. Rows of one shape are handled together, which makes it fast."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runs.logs import limits
from runs.logs.collector import Collector, Rows
from runs.logs.names import unused

Object = dict[str, Any]

_NUMBERS = {float, int}


def _integer(digits: str) -> int:
    # Python refuses to convert thousands of digits, and any such number overflows alike.
    return int(digits[:400])


# Unlike orjson, it takes the NaN and Infinity that Python writes, and numbers of any size.
LENIENT = json.JSONDecoder(parse_int=_integer, strict=False)


@dataclass(frozen=True, slots=True)
class _Shape:
    """Objects with the same keys in the same order. `values` holds one object after another."""

    keys: tuple[str, ...]
    values: list[Any]
    rows: Rows


def add_objects(objects: Sequence[Object], out: Collector) -> None:
    for shape in _shapes(objects, np.arange(len(objects))):
        _add(shape, "", out, written={}, depth=1)


def _shapes(objects: Sequence[Object], rows: Rows) -> Iterator[_Shape]:
    places: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, keys in enumerate(map(tuple, objects)):
        places[keys].append(place)
    for keys, theirs in places.items():
        values = chain.from_iterable(map(dict.values, map(objects.__getitem__, theirs)))
        yield _Shape(keys, list(values), rows[theirs])


def _add(shape: _Shape, prefix: str, out: Collector, written: dict[str, int], depth: int) -> None:
    """`written` has the names that outer objects spell out, as `a/b`, under this prefix."""
    taken = dict(written)
    names = [unused(prefix + key, taken) for key in shape.keys]
    if (matrix := _numbers(shape.values)) is not None:
        columns = np.ascontiguousarray(matrix.reshape(len(shape.rows), len(names)).T)
        for name, column in zip(names, columns, strict=True):
            out.add(name, shape.rows, column)
        return
    spelled = written | {prefix + key: 1 for key in shape.keys if "/" in key}
    for index, name in enumerate(names):
        cells = shape.values[index :: len(names)]
        if (numbers := _numbers(cells)) is not None:
            out.add(name, shape.rows, numbers)
            continue
        nested = [place for place, cell in enumerate(cells) if type(cell) is dict]
        if len(nested) < len(cells):
            out.add_mixed(name, shape.rows, cells)
        if nested and depth == limits.NESTING:
            reason = f"An object is nested deeper than the limit of {limits.NESTING}."
            out.bad_values(shape.rows[nested[0]], reason, len(nested))
        elif nested:
            for inner in _shapes([cells[place] for place in nested], shape.rows[nested]):
                _add(inner, f"{name}/", out, spelled, depth + 1)


def _numbers(values: list[Any]) -> NDArray[np.float64] | None:
    """An array, if all are plain numbers that fit."""
    if not _NUMBERS.issuperset(map(type, values)):
        return None
    try:
        return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        return None
