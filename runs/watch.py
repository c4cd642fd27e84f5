"""Attaching a run."""

import posixpath
import re
from dataclasses import asdict
from difflib import get_close_matches
from shlex import quote

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils.module_loading import import_string

from runs import folders, names, patterns
from runs.accounts import grants
from runs.accounts.models import User
from runs.audit.events import record
from runs.errors import Conflict, TailboardError
from runs.hints import did_you_mean
from runs.hosts import following
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.models import Group, Run
from runs.remote.files import FileError, FileMissing, Files, HostError
from runs.spec import WatchSpec
from runs.tailing.logs import add_log


def host_paths(spec: WatchSpec) -> list[str]:
    return [path for path in (*spec.logs, spec.config, spec.output, spec.heartbeat) if path]


def check_spec(spec: WatchSpec) -> None:
    if not spec.logs or not all(spec.logs):
        raise TailboardError("Name at least one log to follow.")
    for name, value in asdict(spec).items():
        texts = value if isinstance(value, list) else [value]
        if any(isinstance(text, str) and re.search(r"[\0\ud800-\udfff]", text) for text in texts):
            raise TailboardError(f"The {name.replace('_', ' ')} holds a character that is no text.")
    if spec.slurm_job and not re.fullmatch(r"\d{1,18}(_\d{1,9})?", spec.slurm_job):
        raise TailboardError(f"{spec.slurm_job!r} is not a Slurm job id, such as 1234 or 1234_5.")


def check_paths(host: Host, paths: list[str], *, actor: User) -> list[str]:
    """Refuse what cannot be watched, and return warnings about what is not there yet."""
    try:
        with connect(host) as files:
            if not actor.is_admin:
                fixed = [patterns.split(p)[0] if patterns.is_pattern(p) else p for p in paths]
                grants.check(actor, host, [files.resolve(path) for path in fixed])
            warnings = [_look_at(files, path) for path in paths if not patterns.is_pattern(path)]
    except HostError as error:
        # An operator's grant can only be checked on the host.
        if not actor.is_admin:
            raise
        return [f"The paths could not be checked. {error}"]
    return [warning for warning in warnings if warning]


def _look_at(files: Files, path: str) -> str:
    try:
        is_folder = files.stat(path).is_dir
        if not is_folder:
            files.read(path, 1)
    except FileMissing:
        return f"{path} does not exist yet, so Tailboard waits for it.{_hint(files, path)}"
    if is_folder:
        raise TailboardError(f"{path} is a folder; {_offer(folders.suggest(files, path))}.")
    return ""


def _hint(files: Files, path: str) -> str:
    folder, filename = posixpath.split(path)
    try:
        beside = [entry.name for entry in files.entries(folder or ".")]
    except FileError:
        return f" Its folder {folder} is not there either."
    # Not `nearest`, to which all files with one extension would be the same name.
    return did_you_mean(next(iter(get_close_matches(filename, beside, cutoff=0.75)), None))


def _offer(found: folders.Suggestions) -> str:
    kinds = {"--log": found.logs, "--config": found.configs, "--output": found.outputs}
    flags = [f"{flag} {quote(path)}" for flag, paths in kinds.items() for path in paths[:3]]
    return f"try its files: {', '.join(flags)}" if flags else "it holds no log or config yet"


@transaction.atomic
def watch(
    name: str, host: Host, spec: WatchSpec, *, actor: User | None, group: Group | None = None
) -> Run:
    """Make the run and have it followed. Callers check an operator's paths first."""
    check_spec(spec)
    try:
        with transaction.atomic():
            run = Run.objects.create(
                name=names.check(name),
                host=host,
                group=group,
                owner=actor,
                output_path=spec.output,
                heartbeat_path=spec.heartbeat,
                slurm_job=spec.slurm_job,
            )
    except IntegrityError:
        raise Conflict(f"There is already a run named {name!r}; choose another name.") from None
    for path in dict.fromkeys(spec.logs):
        add_spec_log(run, path, spec)
    for attacher in settings.RUN_ATTACHERS:
        import_string(attacher)(run, spec, actor)
    record("run.added", actor=actor, run=name, detail=f"{', '.join(spec.logs)} on {host.name}")
    following.refresh(host.pk, run.pk)
    return run


def add_spec_log(run: Run, path: str, spec: WatchSpec) -> None:
    add_log(
        run,
        path,
        log_format=spec.log_format,
        line_pattern=spec.line_pattern,
        step_key=spec.step_key,
    )
