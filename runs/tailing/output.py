"""Tails the trainer's printed output, stores its latest lines, and masks them for display."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import orjson
from django.db import transaction
from django.db.models import QuerySet

from runs import crypto
from runs.hosts.watchers import Fence
from runs.logs.batch import Batch
from runs.logs.cursor import Cursor
from runs.logs.limits import MIB
from runs.logs.reader import Advance, Reader
from runs.logs.tail import Tail
from runs.logs.window import Window
from runs.masking import output_masker
from runs.models import Output, OutputLine, Run
from runs.remote.files import Contents, FileError, Files, Read
from runs.series.rows import position
from runs.tailing import terminal

KEPT_LINES = 10_000
_TRIM_EVERY_LINES = 500
# Of a file that is further behind than this, only the last half as many bytes are read.
_BEHIND_BYTES = 2 * MIB
_OLD_DIGEST_BYTES = 64
REPLACED = "── the file was replaced ──"
# Enough for the longest private key in use.
_CONTEXT_LINES = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class _Printed(Advance):
    lines: list[str]
    unfinished: str


@dataclass(frozen=True, slots=True, kw_only=True)
class _OutputReader(Reader):
    """Gives a `Tail` the lines that a terminal would show, where a log's reader gives rows."""

    stored_unfinished: Callable[[], str]

    def read_on(self, cursor: Cursor, windows: Iterable[Window]) -> Generator[_Printed, None, None]:
        held = None
        for window in windows:
            held = window if held is None else held.joined(window)
            if held is None or not cursor.matches(held):
                return
            if held.size - held.offset > _BEHIND_BYTES:
                break
        if held is None:
            return
        data = held.written(held.data, patient=self.patient and not self.ended)
        screen = terminal.draw(data, self.stored_unfinished() if cursor.offset else "")
        lines, unfinished, used = screen.finished, screen.unfinished, screen.used_bytes
        if not used and len(data) >= MIB:
            lines, unfinished, used = [unfinished], "", len(data)
        after = replace(cursor.moved(held, used), rows=cursor.rows + len(lines))
        rest = held.from_offset(after.offset)
        yield _Printed(after, Batch(0, {}), [], rest, lines=lines, unfinished=unfinished)


class OutputWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._untrimmed_lines = _TRIM_EVERY_LINES
        if run.output_path:
            self._output = Output.objects.get_or_create(run=run)[0]
            self._reader = _OutputReader(
                run.output_path, stored_unfinished=lambda: _unfinished_text(self._output)
            )
            self._tail = Tail(self._reader, _stored_cursor(self._output))

    def plan_reads(self) -> Sequence[Read]:
        return [self._tail.wants()] if self._run.output_path else []

    def handle_results(self, results: Sequence[Contents | FileError], files: Files) -> None:
        if not results:
            return
        result = results[0]
        live = self._output.sealed_cursor is not None or self._output.offset is not None
        error = str(result) if isinstance(result, FileError) else ""
        try:
            if isinstance(result, Contents) and (
                self._replace_old_offset(result) or self._skip_to_end(result, files)
            ):
                return
            for advance in self._tail.poll(result, files, time.time()):
                self._store_printed(cast(_Printed, advance), live=live and not self._tail.backlog)
        except FileError as refusal:
            error = str(refusal)
        # Once a missing or empty file has a cursor, all that it comes to hold counts as live.
        if error != self._output.error or (not live and self._output.sealed_cursor is None):
            cursor = {} if live else {"sealed_cursor": _sealed(self._tail.cursor)}
            self._store([], live=False, error=error, **cursor)

    def _replace_old_offset(self, contents: Contents) -> bool:
        """Turn the offset that release 0.1.0 stored into a cursor. True if the file is another."""
        cursor = self._tail.cursor
        if not cursor.offset or cursor.head:
            return False
        window = Window.of(contents, cursor.offset, 0)
        is_same = crypto.digest(window.before[-_OLD_DIGEST_BYTES:]) == self._output.before
        self._tail.cursor = cursor.moved(window, 0) if is_same else Cursor()
        notes = [] if is_same else [REPLACED]
        self._store(notes, live=False, sealed_cursor=_sealed(self._tail.cursor))
        return not is_same

    def _skip_to_end(self, contents: Contents, files: Files) -> bool:
        cursor, path = self._tail.cursor, self._run.output_path
        is_far_behind = contents.size - cursor.offset > _BEHIND_BYTES
        if not (is_far_behind and cursor.matches(Window.of(contents, cursor.offset, 0))):
            return False
        end = Window.read(files, path, contents.size - MIB, MIB)
        cursor = replace(cursor, offset=end.offset).moved(end, end.data.find(b"\n") + 1)
        for printed in self._reader.read_on(cursor, [end.from_offset(cursor.offset)]):
            lines = ["── earlier output was skipped ──", *printed.lines]
            self._store_printed(replace(printed, lines=lines), live=False)
            self._tail.cursor = printed.cursor
        return True

    def _store_printed(self, printed: _Printed, *, live: bool) -> None:
        lines = printed.lines
        if printed.new_segment:
            # The old file's last line may be all that says why its trainer ended.
            last = _unfinished_text(self._output).splitlines()
            lines = [*last, REPLACED, *lines]
        self._store(
            lines,
            live=live,
            sealed_cursor=_sealed(printed.cursor),
            sealed_unfinished=crypto.encrypt(printed.unfinished.encode()),
        )

    def _store(self, lines: list[str], *, live: bool, **fields: object) -> None:
        with transaction.atomic():
            self._fence.hold()
            Output.objects.filter(run=self._run).update(**fields)
            if lines:
                self._add(lines[-KEPT_LINES:], live=live)
        for name, value in fields.items():
            setattr(self._output, name, value)

    def _add(self, lines: list[str], *, live: bool) -> None:
        at = position(self._run)
        shared = {"run": self._run, "position": at.to_json(), "step": at.step, "live": live}
        OutputLine.objects.bulk_create(
            [OutputLine(sealed=crypto.encrypt(line.encode()), **shared) for line in lines],
            batch_size=2000,
        )
        self._untrimmed_lines += len(lines)
        if self._untrimmed_lines >= _TRIM_EVERY_LINES:
            self._untrimmed_lines = 0
            stored = self._run.output_lines
            oldest_kept = stored.order_by("-id").values("id")[KEPT_LINES - 1 : KEPT_LINES]
            stored.filter(id__lt=oldest_kept).delete()


def _sealed(cursor: Cursor) -> bytes:
    return crypto.encrypt(orjson.dumps(cursor.to_json()))


def _stored_cursor(output: Output) -> Cursor:
    if output.sealed_cursor is None:
        return Cursor(offset=output.offset or 0)
    return Cursor.from_json(orjson.loads(crypto.decrypt(output.sealed_cursor)))


def lines_after(run: Run, line_id: int) -> list[OutputLine]:
    """The kept lines after that one, oldest first, with secrets masked."""
    lines = list(run.output_lines.filter(id__gt=line_id).order_by("id"))
    if lines:
        earlier = run.output_lines.filter(id__lte=line_id)
        masked = _masked(run, [line.text for line in lines], earlier)
        for line, text in zip(lines, masked, strict=True):
            line.text = text
    return lines


def unfinished_line(output: Output) -> str:
    """What is still being drawn, with secrets masked. Nested progress bars take a line each."""
    text = _unfinished_text(output)
    return text and "\n".join(_masked(output.run, [text], output.run.output_lines.all()))


def _unfinished_text(output: Output) -> str:
    return crypto.decrypt(output.sealed_unfinished).decode() if output.sealed_unfinished else ""


def _masked(run: Run, texts: list[str], earlier: QuerySet[OutputLine]) -> list[str]:
    """The earlier lines are read too, since a private key or a table of secrets spans lines."""
    before = [line.text for line in earlier.order_by("-id")[:_CONTEXT_LINES]][::-1]
    return output_masker(run)("\n".join([*before, *texts])).split("\n")[len(before) :]
