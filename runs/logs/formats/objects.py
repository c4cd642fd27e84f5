"""JSON objects to columns. Rows of one shape are handled together, which makes it fast."""

import json
import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from runs.logs import limits
from runs.logs.batch import Column
from runs.logs.collector import Collector, Rows
from runs.logs.names import unused

Object = dict[str, Any]

_NUMBERS = {float, int}


def _integer(digits: str) -> int:
    # Python refuses to convert thousands of digits, and any such number overflows alike.
    return int(digits[:400])


# Unlike orjson, it takes the NaN and Infinity that Python writes, and numbers of any size.
LENIENT = json.JSONDecoder(parse_int=_integer, strict=False)


@dataclass(slots=True)
class _Shape:
    """Objects with the same keys in the same order: their values, one object after another."""

    rows: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    # In place of `values`, for objects that hold nothing but numbers.
    packed: bytearray = field(default_factory=bytearray)


class Objects:
    """Groups blocks of objects by their keys, and then adds them to a collector as columns."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[tuple[str, ...], bool], _Shape] = defaultdict(_Shape)

    def take(self, objects: Sequence[Object], rows: Sequence[int]) -> "Objects":
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for place, keys in enumerate(map(tuple, objects)):
            places[keys].append(place)
        for keys, theirs in places.items():
            values = list(chain.from_iterable(map(dict.values, map(objects.__getitem__, theirs))))
            packed = packed_numbers(values)
            shape = self._shapes[keys, packed is not None]
            shape.rows += map(rows.__getitem__, theirs)
            if packed is None:
                shape.values += values
            else:
                shape.packed += packed
        return self

    def add_to(
        self, out: Collector, prefix: str = "", written: Collection[str] = (), depth: int = 1
    ) -> None:
        """`written` has the names that outer objects spell out, as `a/b`."""
        for (keys, is_packed), shape in self._shapes.items():
            if len(keys) > limits.COLUMNS:
                reason = f"An object has more than {limits.COLUMNS:,} keys."
                out.bad_values(shape.rows[0], reason, len(keys) * len(shape.rows))
                continue
            names = [prefix + key for key in keys]
            if written:
                taken = dict.fromkeys(written, 1)
                names = [unused(name, taken) for name in names]
            rows = np.array(shape.rows)
            if is_packed:
                columns = np.frombuffer(shape.packed).reshape(len(rows), len(keys)).T.copy()
                for name, column in zip(names, columns, strict=True):
                    out.add(name, Column(rows, column))
                continue
            spelled = [*written, *(prefix + key for key in keys if "/" in key)]
            for index, name in enumerate(names):
                _add_cells(name, rows, shape.values[index :: len(keys)], out, spelled, depth)


def _add_cells(
    name: str, rows: Rows, cells: list[Any], out: Collector, written: Collection[str], depth: int
) -> None:
    if (packed := packed_numbers(cells)) is not None:
        out.add(name, Column(rows, np.frombuffer(packed)))
        return
    nested = [place for place, cell in enumerate(cells) if type(cell) is dict]
    if len(nested) < len(cells):
        out.add_mixed(name, rows, cells)
    if nested and depth == limits.NESTING:
        reason = f"An object is nested deeper than the limit of {limits.NESTING}."
        out.bad_values(rows[nested[0]], reason, len(nested))
    elif nested:
        inner = Objects().take([cells[place] for place in nested], rows[nested].tolist())
        inner.add_to(out, f"{name}/", written, depth + 1)


def packed_numbers(values: list[Any]) -> bytes | None:
    """As float64, if all are plain numbers that fit."""
    if not _NUMBERS.issuperset(map(type, values)):
        return None
    try:
        return struct.Struct(f"{len(values)}d").pack(*values)
    except (struct.error, OverflowError):
        return None
