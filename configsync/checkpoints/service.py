"""Lists a run's checkpoints on its host, when someone asks. Nothing about them is stored.

The functions that list them connect to the host, so call them outside a transaction.
"""

import posixpath
from dataclasses import dataclass, replace

from django.db import transaction

from configsync.checkpoints.models import CheckpointFolder
from configsync.evidence.inputs import ConfigHistory
from configsync.models import Snapshot
from configsync.snapshots.sides import rules_of
from configsync.snapshots.timing import is_vague
from runs.accounts.models import User
from runs.audit.events import record
from runs.checkpoints import ranking
from runs.checkpoints.listing import Listing, list_checkpoints
from runs.checkpoints.places import Places, places
from runs.checkpoints.ranking import Checkpoint
from runs.checkpoints.steps import Progress
from runs.discovery import mentions
from runs.errors import TailboardError
from runs.hosts import grants, restrictions
from runs.hosts.connections import connect
from runs.logs.keys import could_be_step, unit_of
from runs.masking import output_masker
from runs.models import Run
from runs.remote.files import HostError
from runs.series import catalog
from runs.series.models import Head
from runs.series.rows import position
from runs.series.storage import sparklines
from runs.series.storage.columns import Points
from runs.series.storage.reader import SeriesReader, consistent, leading, readers
from runs.series.storage.step_axis import superseded
from runs.tailing.models import Log, RunFolder
from runs.text import counted, figure
from runs.trainers import queries as trainers

_ITERATIONS = ("iteration", "iter", "itr", "training_iteration", "iterations")
_MAX_PATH_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Found:
    # In the order of `ranking.checkpoints_of`.
    checkpoints: list[Checkpoint]
    # The metric whose values they have. Empty where the run has none.
    metric: str
    searched: list[str]
    warnings: list[str]
    has_resumed: bool

    def last_before(self, change: Snapshot) -> Checkpoint | None:
        """Where the change is known only to lie in a gap, the last from before that gap."""
        if is_vague(change):
            step, at = change.earliest_step, change.earliest_at
        else:
            step, at = change.step, change.taken_at
        at = at or change.taken_at
        return ranking.last_before(self.checkpoints, step, at, has_resumed=self.has_resumed)


def of_run(run: Run, metric: str = "") -> Found:
    """With the values of `metric`, or else of the run's main metric. Raises `HostError`."""
    progress, metric, line = _from_logs(run, metric)
    listing, mask = _list(run), output_masker(run)
    found = ranking.checkpoints_of(listing.saved, progress, line)
    return Found(
        checkpoints=[replace(each, path=mask(each.path)) for each in found],
        metric=metric,
        searched=[mask(folder) for folder in listing.searched],
        warnings=[mask(warning) for warning in listing.warnings],
        has_resumed=Head.objects.filter(log__run=run, resumes__gt=0).exists(),
    )


def sentence_about_last_before(run: Run, change: Snapshot) -> str:
    """For the message about a revert, which restores no weights."""
    try:
        found = of_run(run)
    except TailboardError as error:
        return f"Tailboard could not look for the last checkpoint before the change. {error}"
    if (last := found.last_before(change)) is None:
        return "Tailboard found no checkpoint from before the change."
    step = "its step is unknown" if last.step is None else f"step {figure(last.step)}"
    return " ".join(
        [f"The last checkpoint before the change is {last.path} ({step}).", *found.warnings]
    )


def chosen_folder(run: Run) -> str:
    return CheckpointFolder.objects.filter(run=run).values_list("path", flat=True).first() or ""


def choose_folder(run: Run, path: str, *, actor: User) -> None:
    """With an empty path, Tailboard searches for the checkpoints again."""
    grants.require_manager(actor, run)
    path, granted = path.strip(), {}
    if path:
        if not (path.startswith(("/", "~/")) and path.isprintable()):
            raise TailboardError(f"{path!r} is not a full path, such as /workspace/checkpoints.")
        if len(path.encode()) > _MAX_PATH_BYTES:
            raise TailboardError(f"A folder's path has at most {_MAX_PATH_BYTES:,} bytes.")
        with connect(run.host) as files:
            granted = grants.check_on_host(actor, run.host, files, [path])
            if not files.stat(path).is_dir:
                raise TailboardError(f"{path} is a file. Give the folder that holds it.")
    with transaction.atomic():
        if path:
            fields = {"path": path, "granted_folder": granted.get(path, "")}
            CheckpointFolder.objects.update_or_create(run=run, defaults=fields)
        else:
            CheckpointFolder.objects.filter(run=run).delete()
        record(
            "run.edited", actor=actor, run=run.name, detail=f"checkpoint folder: {path or 'none'}"
        )


def _list(run: Run) -> Listing:
    if run.host.is_out_of_reach:
        raise HostError(f"The host {run.host.name} is paused or cannot be reached.")
    if chosen := CheckpointFolder.objects.filter(run=run).first():
        where = Places([chosen.path], [chosen.path], {run.name})
        within = [chosen.granted_folder] if chosen.granted_folder else []
    else:
        where, within = _places(run), restrictions.all_folders(run)
    with connect(run.host) as files:
        listing = list_checkpoints(
            files, where.roots, holders=where.holders, own_names=where.own_names, within=within
        )
    if listing.saved and not chosen and (others := _runs_beside(run)):
        listing.warnings.append(
            f"The folder of this run's log also holds the logs of {counted(others, 'other run')}, "
            "so a checkpoint here may be another run's."
        )
    return listing


def _places(run: Run) -> Places:
    folder, trainer = RunFolder.objects.filter(run=run).first(), trainers.latest(run)
    flags = mentions.in_arguments(trainer.script_arguments or trainer.arguments) if trainer else []
    settings = {**ConfigHistory(run, rules_of(run)).config, **{f.name: f.value for f in flags}}
    return places(
        run.name,
        [folder.path, *folder.layout.parts] if folder else [],
        [path for log in run.logs.all() for path in log.paths],
        settings,
        trainer.folder if trainer else "",
    )


def _runs_beside(run: Run) -> int:
    own = {posixpath.dirname(log.path) for log in run.logs.all()}
    logs = Log.objects.filter(run__host=run.host_id).exclude(run=run).values_list("run", "path")
    return len({other for other, path in logs if posixpath.dirname(path) in own})


@consistent
def _from_logs(run: Run, metric: str) -> tuple[Progress, str, Points]:
    found = readers(run)
    metric = metric or sparklines.main_metric(catalog.sources(found), run.main_metric)
    if not metric or (reader := leading(found)) is None:
        return Progress(), "", Points.joined([])
    source = catalog.require(found, metric)
    # Another log may count its rows, or its epochs, and so have another axis.
    is_on_axis = _unit(source.reader) == _unit(reader)
    line = _main_line(source.reader, source.column if is_on_axis else None)
    return _progress(reader, position(run).step or 0), metric, line


def _progress(reader: SeriesReader, last_step: float) -> Progress:
    log, unit = reader.log, _unit(reader)
    names = {"epoch": log.step_key if unit == "epoch" else log.epoch_key}
    for name in filter(could_be_step, reader.names.columns):
        if name != log.step_key and name.rpartition("/")[2].lower() in _ITERATIONS:
            names["iteration"] = name
    lines = {noun: _main_line(reader, reader.names.column(name)) for noun, name in names.items()}
    return Progress(unit, last_step, {noun: line for noun, line in lines.items() if len(line.x)})


def _unit(reader: SeriesReader) -> str:
    return unit_of(reader.log.step_key) if reader.log.step_key else ""


def _main_line(reader: SeriesReader, column: int | None) -> Points:
    points = reader.points(column)
    return points.take(~superseded(points.x))
