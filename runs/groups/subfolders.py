"""Turns the run folders inside a group's folder into runs, named by what differs between them.

As with a pattern, finding them needs only the host, and adding them only the repo and the database.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.utils import timezone

from runs import creating, records, run_folders
from runs.audit.events import readable, record
from runs.creating import host_paths
from runs.discovery.patterns import MAX_MATCHES
from runs.errors import Forbidden
from runs.groups import matching
from runs.groups.adding import add_in_batches
from runs.groups.matching import Found, FoundRun
from runs.hosts import grants
from runs.layouts import naming, reading
from runs.layouts.jobs import Job, find_jobs
from runs.layouts.tree import TooLarge
from runs.models import Group, Match, Run
from runs.remote.files import FileError, FileMissing, Files
from runs.spec import WatchSpec
from runs.tailing.models import Log, RunFolder

# W&B may write a short run's settings only as it ends. This is longer than the time between scans.
_SETTINGS_DELAY = timedelta(minutes=5)


def find(group: Group, files: Files) -> Found:
    """The group need not be saved."""
    began, template = time.monotonic(), records.load(WatchSpec, group.spec)
    owner = matching.active_owner(group)
    within = list(grants.check_on_host(owner, group.host, files, [template.folder]).values())
    confined = run_folders.confined(files, within)
    known = set(group.matches.values_list("path", flat=True)) if group.pk else set()
    logs = set(Log.objects.filter(run__group=group.pk or 0).values_list("path", flat=True))
    try:
        jobs = find_jobs(confined, template.folder, logs, as_group=True)
    except FileMissing:
        jobs = []
    if len(jobs) > MAX_MATCHES:
        raise TooLarge(
            f"{template.folder} holds over {MAX_MATCHES:,} runs. Watch the folders inside it."
        )
    new = [job for job in jobs if not known.issuperset(reading.parts_of(job))]
    labels = (
        _labels(group, jobs, template.folder) if new else _late_labels(group, jobs, template.folder)
    )
    runs, error = [], ""
    for job in new:
        spec = run_folders.own_paths(template, job.folder.path)
        layout = reading.describe(confined, job, output=spec.output)
        try:
            granted = run_folders.grants_of(layout, within)
            granted |= grants.check_on_host(owner, group.host, files, host_paths(spec))
            runs.append(FoundRun(layout, granted))
        except (Forbidden, FileError) as refusal:
            error = str(refusal)
    found = Found(group.spec, {run.layout.folder: {} for run in runs}, error=error)
    return replace(found, runs=runs, labels=labels, seconds=time.monotonic() - began)


def _labels(group: Group, jobs: list[Job], root: str) -> dict[str, str]:
    folders = RunFolder.objects.filter(run__group=group.pk or 0).values_list("parts", "label")
    so_far = {part: label for parts, label in folders for part in parts}
    runs = [naming.Candidate.of(job, so_far.get(job.layouts[0].folder.path, "")) for job in jobs]
    labels = naming.names(runs, root)
    return {
        part: label
        for job, label in zip(jobs, labels, strict=True)
        for part in reading.parts_of(job)
    }


def _late_labels(group: Group, jobs: list[Job], root: str) -> dict[str, str]:
    """A library may write a run's settings well after its folder. Empty if no name changes."""
    folders = RunFolder.objects.filter(run__group=group.pk or 0, run__archived=False)
    folders = folders.exclude(run__finished_at__lt=timezone.now() - _SETTINGS_DELAY)
    unnamed = dict(folders.exclude(label__contains="=").values_list("path", "label"))
    if not any(naming.Candidate.of(job).settings for job in jobs if job.folder.path in unnamed):
        return {}
    labels = _labels(group, jobs, root)
    return labels if any(labels.get(path, old) != old for path, old in unnamed.items()) else {}


def add(group: Group, found: Found, seconds: float) -> str:
    """Returns the last refusal."""
    template = records.load(WatchSpec, group.spec)
    _rename_runs(group, found.labels)
    known = set(group.matches.values_list("path", flat=True))

    def prepare_run(each: FoundRun) -> Callable[[], None]:
        spec = run_folders.own_paths(template, each.layout.folder)
        spec = replace(spec, pin=bool(template.repo) and not template.worktree)
        create = run_folders.prepare(
            group.host, spec, each.layout, actor=group.owner, granted=each.granted, group=group
        )
        return partial(_add_run, group, each, found.labels, create)

    def save(batch: list[Callable[[], None]]) -> None:
        for add_run in batch:
            add_run()

    new = [each for each in found.runs if not known.issuperset(each.layout.parts)]
    return add_in_batches(group, new, prepare_run, save, seconds) or found.error


def _add_run(
    group: Group, found: FoundRun, labels: dict[str, str], create: Callable[[str], Run]
) -> None:
    layout = found.layout
    known = dict(group.matches.filter(path__in=layout.parts).values_list("path", "run"))
    if not known:
        label = labels[layout.folder]
        run = create(*matching.free_names(group, [label]))
        RunFolder.objects.filter(run=run).update(label=label, given_name=run.name)
        run_id: int | None = run.pk
    elif run_id := next(filter(None, known.values()), None):
        run_folders.update(run_id, layout, found.granted)
    parts = [part for part in layout.parts if part not in known]
    Match.objects.bulk_create(Match(group=group, path=part, run_id=run_id) for part in parts)


@transaction.atomic
def _rename_runs(group: Group, labels: dict[str, str]) -> None:
    """A new run can show that more settings differ. A name that a user chose is kept."""
    for folder in (
        RunFolder.objects.filter(run__group=group).select_related("run") if labels else ()
    ):
        run = folder.run
        label = next((labels[part] for part in reversed(folder.parts) if part in labels), "")
        if label in ("", folder.label) or run.name != folder.given_name:
            continue
        name = run.name
        if creating.name_from(label) != name:
            [name] = matching.free_names(group, [label])
            Run.objects.filter(pk=run.pk).update(name=name)
            record("run.edited", actor=None, run=run.name, detail=f"name: {readable(name)}")
        RunFolder.objects.filter(run=run).update(label=label, given_name=name)
