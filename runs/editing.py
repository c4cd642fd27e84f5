"""Changing a run, splitting it in two, and deleting it."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F, Sum
from django.utils.module_loading import import_string

from runs import creating
from runs.accounts.models import User
from runs.alerts import masking as message_masking
from runs.audit import search as audit_masking
from runs.audit.events import readable, record
from runs.creating import check_paths
from runs.errors import Conflict, Forbidden, NotConfirmed, TailboardError
from runs.hosts import follower, grants
from runs.hosts.restrictions import restrict
from runs.models import Activity, Output, Project, Run
from runs.series import catalog, store
from runs.status import activity
from runs.tailing import manage_logs, shared_output
from runs.tailing.models import Log, RunFolder

_PATHS = ("output_path", "heartbeat_path")
# These are a matter of taste, and would only crowd the audit log.
_UNAUDITED = {"pinned_metrics", "main_metric"}
_INHERITED = (
    *("host", "project", "group", "owner", "output_path", "heartbeat_path", "slurm_job"),
    *("tags", "main_metric", "pinned_metrics", "granted_folders"),
)


def _checked(changes: dict[str, Any], actor: User) -> dict[str, Any]:
    for field, value in changes.items():
        if "\0" in "".join(map(str, value if isinstance(value, list) else [value])):
            raise TailboardError(f"The {field.replace('_', ' ')} cannot hold a NUL character.")
    if "name" in changes:
        creating.check_name(changes["name"])
    if "owner" in changes and not actor.is_admin:
        raise Forbidden("Only an admin can give a run to someone else.")
    budget = changes.get("step_budget")
    if budget is not None and not 0 < budget < math.inf:
        raise TailboardError("The step budget must be above zero.")
    if "tags" in changes:
        return changes | {"tags": creating.tidy_tags(changes["tags"])}
    return changes


def edit(run: Run, *, actor: User, project: str = "", **wanted: Any) -> None:
    """`project` is the name of a project to move the run to."""
    grants.require_manager(actor, run)
    changes = {field: value for field, value in wanted.items() if getattr(run, field) != value}
    changes = _checked(changes, actor)
    paths = [changes[field] for field in _PATHS if changes.get(field)]
    granted = check_paths(run.host, paths, actor=actor)[1] if paths else {}
    try:
        with transaction.atomic():
            restrict(run, granted)
            if project:
                move([run], project, actor=actor)
            Run.objects.filter(pk=run.pk).update(**changes)
            if "heartbeat_path" in changes:
                Run.objects.filter(pk=run.pk).update(heartbeat_error="")
            if "output_path" in changes:
                Output.objects.filter(run=run).delete()
            if detail := _audit_detail(changes):
                record("run.edited", actor=actor, run=run.name, detail=detail)
                follower.refresh(run.host_id, run.pk)
    except IntegrityError:
        raise Conflict(f"There is already a run named {changes['name']!r}.") from None
    run.refresh_from_db()


@transaction.atomic
def move(runs: Sequence[Run], project_name: str, *, actor: User) -> Project:
    """Move all of the runs, or none, to a project. It is made if there is none of that name."""
    project = Project.objects.named(project_name)
    for run in runs:
        grants.require_manager(actor, run)
        if Run.objects.filter(pk=run.pk).exclude(project=project).update(project=project):
            record("run.edited", actor=actor, run=run.name, detail=f"project: {project.name}")
        run.project = project
    return project


def _audit_detail(changes: dict[str, Any]) -> str:
    """A new name comes first, since that is how `runs.audit.search` recognises a rename."""
    return "; ".join(
        "notes" if field == "notes" else f"{field.replace('_', ' ')}: {readable(changes[field])}"
        for field in sorted(changes, key=lambda field: field != "name")
        if field not in _UNAUDITED
    )


def can_split(run: Run) -> bool:
    """A log that went back to its first step may hold two experiments."""
    return run.logs.filter(closed=False, head__restart_row__isnull=False).exists()


def name_for_split(run: Run) -> str:
    stem = run.name[: creating.MAX_NAME_CHARACTERS - 8]
    taken = set(Run.objects.filter(name__startswith=stem).values_list("name", flat=True))
    return next(name for n in range(2, len(taken) + 3) if (name := f"{stem}-{n}") not in taken)


@transaction.atomic
def split_off(run: Run, name: str, *, actor: User) -> Run:
    """Move the files, and the rows since the latest restart, to a new run. Finish the old run."""
    grants.require_manager(actor, run)
    followed = [manage_logs.lock(log) for log in run.logs.filter(closed=False)]
    if not can_split(run):
        raise Conflict(
            f"No log of {run.name} has gone back to its first step, so there is nothing to split."
        )
    # A log may have been added since the run was loaded.
    run.refresh_from_db(fields=["granted_folders"])
    inherited = {field: getattr(run, field) for field in _INHERITED}
    try:
        later = Run.objects.create(name=creating.check_name(name), **inherited)
    except IntegrityError:
        raise Conflict(f"There is already a run named {name}.") from None
    for log in followed:
        _split_log(log, catalog.restart_row(log) or log.rows, later)
    RunFolder.objects.filter(run=run).update(run=later)
    for copier in settings.RUN_COPIERS:
        import_string(copier)(run, later, actor)
    activity.finish(run, actor)
    record("run.split", actor=actor, run=run.name, subject=f"run {later.name}")
    for changed in (run, later):
        follower.refresh(run.host_id, changed.pk)
    return later


@transaction.atomic
def take_files_from_finished_runs(run: Run, *, actor: User) -> None:
    """A finished run stops following a new run's files, whose rows would bring it back to life."""

    def paths(each: Run) -> set[str]:
        logs = (path for log in each.logs.all() if not log.closed for path in log.paths)
        return {*logs, *([each.folder.path] if hasattr(each, "folder") else [])}

    taken = paths(run) | {run.output_path} - {""}
    finished = run.host.runs.filter(activity=Activity.FINISHED).select_related("folder")
    for old in finished.prefetch_related("logs"):
        if taken.isdisjoint(paths(old)) or not grants.may_manage(actor, old):
            continue
        for log in old.logs.filter(closed=False):
            manage_logs.close(manage_logs.lock(log))
            record("log.closed", actor=actor, run=old.name, subject=log.path)
        RunFolder.objects.filter(run=old).delete()
        Run.objects.filter(pk=old.pk, output_path__in=taken).update(output_path="")
        follower.refresh(old.host_id, old.pk)
    # A run that crashed may yet be resumed in its folder, so it loses only the printed output.
    same_output = run.host.runs.filter(output_path=run.output_path, folder__isnull=False)
    for old in same_output.exclude(pk=run.pk).select_related("folder") if run.output_path else ():
        has_ended = old.trainers.exists() and not old.trainers.living().exists()
        if has_ended and old.folder.path not in taken and grants.may_manage(actor, old):
            shared_output.give_up(old.pk, run.output_path, f"the run {run.name} prints there")


def _split_log(log: Log, at_row: int, run: Run) -> None:
    # Of the bad lines, only those that were kept are known to belong to the later rows.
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
    manage_logs.close(
        log, rows=at_row, bad_rows=log.bad_rows - bad_rows, bad_values=log.bad_values - bad_values
    )


@transaction.atomic
def delete(run: Run, *, actor: User, confirmation: str) -> None:
    """Delete the run's data, except for its audit events. Nothing changes on the host."""
    grants.require_manager(actor, run)
    if confirmation.strip() != run.name:
        raise NotConfirmed("run", run.name)
    erase(run, actor=actor)


def erase(run: Run, *, actor: User | None) -> None:
    """As `delete`, with no checks. Call it in a transaction."""
    follower.refresh(run.host_id, run.pk)
    # The lock makes a follower's append finish first, or find the log gone.
    list(run.logs.select_for_update())
    record("run.deleted", actor=actor, run=run.name)
    keep_masked(run)
    run.delete()


def keep_masked(run: Run) -> None:
    """Audit events and messages outlive the rows that tell which of the run's values are secret."""
    audit_masking.keep_masked(run.name)
    message_masking.keep_masked(run.name)
