"""A user's request to watch a folder: as one run, or as a group if it holds several."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count

from django.db import transaction
from django.db.models.functions import Now

from runs import creating, records, run_folders
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict
from runs.groups import service
from runs.hosts import follower, grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.hosts.restrictions import Granted
from runs.layouts import reading
from runs.layouts.jobs import find_jobs
from runs.layouts.reading import RunLayout
from runs.models import Group, Match, Run
from runs.remote.files import FileMissing, Files, HostError
from runs.spec import Option, OptionError, WatchSpec
from runs.tailing.models import RunFolder


def attach(
    name: str,
    host: Host,
    spec: WatchSpec,
    actor: User,
    on_created: Callable[[Run], None] | None,
    *,
    wait: bool,
) -> tuple[Run | Group, list[str]]:
    """Also returns warnings."""
    spec = replace(spec, folder=posixpath.normpath(spec.folder))
    try:
        with connect(host) as files:
            layout, granted, warnings = _read(host, files, spec, actor)
    except HostError as error:
        # An operator's grant can only be checked on the host.
        if not actor.is_admin:
            raise
        layout, granted = RunLayout(spec.folder), {}
        warnings = [f"The folder could not be read yet. {error}"]
    if layout is None:
        return service.start(name, host, spec, actor=actor, wait=wait)
    if Run.objects.filter(name=name).exists():
        raise Conflict(f"There is already a run named {name!r}; choose another name.")
    own = run_folders.own_paths(spec, spec.folder)
    if paths := creating.host_paths(own):
        more_warnings, more_granted = creating.check_paths(host, paths, actor=actor, spec=own)
        warnings, granted = [*warnings, *more_warnings], granted | more_granted
    # The spec is kept without the repo's credentials.
    kept = creating.config_setup().check(spec, actor) if spec.repo else spec
    create = run_folders.prepare(host, own, layout, actor=actor, granted=granted)
    with transaction.atomic():
        run = create(name)
        if on_created:
            # The run stands for one trainer, so other runs in its folder are not added.
            on_created(run)
        else:
            RunFolder.objects.filter(run=run).update(group_spec=kept, given_name=name)
    return run, warnings


def add_sweep(run: Run, spec: WatchSpec, actor: User) -> list[str]:
    """Watch the other jobs in the spec's folder too, as a group with this run. Returns a note."""
    if Group.objects.filter(host=run.host, spec__folder=spec.folder).exists():
        return []
    kept = creating.config_setup().check(spec, actor) if spec.repo else spec
    with transaction.atomic():
        RunFolder.objects.filter(run=run).update(group_spec=kept)
        start_group(run.pk, RunFolder.objects.get(run=run).parts)
        follower.refresh_host(run.host_id)
    return [f"It is one job of a Hydra sweep. Each other job in {spec.folder} becomes a run too."]


@transaction.atomic
def start_group(run_id: int, parts: list[str]) -> None:
    """The watched folder turns out to hold several runs. The run becomes the first of a group."""
    run = Run.objects.select_for_update(no_key=True).filter(pk=run_id, group=None).first()
    if run is None or (spec := run.folder.group_spec) is None:
        return
    choices = chain([run.name], (f"{run.name}-{number}" for number in count(2)))
    name = next(each for each in choices if not Group.objects.filter(name=each).exists())
    # The paths and the job that the user gave were those of the one run.
    spec = replace(spec, logs=[], config="", output="", heartbeat="", slurm_job="")
    group = Group(name=name, host=run.host, owner=run.owner, scan_after=Now())
    group.spec = records.dump(WatchSpec, spec)
    group.save()
    Match.objects.bulk_create(Match(group=group, path=part, run=run) for part in parts)
    Run.objects.filter(pk=run.pk).update(group=group)
    RunFolder.objects.filter(run=run).update(group_spec=None)
    record("group.added", actor=None, subject=f"group {name}", detail=spec.folder)
    follower.refresh(run.host_id, run.pk)


def _read(
    host: Host, files: Files, spec: WatchSpec, actor: User
) -> tuple[RunLayout | None, Granted, list[str]]:
    """The layout is None for a folder of several runs."""
    folder = spec.folder
    within = list(grants.check_on_host(actor, host, files, [folder]).values())
    warnings = []
    try:
        if not files.stat(folder).is_dir:
            raise OptionError(f"{folder} is a file. Give it as ", Option("logs", folder), ".")
        jobs = find_jobs(run_folders.confined(files, within), folder)
    except FileMissing:
        jobs = []
        warnings = [
            f"{folder} does not exist yet on the host {host.name}, so Tailboard waits for it."
        ]
    if reading.are_several(jobs):
        return None, {}, []
    output = run_folders.own_paths(spec, folder).output
    if jobs:
        layout = reading.describe(run_folders.confined(files, within), jobs[0], output=output)
    else:
        layout = reading.before_first_file(run_folders.confined(files, within), folder, output)
    if not (layout.logs or spec.logs or warnings):
        warnings = [f"{reading.nothing_in(files, folder)} Tailboard keeps looking."]
    warnings += run_folders.missing_config(spec, [layout])
    return layout, run_folders.grants_of(layout, within), warnings
