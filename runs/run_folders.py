"""Gives a run the logs, config, output and budget that its folder's layout names."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import cast

from django.db import transaction

from runs import creating
from runs.accounts.models import User
from runs.errors import Conflict
from runs.hosts import follower, restrictions
from runs.hosts.models import Host
from runs.hosts.restrictions import Granted
from runs.layouts.reading import RunLayout
from runs.logs.log_file import LogFile, main_path
from runs.models import Group, Output, Run
from runs.remote.files import Files
from runs.remote.restricted import RestrictedFiles
from runs.spec import WatchSpec
from runs.tailing import manage_logs, merged_logs
from runs.tailing.models import RunFolder
from runs.text import counted

_WHY_NO_CONFIG = {
    "W&B": "W&B writes its config.yaml only when it is online.",
    "MLflow": "MLflow writes no config file.",
}


def confined(files: Files, granted_folders: list[str]) -> Files:
    """The files, with every read kept within these folders, if there are any."""
    if not granted_folders:
        return files
    return cast(Files, RestrictedFiles(files, lambda _: granted_folders))


def granted_folders(run: Run, folder: str) -> list[str]:
    return restrictions.folders_for(run, _any_file_in(folder))


def grants_of(layout: RunLayout, within: list[str]) -> Granted:
    """A layout's files are found without following links, so they lie where its folder lies."""
    paths = [_any_file_in(layout.folder), layout.config, layout.output, *layout.log_paths]
    # An output that a user gave may lie elsewhere, and was checked when it was given.
    own = [p for p in paths if any(PurePosixPath(p).is_relative_to(part) for part in layout.parts)]
    return dict.fromkeys([paths[0], *filter(None, own)], within[-1]) if within else {}


def own_paths(spec: WatchSpec, folder: str) -> WatchSpec:
    """A relative path starts at the run's folder."""

    def full(path: str) -> str:
        is_relative = path and not path.startswith(("/", "~"))
        return posixpath.normpath(posixpath.join(folder, path)) if is_relative else path

    return replace(
        spec,
        folder=folder,
        logs=list(map(full, spec.logs)),
        config=full(spec.config),
        output=full(spec.output),
        heartbeat=full(spec.heartbeat),
    )


def prepare(
    host: Host,
    spec: WatchSpec,
    layout: RunLayout,
    *,
    actor: User | None,
    granted: Granted,
    group: Group | None = None,
) -> Callable[[str], Run]:
    """Returns a function that makes the run, by name. The spec wins over the layout."""
    filled = replace(spec, output=spec.output or layout.output)
    if layout.config and not spec.config:
        filled = replace(filled, config=layout.config, config_is_dump=layout.config_is_dump)
    # The layout's logs come first, since a run's first log gives its step.
    new = creating.prepare(
        host, replace(filled, logs=[]), actor=actor, granted=granted, group=group
    )

    @transaction.atomic
    def create_with_folder(name: str) -> Run:
        [run] = creating.store({name: new})
        reading = {key: getattr(spec, key) for key in ("log_format", "line_pattern", "step_key")}
        folder = RunFolder(run=run, path=spec.folder, log_options=reading, parts=layout.parts)
        folder.layout = replace(layout, output="") if spec.output else layout
        _update_logs(folder, layout)
        for path in dict.fromkeys(spec.logs):
            if path not in layout.log_paths:
                creating.add_spec_log(run, path, spec)
                # As a log of files, a second logger's leaves out the metrics that it repeats.
                if path.endswith(".wandb") or "tfevents" in posixpath.basename(path):
                    run.logs.filter(path=path).update(files=[LogFile(path)])
        folder.save()
        _update_budget(run, None, layout.step_budget)
        return run

    return create_with_folder


def missing_config(spec: WatchSpec, layouts: Sequence[RunLayout]) -> list[str]:
    """A warning, if there is a repo to compare with, and a run that has no config for that."""
    lacking = [each for each in layouts if each.logs and not each.config]
    if spec.config or not (spec.repo and lacking):
        return []
    others = f" and {counted(len(lacking) - 1, 'other run')}" if len(lacking) > 1 else ""
    warning = f"No config file was found for {lacking[0].folder}{others}, so the repo is not "
    warning += "compared until one appears or you give one."
    causes = (text for name, text in _WHY_NO_CONFIG.items() if name in lacking[0].library)
    return [" ".join([warning, *causes])]


def given_output(folder: RunFolder) -> str:
    """The run's output, if a user chose it."""
    return "" if folder.run.output_path == folder.layout.output else folder.run.output_path


def is_unchanged(folder: RunFolder, layout: RunLayout) -> bool:
    def comparable(each: RunLayout) -> object:
        return replace(each, logs={}, output=""), sorted(each.log_paths)

    has_same_output = layout.output in (folder.layout.output, given_output(folder))
    return has_same_output and comparable(folder.layout) == comparable(layout)


@transaction.atomic
def update(run_id: int, layout: RunLayout, granted: Granted) -> None:
    """Follow the files that have appeared. No log is removed, and no user's choice is undone."""
    run = Run.objects.select_for_update(no_key=True).filter(pk=run_id).first()
    if run is None or (folder := RunFolder.objects.filter(run=run).first()) is None:
        return
    folder.run, before = run, folder.layout
    restrictions.restrict(run, granted)
    _update_logs(folder, layout)
    if run.output_path != before.output:
        layout = replace(layout, output=before.output)
    elif layout.output != before.output:
        Run.objects.filter(pk=run.pk).update(output_path=layout.output)
        Output.objects.filter(run=run).delete()
    if layout.config and not before.config:
        creating.config_setup().add_found_config(run, layout.config, is_dump=layout.config_is_dump)
    _update_budget(run, before.step_budget, layout.step_budget)
    folder.parts = list(dict.fromkeys([*folder.parts, *layout.parts]))
    folder.path, folder.layout = layout.folder, layout
    folder.save()
    follower.refresh(run.host_id, run.pk)


def _update_logs(folder: RunFolder, layout: RunLayout) -> None:
    run = folder.run
    followed = run.logs.select_for_update(no_key=True).filter(closed=False).exclude(layout_key="")
    by_key = {log.layout_key: log for log in followed}
    for key, files in layout.logs.items():
        if key in by_key and set(by_key[key].files) != set(files):
            merged_logs.set_files(by_key[key], files)
        elif key not in folder.log_keys and len(folder.log_keys) < manage_logs.MAX_LOGS:
            folder.log_keys.append(key)
            options = folder.log_options
            if any(file.format for file in files):
                options = {"step_key": options["step_key"]}
            try:
                log = manage_logs.add_log(run, main_path(files), **options)
            except Conflict:
                # A user has added this file as a log of its own.
                continue
            log.layout_key, log.files = key, files
            log.save(update_fields=["layout_key", "files"])


def _update_budget(run: Run, before: float | None, budget: float | None) -> None:
    if budget and run.step_budget in (None, before):
        run.step_budget = budget
        Run.objects.filter(pk=run.pk).update(step_budget=budget)


def _any_file_in(folder: str) -> str:
    """Grants are kept by the folder of a file."""
    return posixpath.join(folder, "*")
