"""A log that went back to its first step may hold two experiments. This parts them."""

from copy import copy

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F, Sum
from django.utils.module_loading import import_string

from runs import names
from runs.accounts import grants
from runs.accounts.models import User
from runs.alerts import activity
from runs.audit.events import record
from runs.errors import Conflict
from runs.hosts.following import refresh
from runs.models import Run
from runs.series import catalog, store
from runs.tailing import logs
from runs.tailing.models import Log

_INHERITED = (
    *("host", "group", "owner", "output_path", "heartbeat_path", "slurm_job"),
    *("tags", "main_metric", "pinned_metrics"),
)


def is_offered(run: Run) -> bool:
    return run.logs.filter(closed=False, head__restart_row__isnull=False).exists()


def suggested_name(run: Run) -> str:
    stem = run.name[: names.MAX_CHARACTERS - 8]
    taken = set(Run.objects.filter(name__startswith=stem).values_list("name", flat=True))
    return next(name for n in range(2, len(taken) + 3) if (name := f"{stem}-{n}") not in taken)


@transaction.atomic
def split_off(run: Run, name: str, *, actor: User) -> Run:
    """The new run gets the rows since the latest return, and the files. The old one is finished."""
    grants.require_manager(actor, run)
    followed = [logs.lock(log) for log in run.logs.filter(closed=False)]
    if not is_offered(run):
        raise Conflict(f"No log that {run.name} follows has gone back to its first step.")
    inherited = {field: getattr(run, field) for field in _INHERITED}
    try:
        later = Run.objects.create(name=names.check(name), **inherited)
    except IntegrityError:
        raise Conflict(f"There is already a run named {name}.") from None
    for log in followed:
        _split_log(log, catalog.restart_row(log) or log.rows, later)
    for copier in settings.RUN_COPIERS:
        import_string(copier)(run, later, actor)
    activity.finish(run, actor)
    record("run.split", actor=actor, run=run.name, subject=f"run {later.name}")
    for changed in (run, later):
        refresh(run.host_id, changed.pk)
    return later


def _split_log(log: Log, at_row: int, run: Run) -> None:
    # Of the bad lines, only those that were kept can be told to belong to the later rows.
    bad_lines = log.bad_lines.filter(row__gte=at_row)
    bad_rows = bad_lines.filter(values=0).count()
    bad_values = bad_lines.aggregate(total=Sum("values", default=0))["total"]

    later = copy(log)
    later.pk, later._state.adding, later._state.fields_cache = None, True, {}
    later.run, later.rows, later.backfill_until = run, log.rows - at_row, None
    later.bad_rows, later.bad_values = bad_rows, bad_values
    later.save()
    if at_row < log.rows:
        store.split(log, at_row, later)
    bad_lines.update(log=later, row=F("row") - at_row)
    log.segments.filter(first_row__gte=at_row).update(log=later, first_row=F("first_row") - at_row)
    logs.close(
        log, rows=at_row, bad_rows=log.bad_rows - bad_rows, bad_values=log.bad_values - bad_values
    )
