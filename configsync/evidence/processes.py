"""The trainer's process: whether there is one, which config it was given, and when it started."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import pairwise

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from configsync.comparison.secrets import MASK, is_secret_name
from configsync.evidence import proc
from configsync.evidence.models import ProcessWatch, Start
from configsync.evidence.proc import Process
from configsync.secrets import masker
from runs.accounts.models import User
from runs.alerts import incidents
from runs.alerts.models import Kind
from runs.audit.events import record
from runs.errors import Forbidden, TailboardError
from runs.hosts.following import refresh
from runs.models import Run
from runs.remote.files import FileError, Files
from runs.series.rows import position

_TWO, _OTHER_CONFIG = "two trainers", "another config"
# A restart may leave the old trainer running beside the new one for a moment.
_OVERLAP_SECONDS = 10
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]*(?=@)")


@dataclass(frozen=True, slots=True)
class Trainer:
    pid: int
    # Tells it from any other process, past or future.
    identity: str
    # With secrets masked.
    command: str
    folder: str
    # The config files on its command line, where none of them is a watched one.
    other_configs: list[str]


@transaction.atomic
def set_pattern(run: Run, pattern: str, *, actor: User) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin sets a run's process pattern.")
    pattern = pattern.strip()
    if not pattern.isprintable():
        raise TailboardError("The process pattern must be one line of plain text.")
    if pattern and proc.matches(proc.compile_pattern(pattern), ""):
        raise TailboardError("The process pattern matches every process; name the trainer in it.")
    if pattern == pattern_of(run):
        return
    refresh(run.host_id, run.pk)
    ProcessWatch.objects.filter(run=run).delete()
    if pattern:
        ProcessWatch.objects.create(run=run, pattern=pattern)
    _judge(run, [])
    record("run.process_pattern", actor=actor, run=run.name, detail=pattern or "Removed.")


def pattern_of(run: Run) -> str:
    return ProcessWatch.objects.filter(run=run).values_list("pattern", flat=True).first() or ""


@transaction.atomic
def record_restart(run: Run, *, actor: User) -> Start:
    """For a restart that Tailboard cannot see."""
    if not actor.is_operator:
        raise Forbidden("Recording a restart takes the operator role.")
    record("run.restart_recorded", actor=actor, run=run.name)
    at = position(run).to_json()
    return Start.objects.create(run=run, at=timezone.now(), position=at, recorded_by=actor.name)


def describe(run: Run, families: Sequence[Sequence[Process]], files: Files) -> list[Trainer]:
    if not families:
        return []
    paths = [path for path in run.configs.values_list("path", flat=True) if path]
    mask = masker(run)
    watched = {_resolved(files, path) for path in paths}
    trainers = []
    for family in families:
        named = [_resolved(files, path) for path in proc.configs_named(family, paths)]
        first = family[0]
        command = _command(first.arguments, mask)
        others = [] if watched.intersection(named) else [mask(path) for path in named]
        trainers.append(Trainer(first.pid, first.identity, command, first.folder, others))
    return trainers


def store(watch: ProcessWatch, trainers: list[Trainer], firsts: list[Process], error: str) -> None:
    """Record what a look at `/proc` found. Call it inside the follower's fence."""
    run, stored = watch.run, [asdict(trainer) for trainer in trainers]
    if not ProcessWatch.objects.filter(pk=watch.pk).update(trainers=stored, error=error):
        return
    # While an older trainer lives, its values are still in use: only the oldest counts as a start.
    if firsts and not Start.objects.filter(run=run, process=firsts[0].identity).exists():
        at = timezone.now() - timedelta(seconds=firsts[0].age_seconds)
        where = position(run).to_json()
        Start.objects.create(run=run, at=at, position=where, process=firsts[0].identity)
    if not error:
        _judge(run, trainers)


def _judge(run: Run, trainers: list[Trainer]) -> None:
    def line(trainer: Trainer) -> str:
        return (
            f"Process {trainer.pid}, in {trainer.folder or 'an unknown folder'}: {trainer.command}"
        )

    strays = [trainer for trainer in trainers if trainer.other_configs]
    named = [f"It was given {', '.join(trainer.other_configs)}." for trainer in strays]
    watched = [f"Tailboard watches {config.path}." for config in run.configs.all() if config.path]
    troubles = {
        _TWO: ("Two trainers are running at once", len(trainers) > 1, [*map(line, trainers)]),
        _OTHER_CONFIG: (
            "The trainer was started on another config file",
            len(trainers) == 1 and bool(strays),
            [*map(line, strays), *named, *watched],
        ),
    }
    for key, (title, holds, lines) in troubles.items():
        if not holds:
            incidents.clear(Kind.PROCESS, run=run, key=key)
            continue
        incidents.report(
            Kind.PROCESS,
            run=run,
            key=key,
            title=title,
            lines=lines,
            link=reverse("run_drift", args=[run.name]),
            delay_seconds=_OVERLAP_SECONDS if key == _TWO else 0,
        )


def _resolved(files: Files, path: str) -> str:
    try:
        return files.resolve(path)
    except FileError:
        return path


def _command(arguments: Sequence[str], mask: Callable[[str], str]) -> str:
    """Hide the config's secrets, and values whose flags are named like secrets."""

    def names_a_secret(word: str) -> bool:
        return is_secret_name(word.lstrip("-+").replace("-", "_"))

    # A shell's `-c` holds a whole command line in one argument.
    words = mask(" ".join(arguments)).split()
    shown = []
    for before, word in pairwise(["", *words]):
        name, equals, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and names_a_secret(before):
            shown.append(MASK)
        elif equals and names_a_secret(name):
            shown.append(f"{name}={MASK}")
        else:
            shown.append(_URL_PASSWORD.sub(MASK, word))
    return " ".join(shown)
