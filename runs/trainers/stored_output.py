"""The output lines that were stored of a run, unmasked, to judge how its trainer ended."""

from runs.models import Output, Run
from runs.tailing import output

_READ_LINES = 1000


def newest_id(run: Run) -> int:
    return run.output_lines.order_by("-id").values_list("id", flat=True).first() or 0


def last_lines(run: Run, *, after: int) -> list[str]:
    """Those of the file as it is now, with the line that was still being drawn."""
    state = Output.objects.filter(run=run).first()
    unfinished = output.unfinished_line(state).splitlines() if state else []
    return [*_by_file(run, after)[-1], *unfinished]


def overwritten_lines(run: Run, *, after: int) -> list[str]:
    """The last lines of the file before it was last replaced, as a restart with `>` does."""
    files = _by_file(run, after)
    return files[-2] if len(files) > 1 else []


def _by_file(run: Run, after: int) -> list[list[str]]:
    files: list[list[str]] = [[]]
    for line in reversed(run.output_lines.filter(id__gt=after).order_by("-id")[:_READ_LINES]):
        if line.text == output.REPLACED:
            files.append([])
        else:
            files[-1].append(line.text)
    return files
