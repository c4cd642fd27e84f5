"""Adding a log to a run."""

from django.db import transaction

from runs.errors import Conflict, TailboardError
from runs.hosts.following import refresh
from runs.logs import limits
from runs.logs.cursor import Cursor
from runs.logs.keys import Keys
from runs.logs.reader import Reader
from runs.models import Run
from runs.tailing.models import Log

MAX_LOGS = 100
_MAX_PATH_CHARACTERS = 4096


@transaction.atomic
def add_log(
    run: Run, path: str, *, log_format: str = "", line_pattern: str = "", step_key: str = ""
) -> Log:
    """The caller has checked that its user may read `path`, which need not exist yet."""
    if not (path.strip() and path.isprintable() and len(path) <= _MAX_PATH_CHARACTERS):
        raise TailboardError(f"{path[:200]!r} is not the path of a log.")
    if not (step_key.isprintable() and len(step_key) <= limits.NAME_CHARACTERS):
        raise TailboardError(f"{step_key[:200]!r} is not the name of a column.")
    reader = Reader(path, format=log_format, line_pattern=line_pattern)
    # The lock makes two requests for the same path take turns.
    Run.objects.select_for_update(no_key=True).get(pk=run.pk)
    paths = list(run.logs.filter(closed=False).values_list("path", flat=True))
    if path in paths:
        raise Conflict(f"{run.name} already follows {path}.")
    if len(paths) >= MAX_LOGS:
        raise TailboardError(f"A run has at most {MAX_LOGS} logs.")
    refresh(run.host_id)
    return Log.objects.create(
        run=run,
        path=path,
        format=reader.format,
        format_chosen=bool(reader.format),
        line_pattern=reader.line_pattern,
        step_key=step_key,
        step_chosen=bool(step_key),
        cursor=Cursor(keys=Keys().with_step(step_key or None)).to_json(),
    )
