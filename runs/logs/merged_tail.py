"""Tails all the files of one log from poll to poll, and reads their history in large slices."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from runs.logs.limits import TooSlow, Unreadable
from runs.logs.log_file import LogFile
from runs.logs.merging import Merger
from runs.logs.reader import Advance
from runs.logs.tail import BACKLOG_BYTES, Tail
from runs.logs.window import Window, windows
from runs.remote.files import Contents, FileError, FileMissing, Files, Read, Span

# A file that has not changed for this many polls, such as one from before a restart, is read
# only at every few polls. The log's last file is read at each.
_QUIET_POLLS = 30
_QUIET_INTERVAL_POLLS = 5


@dataclass(slots=True)
class _Tailed:
    file: LogFile
    tail: Tail
    quiet_polls: int = 0
    error: str = ""


class MergedTail:
    def __init__(self, merger: Merger) -> None:
        self.merger = merger
        # Set by a poll that stops far behind.
        self.backlog = ""
        self._all = [_Tailed(file, self._tail_of(file)) for file in merger.files]
        self._due: list[_Tailed] = []
        self._polls = 0

    @property
    def error(self) -> str:
        return next((each.error for each in self._all if each.error), "")

    def wants(self) -> list[Read]:
        self._polls += 1
        self._due = [
            each
            for each in self._all
            if each.quiet_polls < _QUIET_POLLS
            or each is self._all[-1]
            or self._polls % _QUIET_INTERVAL_POLLS == 0
        ]
        return [each.tail.wants() for each in self._due]

    def poll(
        self, results: Sequence[Contents | FileError], files: Files, now: float
    ) -> Iterator[Advance]:
        """The caller must store each advance, with the merger's state, before it asks for more."""
        merger, self.backlog, read_bytes = self.merger, "", 0
        if rewind := merger.rewind():
            yield rewind
        for each, result in zip(self._due, results, strict=True):
            self._note_size(each, result)
        merger.skip_earlier_experiments(files)
        for each, result in zip(self._due, results, strict=True):
            if each.tail.cursor is not merger.cursor_of(each.file):
                # It is to be read from another place than this poll's bytes are from.
                each.tail, each.quiet_polls = self._tail_of(each.file), 0
                continue
            offset = each.tail.cursor.offset
            yield from self._poll_file(each, result, files, now)
            read_bytes += max(0, each.tail.cursor.offset - offset)
            if each.tail.backlog or (read_bytes > BACKLOG_BYTES and each is not self._due[-1]):
                self.backlog = each.file.path
                break
        if advance := merger.take():
            yield advance

    def _poll_file(
        self, each: _Tailed, result: Contents | FileError, files: Files, now: float
    ) -> Iterator[Advance]:
        try:
            for advance in each.tail.poll(result, files, now):
                if advance.new_segment and (earlier := self.merger.take()):
                    yield earlier
                self.merger.add(each.file, advance)
                each.error = ""
        except TooSlow:
            raise
        except (Unreadable, FileError) as refusal:
            # One file that cannot be read does not hold up the others.
            each.error = "" if isinstance(refusal, FileMissing) else str(refusal)

    def _note_size(self, each: _Tailed, result: Contents | FileError) -> None:
        seen = self.merger.seen
        before = seen.pop(each.file.key, None)
        if isinstance(result, Contents):
            seen[each.file.key] = result.size, result.mtime
        if seen.get(each.file.key) == before:
            each.quiet_polls += 1
        else:
            each.quiet_polls, each.error = 0, ""

    def _tail_of(self, file: LogFile) -> Tail:
        return Tail(self.merger.reader_of(file), self.merger.cursor_of(file))


def read_history(
    merger: Merger, files: Files, slice_bytes: int, errors: list[str]
) -> Iterator[Advance]:
    """Read each file to its end. Why any could not be read is added to `errors`."""
    results = files.read_many([Read(file.path, (Span(0, 1),)) for file in merger.files])
    for file, result in zip(merger.files, results, strict=True):
        if isinstance(result, Contents):
            merger.seen[file.key] = result.size, result.mtime
    merger.skip_earlier_experiments(files)
    unstored_bytes = 0
    for file in merger.files:
        cursor = merger.cursor_of(file)
        try:
            with suppress(FileMissing):
                first = Window.read(files, file.path, cursor.offset, slice_bytes)
                slices = windows(files, file.path, first, slice_bytes)
                for advance in merger.reader_of(file).read_on(cursor, slices):
                    merger.add(file, advance)
                    unstored_bytes += advance.cursor.offset - cursor.offset
                    cursor = advance.cursor
                    if unstored_bytes >= BACKLOG_BYTES and (taken := merger.take()):
                        unstored_bytes = 0
                        yield taken
        except (Unreadable, FileError) as refusal:
            errors.append(str(refusal))
    if taken := merger.take():
        yield taken
