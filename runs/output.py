"""Follows the trainer's text log, and keeps its latest lines."""

from collections.abc import Callable, Sequence

from django.conf import settings
from django.db import transaction
from django.utils.module_loading import import_string

from runs import keys, terminal
from runs.models import Output, OutputLine, Run
from runs.remote.files import Contents, FileError, Files, Read, Span
from runs.series.rows import position
from runs.watchers import Fence

KEPT_LINES = 10_000
_TRIM_EVERY_LINES = 500
_READ_BYTES = 1024 * 1024
_BEFORE_BYTES = 64


class OutputWatcher:
    def __init__(self, run: Run, fence: Fence) -> None:
        self._run = run
        self._fence = fence
        self._output = Output.objects.get_or_create(run=run)[0] if run.output_path else None
        self._unfinished = b""
        self._untrimmed_lines = _TRIM_EVERY_LINES

    def wants(self) -> Sequence[Read]:
        if self._output is None:
            return []
        start = max((self._output.offset or 0) - _BEFORE_BYTES, 0)
        return [Read(self._run.output_path, (Span(start, _BEFORE_BYTES + _READ_BYTES),))]

    def take(self, results: Sequence[Contents | FileError], files: Files) -> None:
        if self._output is None:
            return
        output, contents = self._output, results[0]
        if isinstance(contents, FileError):
            if output.error != str(contents):
                # All that a file holds when it appears later is new.
                self._store([], live=False, error=str(contents), offset=output.offset or 0)
            return

        offset = output.offset or 0
        known = min(offset, _BEFORE_BYTES)
        if offset and keys.digest(contents.parts[0][:known]) != output.before:
            self._store(["── the file was replaced ──"], live=False, offset=0)
        elif contents.size - offset > 2 * _READ_BYTES:
            self._skip_to_end(files, contents.size)
        else:
            self._advance(contents.parts[0], known, offset, live=output.offset is not None)

    def _skip_to_end(self, files: Files, size: int) -> None:
        start = size - _READ_BYTES
        (end,) = files.read_many([Read(self._run.output_path, (Span(start, _READ_BYTES),))])
        if isinstance(end, Contents):
            known = max(end.parts[0].find(b"\n") + 1, _BEFORE_BYTES)
            skipped = ["── earlier output was skipped ──"]
            self._advance(end.parts[0], known, start + known, live=False, notes=skipped)

    def _advance(
        self, data: bytes, known: int, offset: int, *, live: bool, notes: Sequence[str] = ()
    ) -> None:
        """Store what follows the first `known` bytes of `data`, which end at `offset`."""
        assert self._output is not None
        lines, used = terminal.split_lines(data[known:])
        if not used and len(data) - known >= _READ_BYTES:
            lines, used = [terminal.shown(data[known:])], len(data) - known
        end = known + used
        if used or data[end:] != self._unfinished or self._output.error or not live:
            self._store(
                [*notes, *lines],
                live=live,
                offset=offset + used,
                before=keys.digest(data[max(end - _BEFORE_BYTES, 0) : end]),
                sealed_unfinished=keys.encrypt(terminal.shown(data[end:]).encode()),
            )
            self._unfinished = data[end:]

    def _store(self, lines: list[str], *, live: bool, error: str = "", **fields: object) -> None:
        fields["error"] = error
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
            [OutputLine(sealed=keys.encrypt(line.encode()), **shared) for line in lines],
            batch_size=2000,
        )
        self._untrimmed_lines += len(lines)
        if self._untrimmed_lines >= _TRIM_EVERY_LINES:
            self._untrimmed_lines = 0
            stored = self._run.output_lines
            oldest_kept = stored.order_by("-id").values("id")[KEPT_LINES - 1 : KEPT_LINES]
            stored.filter(id__lt=oldest_kept).delete()


def _masker(run: Run) -> Callable[[str], str]:
    maskers = [import_string(path)(run) for path in settings.OUTPUT_MASKERS]

    def mask(text: str) -> str:
        for masker in maskers:
            text = masker(text)
        return text

    return mask


def lines_after(run: Run, line_id: int) -> list[OutputLine]:
    """The kept lines after that one, oldest first, with secrets masked."""
    lines = list(run.output_lines.filter(id__gt=line_id).order_by("id"))
    if lines:
        mask = _masker(run)
        for line in lines:
            line.text = mask(line.text)
    return lines


def unfinished_line(output: Output) -> str:
    sealed = output.sealed_unfinished
    text = keys.decrypt(sealed).decode() if sealed else ""
    return text and _masker(output.run)(text)
