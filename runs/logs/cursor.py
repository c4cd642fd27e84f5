"""The position at which reading continues, and the state that it needs. It holds no line's text."""

import re
import struct
from binascii import crc_hqx
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import orjson

from runs.logs.keys import Keys
from runs.logs.labels import Labels
from runs.logs.ranks import Ranks
from runs.logs.window import MARK_BYTES, Window

# Several lengths, so that a file too short for the last can be recognised by the first.
_HEAD_LENGTHS = (48, 192, MARK_BYTES)
_BLOCK_BYTES = 32
_UNKNOWN_BLOCK = "----"
_PROBE_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Layout:
    """What the start of a file says about its later lines."""

    format: str = ""
    # Empty for UTF-8.
    encoding: str = ""
    delimiter: str = ""
    header: list[str] = field(default_factory=list)
    decimal_comma: bool = False

    @property
    def zero_run(self) -> re.Pattern[bytes]:
        """Matches more zero bytes in a row than this kind of file has by itself.

        Fewer are enough at either end of the data, which may cut through a hole.
        """
        if self.format in ("tensorboard", "wandb"):
            return re.compile(rb"\0{12,}|\A\0+|\0+\Z")
        return re.compile(rb"\0{4,}|\A\0{2,}|\0{2,}\Z" if self.encoding else rb"\0+")


@dataclass(frozen=True, slots=True)
class Hole:
    """Zero bytes that were passed, and that a network volume may yet show as data."""

    start: int
    end: int
    # Where to read from again if it fills. That cursor has no holes of its own.
    back_to: "Cursor"
    # How many bytes of its probes were not zero. Only a damaged record has any.
    data_bytes: int = 0

    @property
    def probes(self) -> list[tuple[int, int]]:
        """The start and the end of each part that is watched: a hole can be huge."""
        length = min(self.end - self.start, _PROBE_BYTES)
        return [(self.start, self.start + length), (self.end - length, self.end)]


@dataclass(frozen=True, slots=True)
class Cursor:
    offset: int = 0
    # These describe the current file, up to `offset`.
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
    # These three are kept when the log continues in another file.
    keys: Keys = field(default_factory=Keys)
    earlier_offset: int = 0
    earlier_head: str = ""
    # New fields go below, because a caller of release 0.1.0 may give those above by position.
    # A checksum of each small block of the head and of the bytes before `offset`. It identifies
    # the file when some of those bytes are zeros, or were when they were read.
    blocks: str = ""
    holes: list[Hole] = field(default_factory=list)
    bad_rows: int = 0
    bad_values: int = 0
    # Release 0.1.0 began the log. Its rules stay in use, so that no metric changes its name.
    older_reader: bool = False
    # The console reader's state, as JSON.
    console: dict[str, Any] = field(default_factory=dict)
    ranks: Ranks = field(default_factory=Ranks)
    # Why the latest bad line was skipped.
    last_problem: str = ""
    # By metric: the phase that keeps its plain name.
    phases: dict[str, str] = field(default_factory=dict)
    labels: Labels = field(default_factory=Labels)

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = orjson.loads(orjson.dumps(self))
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Cursor":
        layout, keys = Layout(**data.get("layout", {})), Keys(**data.get("keys", {}))
        holes = [
            Hole(**hole | {"back_to": cls.from_json(hole["back_to"])})
            for hole in data.get("holes", [])
        ]
        has_begun = bool(data.get("offset") or data.get("earlier_offset"))
        return replace(
            cls(**data),
            older_reader=data.get("older_reader", has_begun),
            layout=layout,
            keys=keys,
            holes=holes,
            ranks=Ranks(**data.get("ranks", {})),
            labels=Labels(**data.get("labels", {})),
        )

    def restarted(self) -> "Cursor":
        """A cursor at the start of the log's next file."""
        head = self.head[-1] if self.head else ""
        return Cursor(
            keys=self.keys,
            earlier_offset=self.offset,
            earlier_head=head,
            older_reader=self.older_reader,
            console=self.console,
            ranks=Ranks(self.ranks.first),
            phases=self.phases,
            labels=self.labels.restarted(),
        )

    def came_after(self, head: bytes) -> bool:
        """Whether the file that starts like this is the one that was read before this one."""
        return _head_digests(head, self.earlier_offset)[-1] == self.earlier_head

    def moved(self, window: Window, length: int, **changes: Any) -> "Cursor":
        offset = self.offset + length
        # Where the window reaches the head, its own bytes are those that were parsed.
        near = window.offset <= MARK_BYTES
        head = window.before + window.data[:MARK_BYTES] if near else window.head
        before = window.mark_at(offset)
        return replace(
            self,
            offset=offset,
            blocks=" ".join(self._blocks(head, before, offset)),
            head=_head_digests(head, offset),
            before=_digest(before),
            mtime=window.mtime,
            **changes,
        )

    def matches(self, window: Window) -> bool:
        """Whether this is the file that was read so far, or a copy of it."""
        if self.offset == 0 or (
            _digest(window.before) == self.before
            and _head_digests(window.head, self.offset) == self.head
        ):
            return True
        pairs = self._block_pairs(window)
        known = [(then, now) for then, now in pairs if _UNKNOWN_BLOCK not in (then, now)]
        if len(known) == len(pairs) or any(then != now for then, now in known):
            return False
        return bool(known) or all(then == _UNKNOWN_BLOCK for then, _ in pairs)

    def is_hidden_by_zeros(self, window: Window) -> bool:
        """Whether zero bytes stand in place of all that could identify the file."""
        pairs = self._block_pairs(window)
        return bool(pairs) and all(_UNKNOWN_BLOCK in pair for pair in pairs)

    def _block_pairs(self, window: Window) -> list[tuple[str, str]]:
        """Each block's checksum when it was read, and now. There are none for a shorter file."""
        then, now = self.blocks.split(), self._blocks(window.head, window.before, self.offset)
        is_comparable = len(then) == len(now) and window.size >= self.offset
        return list(zip(then, now, strict=True)) if is_comparable else []

    def _blocks(self, head: bytes, before: bytes, offset: int) -> list[str]:
        blocks = []
        for at, data in ((0, head[:offset][:MARK_BYTES]), (offset - len(before), before)):
            sums = list(_block_checksums(data) if at else _head_checksums(data))
            runs = self.layout.zero_run.finditer(data) if b"\0" in data else ()
            zeros = [run.span() for run in runs]
            holes = [(max(h.start - at, 0), min(h.end - at, len(data))) for h in self.holes]
            for start, end in (*zeros, *(hole for hole in holes if hole[0] < hole[1])):
                for index in range(start // _BLOCK_BYTES, -(-end // _BLOCK_BYTES)):
                    sums[index] = _UNKNOWN_BLOCK
            blocks += sums
        return blocks

    def could_grow_to_match(self, window: Window) -> bool:
        """Whether this shorter file might be a copy that is still being written."""
        digests = zip(
            _HEAD_LENGTHS, _head_digests(window.head, self.offset), self.head, strict=True
        )
        return window.size < self.offset and all(
            found == known for length, found, known in digests if length <= len(window.head)
        )


def _block_checksums(data: bytes) -> tuple[str, ...]:
    starts = range(0, len(data), _BLOCK_BYTES)
    sums = [crc_hqx(data[start : start + _BLOCK_BYTES], 0) for start in starts]
    return tuple(struct.pack(f">{len(sums)}H", *sums).hex(" ", 2).split())


# A file's head is the same at every row.
_head_checksums = lru_cache(maxsize=2048)(_block_checksums)


def _head_digests(head: bytes, offset: int) -> list[str]:
    return list(_digests_of_starts(head[:offset]))


@lru_cache(maxsize=2048)
def _digests_of_starts(head: bytes) -> tuple[str, ...]:
    return tuple(_digest(head[:length]) for length in _HEAD_LENGTHS)


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=8).hexdigest()
