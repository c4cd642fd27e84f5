"""Watches a trainer that a scan found, with its files and its repo."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from datetime import timedelta

from django.utils import timezone

from configsync.formats import MAX_BYTES
from configsync.repos.cache import reading
from configsync.repos.git import RepoError
from configsync.repos.host_clones import clone_on
from configsync.repos.locations import checked_line, locate
from configsync.scanning import repo_configs
from configsync.scanning.scan import ScannedTrainer, scan
from configsync.sources.setup import known_repo
from runs import attaching, creating, editing, folder_attaching
from runs.accounts.models import User
from runs.attaching import Attached
from runs.discovery.trainers import FoundTrainer
from runs.errors import Conflict, NotFound, TailboardError
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.models import Run
from runs.remote.files import FileError
from runs.spec import Option, OptionError, WatchSpec
from runs.trainers.models import Link, Trainer, seal


class ScanNote(str):
    """A warning that the host's page has already shown beside the trainer."""


def watch(
    name: str,
    host: Host,
    given: WatchSpec,
    *,
    actor: User,
    pid: int | None = None,
    start_ticks: int | None = None,
    confirmed_remote: str = "",
) -> Attached:
    """Watch the trainer with this pid, or else the Slurm job in `given`. What is given wins.

    `start_ticks` makes sure that the pid is still the process that a page showed.
    """
    creating.check_name(name)
    trainers = scan(host, actor=actor, chosen_pid=pid).trainers
    trainer = _with_pid(trainers, pid, host) if pid else _of_job(trainers, given.slurm_job, host)
    if start_ticks is not None and trainer.found.start_ticks != start_ticks:
        raise Conflict(f"That trainer has ended, and {pid} is now another process.")
    if confirmed_remote and not (actor.is_admin and confirmed_remote == trainer.new_remote):
        confirmed_remote = ""
    return watch_scanned(name, host, trainer, given, actor=actor, remote=confirmed_remote)


def watch_scanned(
    name: str,
    host: Host,
    trainer: ScannedTrainer,
    given: WatchSpec,
    *,
    actor: User,
    remote: str = "",
    on_created: Callable[[Run], None] | None = None,
) -> Attached:
    """`remote` is an address that an admin has confirmed."""
    spec = _with_files(given, trainer)
    if not (spec.logs or spec.folder):
        reason = " ".join(trainer.notes[:2])
        raise OptionError(f"{reason} Try again later, or name its log with ", Option("logs"), ".")
    spec, warnings = _with_repo(host, spec, trainer, remote or trainer.added_repo, actor)

    def link(run: Run) -> None:
        _link(run, trainer.found)
        editing.take_files_from_finished_runs(run, actor=actor)
        if on_created:
            on_created(run)

    attached = attaching.attach(name, host, spec, actor=actor, on_created=link)
    sweep = trainer.found.sweep_folder
    if sweep and not (given.logs or given.folder or attached.group):
        warnings += folder_attaching.add_sweep(attached.runs[0], replace(spec, folder=sweep), actor)
    if trainer.run and not trainer.run.frozen:
        warnings.append(f"The run {trainer.run.name} watches this trainer too.")
    notes = [] if given.logs or given.folder or given.output else map(ScanNote, trainer.notes)
    return replace(attached, warnings=[*notes, *warnings, *attached.warnings])


def _with_pid(trainers: list[ScannedTrainer], pid: int, host: Host) -> ScannedTrainer:
    own = [each for each in trainers if each.found.family and pid in each.found.family.pids]
    under = own or [each for each in trainers if pid in each.found.wrapper_pids]
    if len(under) > 1:
        pids = ", ".join(str(each.found.pid) for each in under)
        raise TailboardError(f"Process {pid} runs several trainers. Choose one of them: {pids}.")
    if not under:
        raise NotFound(
            f"Process {pid} is not one of the trainers that you can see on {host.name}. It may "
            f"have ended, or belong to another account. `tailboard scan {host.name}` lists them."
        )
    return under[0]


def _of_job(trainers: list[ScannedTrainer], job_id: str, host: Host) -> ScannedTrainer:
    for trainer in trainers:
        if trainer.found.slurm_job == job_id:
            return trainer
    raise NotFound(
        f"Slurm job {job_id} is not one of the queued or running jobs that you can see on "
        f"{host.name}. `tailboard scan {host.name}` lists them."
    )


def _with_files(given: WatchSpec, trainer: ScannedTrainer) -> WatchSpec:
    found = trainer.found
    config = None if given.config else found.config
    defaults = WatchSpec(
        logs=[] if given.folder else found.separate_logs,
        folder="" if given.logs else found.output_folder,
        config=config.path if config else "",
        config_is_dump=bool(config and config.is_dump),
        output=found.output,
        heartbeat=found.heartbeat,
        slurm_job="" if found.family else found.slurm_job,
    )
    chosen = {each.name: value for each in fields(given) if (value := getattr(given, each.name))}
    return replace(defaults, **chosen)


def _with_repo(
    host: Host, spec: WatchSpec, trainer: ScannedTrainer, remote: str, actor: User
) -> tuple[WatchSpec, list[str]]:
    """The repo that was given, else the clone's remote if it is allowed, else the clone itself."""
    clone = trainer.clone
    if spec.repo or not (clone and clone.commit):
        return _with_repo_config(host, spec, trainer, actor), []
    problem = ""
    if remote and (ref := spec.ref or clone.branch):
        try:
            return _with_repo_config(host, replace(spec, repo=remote, ref=ref), trainer, actor), []
        except RepoError as error:
            problem = f"{error} "
    advice = f" To see them, use the repo {trainer.new_remote}." if trainer.new_remote else ""
    warning = (
        f"{problem}The run is compared with its clone on the host, so commits made elsewhere are "
        f"not seen.{'' if problem else advice}"
    )
    return _with_repo_config(host, replace(spec, host_repo=clone.root), trainer, actor), [warning]


def _with_repo_config(
    host: Host, spec: WatchSpec, trainer: ScannedTrainer, actor: User
) -> WatchSpec:
    if not (spec.repo or spec.host_repo):
        return spec
    found = trainer.found.config
    source = found.source if found and found.path == spec.config else spec.config
    live = _read_live(host, spec.config, actor) if source and not spec.repo_configs else b""
    location = locate(spec.repo) if spec.repo else None
    repo = known_repo(location, actor) if location else clone_on(host, spec.host_repo, actor)
    with reading(repo) as reader:
        commit = reader.commit(checked_line(spec.ref, "ref") or "HEAD")
        if spec.repo_configs or not source:
            return spec
        paths = reader.paths_under(commit, "")
        clone = trainer.clone
        in_clone = source.removeprefix(f"{clone.root}/") if clone else ""
        path = (
            in_clone
            if in_clone in paths
            else repo_configs.match(
                source, live, paths, lambda names: reader.trees([commit], names)[0]
            )
        )
    if path and location and location.prefix:
        # Otherwise the path would be taken to start at the folder that was given.
        path = f"{location.shown}/{path}"
    return replace(spec, repo_configs=[path] if path else [])


def _read_live(host: Host, path: str, actor: User) -> bytes:
    with connect(host) as files, suppress(FileError):
        grants.check_on_host(actor, host, files, [path])
        return files.read(path, MAX_BYTES)
    return b""


def _link(run: Run, found: FoundTrainer) -> None:
    """A Slurm job is linked by the run's `slurm_job`."""
    if (family := found.family) is None:
        return
    # The folder is empty where it lies outside the user's grants, which hides the command too.
    leader, main = (each.arguments if found.folder else () for each in (family.leader, family.main))
    Trainer.objects.create(
        run=run,
        link=Link.CHOSEN,
        pid=family.leader.pid,
        start_ticks=family.leader.start_ticks,
        started_at=timezone.now() - timedelta(seconds=family.leader.age_seconds),
        seen_at=timezone.now(),
        sealed_arguments=seal(leader),
        sealed_script_arguments=seal(main),
        folder=found.folder,
        output_path=found.output,
        error_path=family.stderr.path if found.output in family.outputs else "",
    )
