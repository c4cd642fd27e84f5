"""Creating a run: checking its name and its paths on the host, and then storing it."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from django.conf import settings
from django.db import IntegrityError, transaction

from runs import project_names
from runs.accounts.models import User
from runs.audit.events import new_event
from runs.audit.models import AuditEvent
from runs.discovery import folders, patterns
from runs.errors import Conflict, TailboardError
from runs.hosts import follower, grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.hosts.restrictions import Granted, with_grants
from runs.logs import readability
from runs.logs.reader import Reader
from runs.models import Group, Project, Run
from runs.remote.files import FileError, FileMissing, Files, HostError
from runs.spec import Option, OptionError, WatchSpec
from runs.tailing.manage_logs import add_log, new_log
from runs.tailing.models import Log
from runs.text import did_you_mean, sanitize

MAX_NAME_CHARACTERS = 120

_OTHER_CHARACTERS = re.compile(r"[^\w.@+=,-]+")


class NewConfig(Protocol):
    """A new run's repo and config, read and checked."""

    @property
    def repo_location(self) -> str: ...


class ConfigSetup(Protocol):
    """The module `settings.CONFIG_SETUP`, which gives runs their repo and config."""

    def check(self, spec: WatchSpec, actor: User | None) -> WatchSpec: ...
    def prepare(self, run: Run, spec: WatchSpec, actor: User | None) -> NewConfig | None: ...
    def store_new(self, prepared: Sequence[Any]) -> None: ...
    def shared_reads(self) -> AbstractContextManager[None]: ...
    def add_found_config(self, run: Run, path: str, *, is_dump: bool) -> None: ...
    def move_config(self, run: Run, old: str, new: str, same_file: bool) -> bool: ...


def config_setup() -> ConfigSetup:
    return import_module(settings.CONFIG_SETUP)


def host_paths(spec: WatchSpec) -> list[str]:
    return [path for path in (*spec.logs, spec.config, spec.output, spec.heartbeat) if path]


def check_spec(spec: WatchSpec) -> None:
    if not (spec.logs or spec.folder) or not all(spec.logs):
        raise TailboardError("Name a folder, or at least one log to follow.")
    if spec.folder and any(map(patterns.is_pattern, [spec.folder, *host_paths(spec)])):
        raise TailboardError(
            "With a folder, no path can be a pattern with * or ?. Give the folder that holds all "
            "the runs, and Tailboard finds them."
        )
    for field in fields(spec):
        name, value = field.name, getattr(spec, field.name)
        texts = value if isinstance(value, list) else [value]
        if any(isinstance(text, str) and re.search(r"[\0\ud800-\udfff]", text) for text in texts):
            raise TailboardError(
                f"The value of {name.replace('_', ' ')} holds a NUL or another character that is "
                "not valid text. Type it again."
            )
    if spec.slurm_job and not re.fullmatch(r"\d{1,18}(_\d{1,9})?", spec.slurm_job):
        raise TailboardError(f"{spec.slurm_job!r} is not a Slurm job id, such as 1234 or 1234_5.")
    if spec.project:
        project_names.checked(spec.project)
    # Making a reader refuses an unknown format and a bad line pattern.
    _reader(spec.folder or spec.logs[0], spec)


def _reader(path: str, spec: WatchSpec) -> Reader:
    return Reader(path, format=spec.log_format, line_pattern=spec.line_pattern)


def check_paths(
    host: Host, paths: list[str], *, actor: User, spec: WatchSpec | None = None
) -> tuple[list[str], Granted]:
    """Refuse what cannot be watched. Returns warnings, and the grants that allow the paths.

    Without the `spec` of a new run, the paths are taken to be an output and a heartbeat.
    """
    try:
        with connect(host) as files:
            fixed = [patterns.split(p)[0] if patterns.is_pattern(p) else p for p in paths]
            granted = grants.check_on_host(actor, host, files, fixed)
            offered = ("logs", "config", "output") if spec else ("output", "heartbeat")
            plain = [path for path in paths if not patterns.is_pattern(path)]
            warnings = [_check_path(files, host, path, offered) for path in plain]
            warnings += unreadable_logs(files, spec.logs, spec) if spec else []
    except HostError as error:
        # An operator's grant can only be checked on the host.
        if not actor.is_admin:
            raise
        return [f"The paths could not be checked. {error}"], {}
    return [warning for warning in warnings if warning], granted


class LogWarning(str):
    """A warning that the run's own page repeats, for as long as the log cannot be read."""


def unreadable_logs(files: Files, paths: list[str], spec: WatchSpec) -> list[str]:
    """A warning for each of these logs that holds something, but nothing that can be read."""
    warnings = []
    for path in dict.fromkeys(paths):
        with suppress(FileError):
            warnings.append(readability.check(_reader(path, spec), files))
    return [LogWarning(warning) for warning in warnings if warning]


def _check_path(files: Files, host: Host, path: str, offered: tuple[str, ...]) -> str:
    try:
        is_folder = files.stat(path).is_dir
        if not is_folder:
            files.read(path, 1)
    except FileMissing:
        return (
            f"{path} does not exist yet on the host {host.name}, so Tailboard waits for it."
            f"{_hint(files, path)}"
        )
    if is_folder:
        raise _folder_error(path, folders.suggest(files, path), offered)
    return ""


def _hint(files: Files, path: str) -> str:
    folder, filename = posixpath.split(path)
    try:
        beside = [entry.name for entry in files.entries(folder or ".")]
    except FileError:
        return f" Its folder {folder} is not there either: check the path and the host."
    # `runs.text.nearest` would treat all files with one extension as having the same name.
    return did_you_mean(next(iter(get_close_matches(filename, beside, cutoff=0.75)), None))


def _folder_error(path: str, found: folders.Suggestions, offered: tuple[str, ...]) -> OptionError:
    kinds = {
        "logs": found.logs,
        "config": found.configs,
        "output": found.outputs,
        "heartbeat": found.heartbeats,
    }
    choices = [Option(name, file) for name in offered for file in kinds[name][:3]]
    if not choices:
        return OptionError(
            f"{path} is a folder, and Tailboard found nothing to watch in it. "
            "Give the path of a file."
        )
    listed = [piece for choice in choices for piece in (", ", choice)][1:]
    whole = [" Or watch all of it, with ", Option("folder", path), "."] if "logs" in offered else []
    return OptionError(f"{path} is a folder; try its files: ", *listed, ".", *whole)


def create_run(
    name: str,
    host: Host,
    spec: WatchSpec,
    *,
    actor: User | None,
    granted: Granted | None = None,
    on_created: Callable[[Run], None] | None = None,
) -> Run:
    """Create the run and start polling it. For an operator, pass `granted` from `check_paths`."""
    # A taken name is refused now, so that the user does not wait for a git fetch first.
    if Run.objects.filter(name=check_name(name)).exists():
        raise _name_taken(name)
    new = prepare(host, spec, actor=actor, granted=granted or {})
    with transaction.atomic():
        [run] = store({name: new})
        if on_created:
            on_created(run)
    return run


@dataclass(frozen=True, slots=True)
class NewRun:
    """A run that is checked, and has no name or row yet."""

    run: Run
    spec: WatchSpec
    config: NewConfig | None


def prepare(
    host: Host, spec: WatchSpec, *, actor: User | None, granted: Granted, group: Group | None = None
) -> NewRun:
    """This reads the repo, so call it outside any transaction."""
    check_spec(spec)
    run = Run(
        host=host,
        group=group,
        owner=actor,
        output_path=spec.output,
        heartbeat_path=spec.heartbeat,
        slurm_job=spec.slurm_job,
        granted_folders=with_grants({}, granted),
        tags=tidy_tags(spec.tags),
    )
    return NewRun(run, spec, config_setup().prepare(run, spec, actor))


@transaction.atomic
def store(by_name: dict[str, NewRun]) -> list[Run]:
    """Save all the runs or none, with one statement for each table, and start polling them."""
    project_for, logs, events = cache(_project), [], []
    for name, new in by_name.items():
        run, spec = new.run, new.spec
        run.name = check_name(name)
        run.project = project_for(spec.project, new.config.repo_location if new.config else "")
        paths = list(dict.fromkeys(spec.logs))
        options = (spec.log_format, spec.line_pattern, spec.step_key)
        logs += [new_log(run, path, paths[:at], *options) for at, path in enumerate(paths)]
        detail = f"{spec.folder or ', '.join(spec.logs)} on {run.host.name}"
        events.append(new_event("run.added", actor=run.owner, run=name, detail=detail))
    try:
        with transaction.atomic():
            runs = Run.objects.bulk_create(new.run for new in by_name.values())
    except IntegrityError:
        if taken := Run.objects.filter(name__in=by_name).first():
            raise _name_taken(taken.name) from None
        raise
    Log.objects.bulk_create(logs)
    config_setup().store_new([new.config for new in by_name.values() if new.config])
    AuditEvent.objects.bulk_create(events)
    for run in runs:
        follower.refresh(run.host_id, run.pk)
    return runs


def _project(name: str, repo_location: str) -> Project:
    if name:
        return Project.objects.named(name)
    return Project.objects.of_repo(project_names.of_repo(repo_location) if repo_location else "")


def _name_taken(name: str) -> Conflict:
    return Conflict(f"There is already a run named {name!r}; choose another name.")


def add_spec_log(run: Run, path: str, spec: WatchSpec) -> None:
    add_log(
        run,
        path,
        log_format=spec.log_format,
        line_pattern=spec.line_pattern,
        step_key=spec.step_key,
    )


def check_name(name: str) -> str:
    if not name or name != name_from(name):
        raise TailboardError(
            f"{name!r} cannot name a run: use up to {MAX_NAME_CHARACTERS} letters, digits and "
            f". _ - + = , @, as in {name_from(name)!r}."
        )
    return name


def tidy_tags(tags: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (sanitize(tag).strip() for tag in tags))))


def name_from(text: str) -> str:
    return _OTHER_CHARACTERS.sub("-", text).lstrip(".-")[:MAX_NAME_CHARACTERS] or "run"
