"""Decides which of a host's processes or Slurm jobs train a run.

An open log proves a link. A command line or a folder only suggests one, since the runs of a sweep
share both, so such a link also needs a sign that the log is being written.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from runs.discovery import programs
from runs.trainers.models import Link

# How many folders may lie between a log and a folder that is taken to be the trainer's.
_MAX_DEPTH = 5
_WORD = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?|[a-z]+")
_TRAINING_SCRIPT = re.compile(r"train|fine_?tune", re.IGNORECASE)
_COMMON_FOLDER = re.compile(r"/(tmp|root|home/[^/]+)?")
_INTERACTIVE = re.compile(r"(python|pypy)[\d.]*|ipython\d?|ipykernel\w*|-c?")


@dataclass(frozen=True)
class Candidate:
    """A launcher with its ranks, a single process, or a Slurm job."""

    started_at: datetime
    pid: int | None = None
    start_ticks: int | None = None
    slurm_job: str = ""
    arguments: tuple[str, ...] = ()
    script_arguments: tuple[str, ...] = ()
    folder: str = ""
    output: str = ""
    error_output: str = ""
    # The files that it holds open for writing, apart from those two.
    written: frozenset[str] = frozenset()
    ancestors: frozenset[int] = frozenset()
    uses_gpu: bool = False
    # A copy of a process that is gone. It may be a data loader that was left behind.
    is_fork: bool = False
    is_stopped: bool = False
    pids: tuple[int, ...] = ()
    # As `NAME=value`. See `Trainer.sealed_variables`.
    variables: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"process {self.pid}" if self.pid else f"Slurm job {self.slurm_job}"

    @cached_property
    def invocation(self) -> tuple[str, ...]:
        return programs.invocation(self.script_arguments) or ("",)

    @cached_property
    def script(self) -> str:
        return posixpath.basename(self.invocation[0])

    @cached_property
    def values(self) -> list[str]:
        """Its arguments without the names of flags."""
        own = (word for word in self.invocation[1:] if "=" in word or not word.startswith("-"))
        return [value for word in own if (value := word.rpartition("=")[2].removeprefix("@"))]

    @cached_property
    def named_paths(self) -> frozenset[str]:
        return frozenset(map(self.absolute, self.values)) - {self.folder}

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_words(" ".join([*self.values, self.slurm_job])))

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def has_command_of(self, other: "Candidate") -> bool:
        """Batch jobs are left out, since one script often serves a whole sweep."""
        is_same = (self.invocation, self.folder) == (other.invocation, other.folder)
        return is_same and self.pid is not None


@dataclass(frozen=True)
class RunFiles:
    """A run's paths on its host, both as they were given and with their links followed."""

    logs: frozenset[str]
    output: frozenset[str] = frozenset()
    configs: frozenset[str] = frozenset()
    # The files and folders that it has in common with other runs, which so point to none of them.
    shared: frozenset[str] = frozenset()

    @cached_property
    def folders(self) -> set[str]:
        """Those above its logs that may be its trainer's."""
        return {str(each) for log in self.logs for each in PurePosixPath(log).parents[:_MAX_DEPTH]}


class Strength(IntEnum):
    FOLDER = 0
    NAMES_LOG = 1
    OUTPUT = 2
    OPEN_LOG = 3


class Fit(NamedTuple):
    """How well a candidate fits a run. Earlier fields count for more."""

    strength: Strength
    writes_beside_log: bool
    # How many of its arguments appear in the log's path, as `--lr 0.1` does in `out/lr0.1/`.
    words_in_path: int
    names_config: bool
    uses_gpu: bool
    is_named_as_trainer: bool

    @property
    def link(self) -> Link:
        if self.strength >= Strength.OUTPUT:
            return Link.OPEN_LOG if self.strength == Strength.OPEN_LOG else Link.OUTPUT
        return Link.COMMAND if self.strength or self.names_config else Link.FOLDER


@dataclass(frozen=True, slots=True)
class Situation:
    """What is known of a run besides its paths."""

    linked: Collection[Candidate] = ()
    # The trainer that ended last, and whether it completed.
    previous: Candidate | None = None
    has_completed: bool = False
    # No trainer has been linked, no candidates have tied, and the run is in no sweep.
    is_first_search: bool = False
    # None while there is no log.
    written_at: datetime | None = None
    # The log has grown while the same candidates were there.
    has_grown: bool = False
    # Whether its latest rows go back and forth in their steps, as those of two writers do.
    has_two_writers: Callable[[], bool] = bool


@dataclass(frozen=True, slots=True)
class Choice:
    added: dict[Candidate, Link] = field(default_factory=dict)
    # The labels of the candidates that fit equally well.
    tied: list[str] = field(default_factory=list)


def fit(candidate: Candidate, run: RunFiles) -> Fit | None:
    outputs = {candidate.output, candidate.error_output} - {""}
    folders = run.folders
    names_config = not run.configs.isdisjoint(candidate.named_paths)
    own_folders = {posixpath.dirname(log) for log in run.logs} - run.shared - {candidate.folder}
    beside = any(posixpath.dirname(path) in own_folders for path in candidate.written | outputs)
    if candidate.written & run.logs:
        strength = Strength.OPEN_LOG
    elif outputs & ((run.logs | run.output) - run.shared):
        strength = Strength.OUTPUT
    elif candidate.named_paths & ((run.logs | folders) - run.shared - {"/"}):
        strength = Strength.NAMES_LOG
    elif names_config or beside or outputs & run.output or _works_in(candidate, folders):
        strength = Strength.FOLDER
    else:
        return None
    in_path = max(
        (len(_path_words(log, candidate) & candidate.words) for log in run.logs), default=0
    )
    is_named = bool(_TRAINING_SCRIPT.search(candidate.script))
    return Fit(strength, beside, in_path, names_config, candidate.uses_gpu, is_named)


def fits_by_run(
    candidates: Sequence[Candidate], runs: dict[int, RunFiles]
) -> dict[int, dict[Candidate, Fit]]:
    """Each run's candidates, without those that fit another run better or only started another."""
    found: dict[int, dict[Candidate, Fit]] = {run_id: {} for run_id in runs}
    for candidate in candidates:
        own = {run_id: each for run_id, run in runs.items() if (each := fit(candidate, run))}
        best = max(own.values(), default=None)
        for run_id, each in own.items():
            if each == best or each.strength >= Strength.OUTPUT:
                found[run_id][candidate] = each
    return {run_id: _without_parents(fits, runs[run_id]) for run_id, fits in found.items()}


def contenders(fits: dict[Candidate, Fit]) -> list[Candidate]:
    """Those that fit best, oldest first."""
    best = max(fits.values(), default=None)
    found = (candidate for candidate, each in fits.items() if each == best)
    return sorted(found, key=lambda candidate: candidate.started_at)


def choose(
    run: RunFiles, fits: dict[Candidate, Fit], situation: Situation, *, elsewhere: set[Candidate]
) -> Choice:
    """The trainers to link. Those in `elsewhere` fit another run just as well."""
    trainers = list(situation.linked)
    holders = [each for each in fits if fits[each].strength == Strength.OPEN_LOG]
    trainers += [
        each
        for each in holders
        if each not in trainers and (situation.has_grown or not each.is_fork)
    ]
    if not trainers and (best := contenders(fits)):
        if not all(_is_twin(each, best[0], run, situation, elsewhere) for each in best[1:]):
            return Choice(tied=[each.label for each in best])
        if _is_writing(best[0], fits[best[0]], situation, is_sole=best[0] not in elsewhere):
            trainers = [best[0]]
    # A second copy of a trainer that holds its log open would hold it open too.
    appending = [each for each in trainers if each not in holders]
    trainers += [
        each
        for each in fits
        if each not in trainers
        and any(_is_twin(each, t, run, situation, elsewhere) for t in appending)
    ]
    return Choice({each: fits[each].link for each in trainers if each not in situation.linked})


def is_displaced(linked: Candidate, fits: dict[Candidate, Fit]) -> bool:
    """Whether a trainer that was linked by a guess gives way to one that has the log open."""
    own = fits.get(linked)
    if own and own.strength == Strength.OPEN_LOG:
        return False
    holders = [each for each in fits if fits[each].strength == Strength.OPEN_LOG]
    return any(
        not (each.is_fork or linked.pid in each.ancestors or each.has_command_of(linked))
        and not (each.script == linked.script and own and own.strength)
        for each in holders
    )


def _is_writing(candidate: Candidate, own: Fit, situation: Situation, *, is_sole: bool) -> bool:
    """Whether there is reason enough to take the best candidate for the log's writer."""
    if situation.has_grown:
        # Programs of every kind run in a home folder, while the writer may be on another machine.
        return any(own) or not _COMMON_FOLDER.fullmatch(candidate.folder)
    if candidate.is_fork or situation.has_completed or not is_sole:
        return False
    if previous := situation.previous:
        is_restart = candidate.script == previous.script and own.strength > Strength.FOLDER
        # The next experiment often prints to the same file, such as `nohup.out`.
        if own.strength == Strength.OUTPUT and not set(candidate.values) <= set(previous.values):
            is_restart = False
        is_restart |= candidate.has_command_of(previous)
        return is_restart and candidate.started_at > previous.started_at
    if own.strength == Strength.OUTPUT:
        return True
    may_have_written = situation.written_at is None or situation.written_at >= candidate.started_at
    if own.strength == Strength.NAMES_LOG:
        return may_have_written
    seems_to_train = situation.written_at and (own.uses_gpu or own.is_named_as_trainer)
    is_likely = bool(own.names_config or own.writes_beside_log or seems_to_train)
    return situation.is_first_search and may_have_written and is_likely


def _is_twin(
    other: Candidate,
    trainer: Candidate,
    run: RunFiles,
    situation: Situation,
    elsewhere: set[Candidate],
) -> bool:
    """Whether `other` is a second trainer of the run, although neither holds the log open."""
    is_related = trainer.pid in other.ancestors or other.pid in trainer.ancestors
    if other.script != trainer.script or is_related or other.is_fork or other in elsewhere:
        return False
    if other.has_command_of(trainer) and other.written == trainer.written:
        # The same command can still write elsewhere, as to a folder named for its start time.
        unexplained = [_path_words(log, other) - other.words for log in run.logs]
        if any(not any(word[0].isdigit() for word in words) for words in unexplained):
            return True
    return situation.has_two_writers()


def _without_parents(fits: dict[Candidate, Fit], run: RunFiles) -> dict[Candidate, Fit]:
    """A sweep's driver or a watchdog shares a folder and an output with the trainer it started."""

    def has_trainer_below(parent: Candidate) -> bool:
        children = [child for child in fits if parent.pid in child.ancestors]
        if fits[parent].strength == Strength.OPEN_LOG:
            return any(child.output in run.logs for child in children)
        return any(fits[child] >= fits[parent] for child in children)

    return {candidate: each for candidate, each in fits.items() if not has_trainer_below(candidate)}


def _works_in(candidate: Candidate, folders: set[str]) -> bool:
    if _INTERACTIVE.fullmatch(candidate.script):
        return False
    own = {candidate.folder, posixpath.dirname(candidate.absolute(candidate.invocation[0]))}
    return not (own - {"/"}).isdisjoint(folders) or not candidate.named_paths.isdisjoint(
        folders - {"/"}
    )


def _path_words(log: str, candidate: Candidate) -> set[str]:
    """The words of the log's path that the trainer's own folder does not account for."""
    path = PurePosixPath(log).with_suffix("")
    shared = {*PurePosixPath(candidate.folder).parts}
    return _words(" ".join(part for part in path.parts if part not in shared))


def _words(text: str) -> set[str]:
    """Numbers are compared by value, so that `1e-3` matches `0.001`."""
    return {
        repr(float(word)) if word[0].isdigit() else word for word in _WORD.findall(text.lower())
    }
