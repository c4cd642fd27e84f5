"""A CSV column's text to numbers."""

import re
from collections.abc import Sequence

import numpy as np
import orjson

from runs.logs.batch import Column
from runs.logs.collector import Collector, Rows
from runs.logs.formats.objects import packed_numbers
from runs.logs.values import is_blank, is_number, unwrapped

_COMMA_DECIMAL = re.compile(r"[-+−]?(?:\d{1,3}(?:[. \xa0\u202f]\d{3})+|\d+),\d+(?:[eE][-+]?\d+)?")
_POINT_DECIMAL = re.compile(r"[-+−]?\d{1,3}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
_SPACED = re.compile(r"[-+−]?\d{1,3}(?:[ \xa0\u202f]\d{3})+")
# 1,234 and 1.234 are a thousand times apart, depending on who wrote them.
_EITHER = re.compile(r"[-+−]?[1-9]\d{0,2}[,.]\d{3}")


def is_value(cell: str) -> bool:
    """Whether the cell is a number in any spelling, and so no column's name."""
    text = _respelled(unwrapped(cell).strip(), decimal_comma=True)
    return text is None or is_number(text)


def shows_decimal_comma(cells: Sequence[str]) -> bool:
    with_comma = (cell.strip() for cell in cells if "," in cell)
    return any(_COMMA_DECIMAL.fullmatch(c) and not _EITHER.fullmatch(c) for c in with_comma)


def add_column(
    name: str, rows: Rows, cells: Sequence[str], out: Collector, *, decimal_comma: bool
) -> None:
    if "" in cells:
        filled = [place for place, cell in enumerate(cells) if cell]
        rows, cells = rows[filled], [cells[place] for place in filled]
    if not cells or (not decimal_comma and _add_plain(name, rows, cells, out)):
        return
    cells = list(map(unwrapped, cells)) if out.unwraps else cells
    texts = [_respelled(cell.strip(), decimal_comma=decimal_comma) for cell in cells]
    out.add_mixed(name, rows, texts)
    holds_numbers = name in out.names and not out.has_dates(name)
    for row, text in zip(rows.tolist(), texts, strict=True):
        if text is None:
            out.bad_values(row, f"A comma or point in “{name}” could mark decimals or thousands.")
        elif holds_numbers and not is_blank(text) and not is_number(text):
            out.bad_values(row, f"A cell in the column “{name}” is not a number.")


def _add_plain(name: str, rows: Rows, cells: Sequence[str], out: Collector) -> bool:
    """Most columns are valid JSON numbers, which orjson reads many times faster than float()."""
    try:
        values = orjson.loads(f"[{','.join(cells)}]")
    except orjson.JSONDecodeError:
        return False
    if len(values) != len(cells) or (packed := packed_numbers(values)) is None:
        return False
    out.add(name, Column(rows, np.frombuffer(packed)))
    return True


def _respelled(cell: str, *, decimal_comma: bool) -> str | None:
    """With a decimal point and no grouping, or `None` where that would be a guess."""
    if _EITHER.fullmatch(cell):
        return cell.replace(",", ".") if ("," in cell) == decimal_comma else None
    if _COMMA_DECIMAL.fullmatch(cell) or _SPACED.fullmatch(cell):
        return re.sub(r"[.\s]", "", cell).replace(",", ".")
    return cell.replace(",", "") if _POINT_DECIMAL.fullmatch(cell) else cell
