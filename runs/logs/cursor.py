"""Where reading goes on, and all that it must remember. It holds digests, never the text."""

from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import orjson

from runs.logs.keys import Keys
from runs.logs.window import MARK_BYTES, Window

# Several lengths, so that a file too short for the last can still be told by the first.
_HEAD_LENGTHS = (48, 192, MARK_BYTES)


@dataclass(frozen=True, slots=True)
class Layout:
    """What the start of a file says about its later lines."""

    format: str = ""
    # Empty for UTF-8.
    encoding: str = ""
    delimiter: str = ""
    header: list[str] = field(default_factory=list)
    decimal_comma: bool = False


@dataclass(frozen=True, slots=True)
class Cursor:
    offset: int = 0
    # Of this file, up to `offset`.
    lines: int = 0
    rows: int = 0
    checksum: int = 0
    head: list[str] = field(default_factory=list)
    before: str = ""
    mtime: float = 0.0
    layout: Layout = field(default_factory=Layout)
    # Inside something too large to hold: a line, or a record with this many bytes to go.
    skipping_line: bool = False
    skipping_bytes: int = 0
    # These outlast the file.
    keys: Keys = field(default_factory=Keys)
    earlier_offset: int = 0
    earlier_head: str = ""

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = orjson.loads(orjson.dumps(self))
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Cursor":
        layout, keys = Layout(**data.get("layout", {})), Keys(**data.get("keys", {}))
        return replace(cls(**data), layout=layout, keys=keys)

    def restarted(self) -> "Cursor":
        """At the start of the log's next file."""
        head = self.head[-1] if self.head else ""
        return Cursor(keys=self.keys, earlier_offset=self.offset, earlier_head=head)

    def came_after(self, head: bytes) -> bool:
        """Whether the file that starts like this is the one that was read before this one."""
        return _head_digests(head, self.earlier_offset)[-1] == self.earlier_head

    def moved(self, window: Window, length: int) -> "Cursor":
        offset = self.offset + length
        # Where the window reaches the head, its own bytes are those that were parsed.
        near = window.offset <= MARK_BYTES
        head = window.before + window.data[:MARK_BYTES] if near else window.head
        return replace(
            self,
            offset=offset,
            head=_head_digests(head, offset),
            before=_digest(window.mark_at(offset)),
            mtime=window.mtime,
        )

    def matches(self, window: Window) -> bool:
        """Whether this is the file that was read so far, or a copy of it."""
        return self.offset == 0 or (
            _digest(window.before) == self.before
            and _head_digests(window.head, self.offset) == self.head
        )

    def could_grow_to_match(self, window: Window) -> bool:
        """Whether this shorter file might be a copy that is still being written."""
        digests = zip(
            _HEAD_LENGTHS, _head_digests(window.head, self.offset), self.head, strict=True
        )
        return window.size < self.offset and all(
            found == known for length, found, known in digests if length <= len(window.head)
        )


def _head_digests(head: bytes, offset: int) -> list[str]:
    return [_digest(head[: min(length, offset)]) for length in _HEAD_LENGTHS]


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()
