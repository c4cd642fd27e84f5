"""Lists the trainers on a host, with what one user may see of each."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from django.db.models import Q

from configsync.models import Watch
from configsync.run_rules import DEFAULT_PATH
from configsync.scanning import commands, remotes
from runs.accounts.models import User
from runs.creating import MAX_NAME_CHARACTERS, name_from
from runs.discovery.log_files import read_texts
from runs.discovery.procfs import NoProcessTable, ProcessTable
from runs.discovery.trainers import FoundTrainer, find_trainers
from runs.errors import Forbidden
from runs.hosts import grants, slurm
from runs.hosts.connections import connect, release_database
from runs.hosts.models import Host
from runs.masking import output_masker
from runs.models import Activity, Run
from runs.remote.files import FileError, Files
from runs.remote.git import Clone, CloneError, NoClone, find_clone
from runs.remote.restricted import Folders, folder_holding
from runs.tailing.models import Log, RunFolder
from runs.text import one_line
from runs.trainers.models import Trainer
from runs.trainers.queries import is_unproven

# Each takes a command on the host.
_MAX_CLONE_SEARCHES = 20
_MAX_COMMAND_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class ScannedTrainer:
    found: FoundTrainer
    # With secrets masked.
    command: str
    clone: Clone | None
    # The repo that an admin has added for the clone's remote.
    added_repo: str
    # The run that already watches it.
    run: Run | None
    # One that no run has yet.
    name: str
    notes: list[str]

    @property
    def new_remote(self) -> str:
        """The remote that an admin could confirm. A detached clone follows no branch of it."""
        if self.added_repo or not (self.clone and self.clone.branch):
            return ""
        return self.clone.remote if remotes.can_be_added(self.clone.remote) else ""


@dataclass(frozen=True, slots=True)
class Scan:
    trainers: list[ScannedTrainer]
    # What could not be searched.
    notes: list[str] = field(default_factory=list)


def scan(host: Host, *, actor: User, chosen_pid: int | None = None) -> Scan:
    """With `chosen_pid`, that process counts as a trainer whatever it looks like."""
    if not actor.is_operator:
        raise Forbidden(f"This needs the operator role, and yours is {actor.role}.")
    if not actor.is_admin and not grants.folders(actor, host):
        return Scan([], [f"No folder on {host.name} is granted to you: ask an admin for one."])
    with connect(host) as files:
        within = () if actor.is_admin else grants.real_folders(actor, host, files)
        # The last grant may have been withdrawn meanwhile.
        if not (within or actor.is_admin):
            return Scan([])
        return scan_within(host, files, within, chosen_pid=chosen_pid)


def scan_within(
    host: Host, files: Files, within: Folders, *, chosen_pid: int | None = None
) -> Scan:
    """Only what lies in these folders, or everything if there are none."""
    ended_logs = _ended_logs(host)
    release_database()
    notes, processes, jobs = [], [], []
    try:
        jobs = slurm.own_jobs(files)
    except slurm.NoSlurm:
        pass
    except slurm.SlurmError as error:
        notes.append(f"Slurm's jobs are not listed. {error}")
    try:
        processes = ProcessTable().read(files)
    except NoProcessTable as error:
        if not jobs:
            raise
        notes.append(str(error))
    found = find_trainers(files, processes, jobs, chosen_pid=chosen_pid, ended_logs=ended_logs)
    return Scan(_described(host, files, visible(files, found, within), within, chosen_pid), notes)


def _ended_logs(host: Host) -> dict[str, float]:
    """When each log of a run that is over was last written."""
    trainers = Trainer.objects.filter(run__host=host, superseded_at=None)
    has_ended = Q(run__in=trainers.values("run")) & ~Q(run__in=trainers.living().values("run"))
    logs = Log.objects.filter(has_ended | Q(run__activity=Activity.FINISHED), run__host=host)
    return {
        path: log.modified_at.timestamp()
        for log in logs.only("path", "files", "modified_at")
        for path in log.paths
        if log.modified_at
    }


def visible(files: Files, found: Sequence[FoundTrainer], within: Folders) -> list[FoundTrainer]:
    """The trainers that work or log in the folders, without what they have elsewhere."""
    if not within:
        return list(found)
    paths = sorted({path for each in found for path in each.paths})
    allowed = {
        path
        for path, real in zip(paths, files.resolve_many(paths), strict=True)
        if not isinstance(real, FileError) and folder_holding(real, within)
    }
    kept = [each for each in found if allowed.intersection((each.folder, *each.logs))]
    return [each.limited_to(allowed) for each in kept]


def runs_of(host: Host, found: Sequence[FoundTrainer]) -> list[Run | None]:
    """For each trainer, the run that it is linked to, or else the one that has its log.

    An unfinished run also has the trainer that writes any other of its files, or in its folder.
    """
    living = list(Trainer.objects.living().filter(run__host=host).select_related("run"))
    by_process = {(each.pid, each.start_ticks): each for each in living}
    by_job = {run.slurm_job: run for run in host.runs.exclude(slurm_job="")}
    paths = [path for each in found for path in each.logs]
    logs = Log.objects.filter(run__host=host, run__archived=False, closed=False)
    logs = logs.select_related("run").order_by("-pk")
    unfinished = host.runs.filter(archived=False).exclude(activity=Activity.FINISHED)
    folders = RunFolder.objects.filter(run__in=unfinished).select_related("run")
    of_folders = logs.filter(run__in=unfinished).exclude(layout_key="")
    by_path = {log.path: log.run for log in logs.filter(path__in=paths)}
    by_path |= {folder.path: folder.run for folder in folders}
    by_path |= {path: log.run for log in of_folders for path in log.paths}

    def run_of(trainer: FoundTrainer) -> Run | None:
        processes = trainer.family.processes if trainer.family else ()
        links = filter(None, (by_process.get((each.pid, each.start_ticks)) for each in processes))
        has_own_log = bool(set(trainer.logs) - {trainer.output})
        linked = [each.run for each in links if not (has_own_log and is_unproven(each))]
        job = None if trainer.family else by_job.get(trainer.slurm_job)
        sharing = map(by_path.get, (*trainer.logs, trainer.output_folder))
        return next(filter(None, [*linked, job, *sharing]), None)

    return [run_of(each) for each in found]


def _described(
    host: Host, files: Files, found: Sequence[FoundTrainer], within: Folders, chosen_pid: int | None
) -> list[ScannedTrainer]:
    searches: dict[str, Clone | CloneError] = {}
    # The searches are limited, and the trainer that is to be watched must have one.
    for each in found:
        if chosen_pid in (*(each.family.pids if each.family else ()), *each.wrapper_pids):
            _clone_of(files, each, within, searches)
    clones = [_clone_of(files, each, within, searches) for each in found]
    rules_paths = [
        posixpath.join(clone.root if isinstance(clone, Clone) else each.folder, DEFAULT_PATH)
        for each, clone in zip(found, clones, strict=True)
    ]
    configs = [each.config.path if each.config else "" for each in found]
    texts = read_texts(files, [path for path in (*rules_paths, *configs) if path.startswith("/")])
    watches = Watch.objects.filter(run__host=host).values_list("kept_secrets", flat=True)
    patterns = {pattern for each in watches.distinct() for pattern in each}
    taken = set(Run.objects.values_list("name", flat=True))
    described = []
    for each, clone, rules_path, config, run in zip(
        found, clones, rules_paths, configs, runs_of(host, found), strict=True
    ):
        rules = commands.rules_from(texts.get(rules_path, ""), patterns)
        command = commands.masked_command(each.command, rules, config, texts.get(config, ""))
        name = run.name if run else _unused(name_from(each.name), taken)
        taken.add(name)
        is_unreadable = isinstance(clone, CloneError) and not isinstance(clone, NoClone)
        described.append(
            ScannedTrainer(
                # The runs of a sweep would read the clone that this user may not.
                found=replace(
                    each, command=(), sweep_folder="" if is_unreadable else each.sweep_folder
                ),
                command=one_line(
                    output_masker(run)(command) if run else command, _MAX_COMMAND_CHARACTERS
                ),
                clone=clone if isinstance(clone, Clone) else None,
                added_repo=remotes.added_repo(clone.remote) if isinstance(clone, Clone) else "",
                run=run,
                name=name,
                notes=[*each.notes, *([str(clone)] if is_unreadable else [])],
            )
        )
    return described


def _clone_of(
    files: Files, trainer: FoundTrainer, within: Folders, searches: dict[str, Clone | CloneError]
) -> Clone | CloneError | None:
    """The clone around its folder, or else around its script or its config."""
    others = (trainer.script, trainer.config.source if trainer.config else "")
    outcome = None
    for folder in filter(None, [trainer.folder, *map(posixpath.dirname, others)]):
        if folder not in searches:
            if len(searches) >= _MAX_CLONE_SEARCHES:
                return CloneError(
                    f"A scan looks for git clones in {_MAX_CLONE_SEARCHES} folders, and did not "
                    f"look in {folder}. Watch this trainer by itself to compare it with its repo."
                )
            try:
                searches[folder] = find_clone(files, folder, within=within)
            except CloneError as error:
                searches[folder] = error
        outcome = searches[folder]
        if not isinstance(outcome, NoClone):
            break
    return outcome


def _unused(name: str, taken: set[str]) -> str:
    stem = name[: MAX_NAME_CHARACTERS - 6]
    names = (name, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in names if each not in taken)
