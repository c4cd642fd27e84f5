"""A file's format, from its content alone."""

import codecs
import re

from runs.logs import lines
from runs.logs.collector import Collector
from runs.logs.formats import document, events, jsonl, table, text
from runs.logs.keys import Keys
from runs.logs.limits import Unreadable
from runs.logs.names import Names

JSONL, CSV, TEXT, DOCUMENT, EVENTS = "jsonl", "csv", "text", "json", "tensorboard"
FORMATS = {
    JSONL: "JSON lines",
    CSV: "CSV or TSV",
    TEXT: "Text",
    DOCUMENT: "One JSON document",
    EVENTS: "TensorBoard events",
}

_SAMPLE_LINES = 500
_UNDECIDED_BYTES = 16 * 1024
_TITLE_LINES = 4
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_BINARY = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip, Excel or PyTorch",
    b"PAR1\x15": "Parquet",
    b"SQLite format 3\0": "SQLite",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "NumPy",
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"%PDF-": "PDF",
    b":W&B": "W&B",
    **{bytes([0x80, protocol]): "pickle" for protocol in range(2, 6)},
}


def sniff(head: bytes) -> str | None:
    """The format of a file that starts like this, if it looks like a log with metrics."""
    try:
        found = detect(head, ended=False)
    except Unreadable:
        return None
    data = _text_of(head)
    if found == DOCUMENT:
        return found if document.holds_rows(data) else None
    if found == JSONL:
        out = Collector(Names())
        jsonl.read(_sample(data, ended=True), out)
        return found if out.finish(Keys())[0].columns else None
    return found


def detect(head: bytes, *, ended: bool) -> str | None:
    """The format, or `None` until there is enough to tell. Refuses a binary file."""
    if events.recognises(head):
        return EVENTS
    refuse_binary(head)
    data = _text_of(head).lstrip(b"\0")
    if document.holds_rows(data):
        return DOCUMENT
    if indented := document.count_indented(data):
        # One alone may be the config that a trainer prints before its rows.
        return DOCUMENT if indented > 1 or ended else None
    sample = _sample(data, ended=ended)
    objects = [line for line in sample if line.lstrip().startswith(b'{"') or jsonl.is_row(line)]
    others = [line for line in sample if not line.lstrip().startswith((b'{"', b"#"))]
    printed = text.count_rows(others)
    if objects and len(objects) >= printed:
        return JSONL
    # A table's cells can hold `key=value`, and printed output can hold a small table.
    header = table.find_header(sample)
    if header and (printed * 2 < len(others) or header[0] < _TITLE_LINES):
        return CSV
    return TEXT if printed else None


def settle(head: bytes, *, ended: bool) -> str | None:
    """As `detect`, but where waiting for more would not help, it is a trainer's printed output."""
    if found := detect(head, ended=ended):
        return found
    data = _text_of(head).lstrip(b"\0")
    is_long = lines.line_end(data, _UNDECIDED_BYTES) is not None
    printed = (line for line in _sample(data, ended=True) if not line.startswith(b"#"))
    return TEXT if is_long or (ended and any(map(text.is_row, printed))) else None


def refuse_binary(head: bytes) -> None:
    kind = next((name for magic, name in _BINARY.items() if head.startswith(magic)), None)
    if kind:
        raise Unreadable(f"is a binary file ({kind}), not a log")
    start = _text_of(head[:8192])
    # Scattered zero bytes, as against one hole.
    odd = len(_CONTROL.findall(start)) + len(re.findall(rb"\0[^\0]", start))
    if odd > 4 + len(start) / 25:
        raise Unreadable("is a binary file, not a log")


def _text_of(head: bytes) -> bytes:
    return lines.to_utf8(head, lines.encoding_of(head)).removeprefix(codecs.BOM_UTF8)


def _sample(data: bytes, *, ended: bool) -> list[bytes]:
    found = lines.Lines.of(lines.one_batch(data))
    sample = found.finished[:_SAMPLE_LINES]
    if len(sample) < _SAMPLE_LINES and found.rest and (ended or jsonl.is_row(found.rest)):
        sample.append(found.rest)
    return lines.cleaned(sample, data, Collector(Names()))
