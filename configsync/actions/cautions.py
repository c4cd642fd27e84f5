"""What someone should know before a trainer is stopped or restarted."""

import posixpath
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from configsync.actions import queries
from configsync.checkpoints import service as checkpoints
from configsync.code import recording
from configsync.code.models import Code
from configsync.code.working_tree import WorkingTree
from configsync.evidence import queries as evidence
from configsync.evidence.results import EvidenceStatus
from configsync.models import State, Watch
from configsync.pushes.proposals import listed
from runs.alerts import incidents
from runs.alerts.detectors import disks
from runs.alerts.models import Kind
from runs.errors import TailboardError
from runs.models import Run
from runs.remote.files import FileError, Files, HostError
from runs.remote.git import HostGit
from runs.text import byte_size, first_few
from runs.trainers import last_lines
from runs.trainers import queries as trainers
from runs.trainers.models import Link, Trainer


@dataclass(frozen=True, slots=True)
class Caution:
    sentence: str
    # An armed action then waits for a person, since its admin approved without knowing this.
    needs_a_person: bool = False


def about_link(trainer: Trainer) -> list[Caution]:
    found = []
    if trainer.link == Link.FOLDER and not queries.started(trainer):
        sentence = (
            f"{trainer.label} is linked to the run only because {trainer.get_link_display()}."
        )
        found.append(Caution(f"{sentence} Check that it is the trainer.", needs_a_person=True))
    if others := [each.run.name for each in trainers.of_same_process(trainer) if each != trainer]:
        sentence = f"{trainer.label} also trains {first_few(others, 5)}, which it stops too."
        found.append(Caution(sentence, needs_a_person=True))
    return found


def about_restart(files: Files, trainer: Trainer, pushed_keys: Collection[str]) -> list[Caution]:
    return [
        *_about_allocation(trainer),
        *_about_variables(trainer),
        *_about_config(trainer.run, pushed_keys),
        *_about_code(files, trainer),
        *_about_disks(files, trainer),
        *_about_checkpoints(trainer),
    ]


def _about_allocation(trainer: Trainer) -> list[Caution]:
    if "SLURM_JOB_ID" not in trainer.variables:
        return []
    sentence = (
        f"{trainer.label} was started inside a Slurm job, which may end with it. The new trainer "
        "would be started outside that job."
    )
    return [Caution(sentence, needs_a_person=True)]


def _about_variables(trainer: Trainer) -> list[Caution]:
    if not (names := trainer.other_variables):
        return []
    sentence = (
        f"{trainer.label} was started with variables that Tailboard does not set again: "
        f"{first_few(names, 20)}. If it needs them, start it from a script that sets them."
    )
    return [Caution(sentence)]


def _about_config(run: Run, pushed_keys: Collection[str]) -> list[Caution]:
    if (watch := Watch.objects.filter(run=run).first()) is None:
        return []
    found = []
    if run.frozen:
        found.append(Caution("The run's config has not been read since the run finished."))
    if watch.state in (State.INVALID, State.MISSING) and not pushed_keys:
        sentence = f"A config file on the host is {watch.state}, so the trainer may not start."
        found.append(Caution(sentence, needs_a_person=True))
    if drifted := [key for key in watch.drifted_keys if key not in pushed_keys]:
        sentence = (
            f"The config on the host differs from the repo's in {listed(drifted)}. The trainer "
            "will start with the host's values."
        )
        # A deliberate override opens no incident.
        found.append(Caution(sentence, incidents.open_of(Kind.DRIFT, run).exists()))
    effects = evidence.in_effect(run).items()
    awaiting = [key for key, each in effects if each.state == EvidenceStatus.AWAITING_RESTART]
    if awaiting:
        sentence = f"{listed(awaiting)} changed since the trainer started. A restart applies that."
        found.append(Caution(sentence, needs_a_person=True))
    return found


def _about_code(files: Files, trainer: Trainer) -> list[Caution]:
    """The clone is read afresh, since nobody watches it once the trainer is gone."""
    unknown = "Tailboard cannot tell whether the code has changed since the trainer started"
    code = Code.objects.filter(trainer=trainer).first()
    if code is None or not code.commit:
        return [Caution(f"{unknown}. {code.error if code else 'Its code was not recorded.'}")]
    try:
        tree = WorkingTree()
        tree.read(HostGit(files, recording.clone_of(trainer, files).root))
        changed = recording.changed_files(code, tree, files)
    except HostError:
        raise
    except TailboardError as error:
        return [Caution(f"{unknown}. {error}", needs_a_person=True)]
    found = []
    if changed:
        sentence = (
            f"The code has changed since the trainer started: {first_few(changed, 5)}. The new "
            "trainer runs the code as it is now."
        )
        found.append(Caution(sentence, needs_a_person=True))
    if code.behind and code.behind.files and not changed:
        found.append(Caution(f"The code on the host is {code.behind.phrase}. It is not pulled."))
    return found


def _about_disks(files: Files, trainer: Trainer) -> list[Caution]:
    paths = trainer.run.logs.filter(closed=False).values_list("path", flat=True)
    for folder in filter(None, dict.fromkeys([*map(posixpath.dirname, paths), trainer.folder])):
        with suppress(FileError):
            if (space := files.disk(folder)) and space.total_bytes and disks.nearly_full(space):
                free = f"{byte_size(space.free_bytes)} of {byte_size(space.total_bytes)}"
                sentence = f"The disk of {folder} is nearly full: {free} is free."
                return [Caution(sentence, needs_a_person=True)]
    if trainer.summary == last_lines.FULL_DISK:
        return [Caution("The trainer crashed because a disk was full.", needs_a_person=True)]
    return []


def _about_checkpoints(trainer: Trainer) -> list[Caution]:
    """A trainer that is running may be in the middle of a save."""
    found = checkpoints.of_run(trainer.run).checkpoints if trainer.ended_at else []
    newest = max(found, key=lambda each: each.saved_at, default=None)
    if newest is None or newest.is_whole:
        return []
    state = "empty" if newest.is_empty else "less than half as large as the one before"
    return [Caution(f"The newest checkpoint, {newest.path}, is {state}.", needs_a_person=True)]
