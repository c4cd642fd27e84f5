"""Writes a journal as Markdown. Text from people, hosts and repos stays text in it."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import groupby

from configsync.journal.entry import Entry
from runs.text import figure, one_line

# An underscore within a word starts no emphasis, so `max_turns` can stay as it is.
_MARKUP = re.compile(r"[\\`*\[\]<|~$#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)]( |$))|(?=[-+=>]))")
_CODE = re.compile(r"`([^`]+)`")
_ANY_LENGTH = 1_000_000


def document(run_name: str, entries: Sequence[Entry], site_url: str) -> str:
    """`entries` are oldest first."""
    blocks = [f"# Journal of {_text(run_name)}", "Times are in UTC."]
    for day, of_day in groupby(entries, lambda entry: entry.at.astimezone(UTC).date()):
        blocks.append(f"## {day}")
        blocks += (block for entry in of_day for block in _blocks(entry, site_url) if block)
    return "\n\n".join(blocks) + "\n"


def _blocks(entry: Entry, site_url: str) -> Iterator[str]:
    step = "" if entry.step is None else f", step {figure(entry.step)}"
    title = f"[{_text(entry.title)}](<{site_url}{entry.url}>)" if entry.url else _text(entry.title)
    actor = f" ({_text(entry.actor)})" if entry.actor else ""
    yield f"### {entry.at.astimezone(UTC):%H:%M:%S}{step}: {title}{actor}"
    yield "\n".join(f"- {_code(change)}" for change in entry.changes)
    # Two spaces at the end of a line keep the line break.
    yield "  \n".join(f"> {_line(_text(line))}" for line in entry.quote.splitlines())
    yield "  \n".join(_line(_sentence(line)) for line in entry.lines)


def _sentence(line: str) -> str:
    parts = _CODE.split(one_line(line, _ANY_LENGTH))
    pieces = (_code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))
    # Two spans of code that touch would be read as one, with other ends.
    return "".join(piece or " " for piece in pieces).strip()


def _text(text: str) -> str:
    return _escaped(one_line(text, _ANY_LENGTH))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _line(text: str) -> str:
    """Keeps the start of a line from making it a list, a quotation or a heading's underline."""
    return _BLOCK_START.sub(r"\1\\", text)


def _code(text: str) -> str:
    text = one_line(text, _ANY_LENGTH)
    if "`" not in text:
        return f"`{text}`" if text else ""
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"
