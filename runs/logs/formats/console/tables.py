"""Printed tables: columns under a header, and boxes with a name and a value on each line."""

import re

from runs.logs.formats.console import line, words
from runs.logs.formats.console.line import Kind, Line, Pattern
from runs.logs.formats.console.pairs import Pair
from runs.logs.formats.console.shapes import PLACEHOLDERS, N, slot_of

_BORDER = "|│┃║"
_WIDE_GAP = re.compile(rf" *[{_BORDER}\t] *| {{2,}}")
_NUMBER_CELL = re.compile(
    rf"(?:tensor\(|np\.\w+\()?(?P<value>{N})(?:/(?P<total>{N}))?(?:%|[a-zA-Z]{{1,3}})?[)*]?"
)
_BOX = re.compile(
    rf" *[{_BORDER}](?P<name>[^{_BORDER}]{{1,300}})[{_BORDER}](?P<value>[^{_BORDER}]*)[{_BORDER}] *"
)
_NAME = re.compile(r"[^\W\d][^=:,'\"]{0,80}(?<![.!?])|[#%].{0,40}")
_FILLER = re.compile(rf"[-:{PLACEHOLDERS}]+|N/A")


def box_line(text: str) -> Pattern | None:
    """`| name | value |`. A section's name ends in a slash, and its lines are indented."""
    found = _BOX.fullmatch(text)
    if not found or not re.match(r"[^\W\d]", name := found["name"].strip()):
        return None
    cell = _NUMBER_CELL.fullmatch(found["value"].strip())
    if not cell and found["value"].strip() and words.counter_in(name):
        return None
    is_indented = found["name"].startswith("   ")
    box = Line(
        Kind.BOX, (name,), could_be_code=is_indented, is_explicit=bool(found["value"].strip())
    )
    return Pattern(box, {}, (((slot_of(cell["value"]), 1.0),),) if cell else ())


def header(text: str) -> Pattern | None:
    """A header without a counter or a measure has no names, and only ends the table before it."""
    cells = _cells(text, _WIDE_GAP)
    if is_narrow := len(cells) == 1:
        cells = text.split()
    if len(cells) < 2 or not all(map(_NAME.fullmatch, cells)) or re.search(rf"(?:^|\s){N}", text):
        return None
    counts = any(map(words.counter_in, cells[:1] if is_narrow else cells))
    if is_narrow and not (counts and words.SENTENCE_WORDS.isdisjoint(cells)):
        return None
    is_known = any(map(words.is_measure, cells)) or (counts and len(cells) > 2)
    if not is_known and (is_narrow or len(cells) < 3):
        return None
    return Pattern(Line(Kind.HEADER, tuple(cells) if is_known else ()), {})


def is_short_row(text: str) -> bool:
    """Whether it is a row of a framed table that may have empty cells, which shift the others."""
    cells = _cells(text, _WIDE_GAP)
    return text.lstrip()[:1] in "│┃║" and len(cells) > 2 and not re.search(r"[=:]", text)


def cells_of(text: str) -> list[str]:
    """The cells of a line that is mostly numbers, and none for any other line."""
    cells = [cell for cell in _cells(text.rstrip(": "), _WIDE_GAP) for cell in _parts(cell)]
    numbers = sum(bool(_NUMBER_CELL.fullmatch(c) or _FILLER.fullmatch(c)) for c in cells)
    return cells if numbers >= 2 and numbers * 2 > len(cells) else []


def row(cells: list[str], names: tuple[str, ...], bar: Pair | None) -> Pattern | None:
    if len(cells) != len(names):
        # Long names may stand only one space apart.
        names = tuple(" ".join(names).split())
    if len(cells) != len(names):
        return None
    names = tuple(map(_balanced, names))
    found = list(map(_NUMBER_CELL.fullmatch, cells))
    # A first cell of text says what the row is about, such as one class or all of them.
    label = "" if found[0] or cells[0].lower() in ("all", "total", "overall") else cells[0]
    if label and words.counter_in(names[0]):
        return None
    pairs = [
        Pair(
            f"{label}/{name}" if label and not words.counter_in(name) else name,
            slot_of(cell["value"]),
            slot_of(cell["total"]) if cell["total"] else None,
        )
        for name, cell in zip(names, found, strict=True)
        if cell
    ]
    phases = [m["other"] for cell in cells[1:] if (m := words.PHASE.fullmatch(cell))]
    pattern = line.of_pairs(pairs, phase=next(filter(None, phases), ""), bar=bar)
    return line.with_line(pattern, is_cells=True)


def _balanced(name: str) -> str:
    """One pair of brackets may span several columns, as in `Box(P  R  mAP50)`."""
    unclosed = name.count("(") - name.count(")")
    return name + ")" if unclosed > 0 else name.removesuffix(")" * bool(unclosed))


def _cells(text: str, gap: re.Pattern[str]) -> list[str]:
    return gap.split(text.strip(f" \t{_BORDER}"))


def _parts(cell: str) -> list[str]:
    """Numbers need only one space between them, while the words of a label stay together."""
    return re.split(rf"(?<={N}) | (?={N})", cell)
