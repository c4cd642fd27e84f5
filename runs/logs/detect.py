"""A file's format, from its content alone."""

import codecs
import re

from runs.logs import lines
from runs.logs.collector import Collector
from runs.logs.cursor import Layout
from runs.logs.formats import document, events, jsonl, table, wandb
from runs.logs.formats.console import reading, words
from runs.logs.keys import Keys, could_be_step, unit_of
from runs.logs.limits import Unreadable
from runs.logs.names import Names
from runs.logs.values import is_number

JSONL, CSV, TEXT, DOCUMENT, EVENTS = "jsonl", "csv", "text", "json", "tensorboard"
WANDB, MLFLOW = "wandb", "mlflow"
# These hold records, not lines of text.
RECORDS = (EVENTS, WANDB)
FORMATS = {
    JSONL: "JSON lines",
    CSV: "CSV or TSV",
    TEXT: "Text",
    DOCUMENT: "One JSON document",
    EVENTS: "TensorBoard events",
    WANDB: "W&B run file",
    MLFLOW: "MLflow metric",
}

_UNDECIDED_BYTES = 16 * 1024
_TITLE_LINES = 4
_KEY = re.compile(rb'"([^"]{1,200})"\s*:')
_NUMBER_UNDER_KEY = re.compile(_KEY.pattern + rb'\s*"?-?(\d+|NaN|Infinity)')
_KEYS_BYTES = 64 * 1024
_RULE = re.compile(rb"\s*[-+=]{5}")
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
    if found is None and len(data) > _UNDECIDED_BYTES:
        # The rows may follow a long config.
        printed = lines.cleaned(lines.Lines.of(data).finished, data, Collector(Names()))
        return None if reading.first_row(printed, ended=False) is None else TEXT
    if found == JSONL:
        out = Collector(Names())
        jsonl.read(_sample(data, ended=True), out)
        return found if out.finish(Keys())[0].columns else None
    return found


def detect(head: bytes, *, ended: bool) -> str | None:
    """The format, or `None` until there is enough to tell. Refuses a binary file."""
    if events.recognises(head):
        return EVENTS
    if wandb.recognises(head):
        return WANDB
    refuse_binary(head)
    data = _text_of(head).lstrip(b"\0")
    if document.holds_rows(data):
        return DOCUMENT
    if indented := document.count_indented(data):
        # One alone may be the config that a trainer prints before its rows.
        return DOCUMENT if indented > 1 or ended else None
    return _first_to_show(_sample(data, ended=ended), ended=ended)


def settle(head: bytes, *, ended: bool) -> str | None:
    """Like `detect`, but it chooses the text format where waiting for more bytes would not help."""
    if found := detect(head, ended=ended):
        return found
    data = _text_of(head).lstrip(b"\0")
    return TEXT if lines.line_end(data, _UNDECIDED_BYTES) is not None else None


def _first_to_show(sample: list[bytes], *, ended: bool) -> str | None:
    """The format whose rows are certain first, so that later bytes cannot change the answer."""
    first_object = _first_object(sample)
    others = [b"\n" if _is_object(line) else line for line in sample]
    printed = reading.first_row(others[:first_object], ended=False)
    decided = first_object if printed is None else printed
    header = table.find_header(sample[: None if decided is None else decided + 1])
    if header and _is_table_of_results(sample, *header):
        return CSV
    if decided is not None:
        return JSONL if printed is None else TEXT
    if not ended and sum(map(len, sample)) <= _UNDECIDED_BYTES:
        return None
    written = [line for line in sample if line.strip()]
    if sum(map(_is_object, written)) * 2 >= len(written) > 0:
        return JSONL
    if header and _fills_the_file(sample, *header):
        return CSV
    return TEXT if ended and reading.first_row(sample, ended=True) is not None else None


def _is_object(line: bytes) -> bool:
    return line.lstrip().startswith(b'{"') or jsonl.is_row(line)


def _first_object(sample: list[bytes]) -> int | None:
    """The first line of JSON that is surely a row. One object alone may be a config."""
    seen: set[bytes] = set()
    for number, line in enumerate(sample):
        if not _is_object(line):
            continue
        keys = _KEY.findall(line[:_KEYS_BYTES])
        names = [key.decode(errors="replace") for key in keys]
        is_config = sum(map(words.could_be_setting, names)) * 2 >= len(names)
        is_plain = not any(map(words.could_be_setting, names)) and any(map(could_be_step, names))
        is_result = is_plain or _shows_results(line[:_KEYS_BYTES])
        if (is_result and not is_config) or not seen.isdisjoint(keys):
            return number
        seen.update(keys)
    return None


def _shows_results(line: bytes) -> bool:
    """`"loss": "mse"` and `"epoch": 100` may well be settings."""
    for key, number in _NUMBER_UNDER_KEY.findall(line):
        name = key.decode(errors="replace")
        is_late_epoch = unit_of(name) == "epoch" and number not in (b"0", b"1")
        if words.is_measure(name) or (could_be_step(name) and not is_late_epoch):
            return True
    return False


def _is_table_of_results(sample: list[bytes], line: int, layout: Layout) -> bool:
    """Printed output holds tables too, of devices, layers or settings, mostly drawn with `|`."""
    names = [name for name in layout.header if name]
    counts = any(map(could_be_step, names))
    is_at_top = (
        sum(bool(each.strip(b' \t,;"\r\n')) and not each.startswith(b"#") for each in sample[:line])
        < _TITLE_LINES
    )
    if layout.delimiter == "|" or not is_at_top:
        return counts and len(names) > 1 and (is_at_top or layout.delimiter != "|")
    return len(names) > 1 or counts or words.is_measure(names[0])


def _fills_the_file(sample: list[bytes], line: int, layout: Layout) -> bool:
    later = [each for each in sample[line + 1 :] if each.strip()]
    if len(layout.header) == 1:
        return sum(is_number(each.decode(errors="replace")) for each in later) * 2 > len(later)
    is_row = (each.count(layout.delimiter.encode()) >= len(layout.header) - 1 for each in later)
    return sum(is_row) * 10 > len(later) * 9 and not any(map(_RULE.match, sample[line + 2 :]))


def refuse_binary(head: bytes) -> None:
    kind = next((name for magic, name in _BINARY.items() if head.startswith(magic)), None)
    if kind:
        raise Unreadable(f"is a binary file ({kind}), not a log")
    start = _text_of(head[:8192])
    # Scattered zero bytes suggest a binary file, while one long hole does not.
    odd = len(_CONTROL.findall(start)) + len(re.findall(rb"\0[^\0]", start))
    if odd > 4 + len(start) / 25:
        raise Unreadable("is a binary file, not a log")


def _text_of(head: bytes) -> bytes:
    return lines.to_utf8(head, lines.encoding_of(head)).removeprefix(codecs.BOM_UTF8)


def _sample(data: bytes, *, ended: bool) -> list[bytes]:
    """The lines that decide the format. No more are used, however many have been written."""
    found = lines.Lines.of(data[: lines.line_end(data, _UNDECIDED_BYTES)])
    sample = found.finished
    if found.rest and (ended or jsonl.is_row(found.rest)):
        sample.append(found.rest)
    return lines.cleaned(sample, data, Collector(Names()))
