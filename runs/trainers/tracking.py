"""Links a host's runs to their trainers, and records when a trainer starts and when it is gone."""

import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from runs.discovery.families import Family
from runs.discovery.trainers import writes_elsewhere
from runs.hosts.models import Host
from runs.hosts.restrictions import all_folders
from runs.hosts.watchers import Fence
from runs.models import Run
from runs.remote.files import Contents, FileError, Files, Read, Span
from runs.remote.restricted import folder_holding, read_within
from runs.series.rows import latest_rows, position
from runs.tailing import shared_output, terminal
from runs.tailing.commit import file_time
from runs.text import sanitize
from runs.trainers import config_arguments, linking, multirun, queries, stored_output
from runs.trainers.endings import HostEvidence
from runs.trainers.linking import Candidate, Choice, Fit, RunFiles, Situation
from runs.trainers.models import Link, Search, State, Trainer, seal

_TAIL_BYTES = 256 * 1024
_KEPT_LINES = 1000
_SEEN_EVERY = timedelta(minutes=1)
_RESOLVE_AGAIN_SECONDS = 60
_FULL_DISK_BYTES = 64 * 1024
_COMPARED_ROWS = 60
# One step back is a resume. This many among the latest rows take two writers.
_STEPS_BACK = 4


@dataclass(frozen=True, slots=True)
class Hints:
    """What `configsync` knows of a run that helps to find and to check its trainer."""

    pattern: str = ""
    # The watched configs that the trainer reads, as opposed to those that it wrote itself.
    configs: Sequence[str] = ()


def hints_of(runs: Iterable[Run]) -> dict[int, Hints]:
    found: dict[int, Hints] = import_string(settings.TRAINER_HINTS)(list(runs))
    return found


class Tracker:
    """It belongs to one host watcher, and so to one thread."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self.runs: dict[int, Run] = {}
        self._hints: dict[int, Hints] = {}
        self._searches: dict[int, Search] = {}
        self._files: dict[int, RunFiles] = {}
        self._resolved: dict[str, str] = {}
        self._resolve_at = 0.0
        # For a run with no trainer: the candidates that fit it best, and its logs' sizes and times.
        self._baselines: dict[int, tuple[list[str], list[tuple[int, float]]]] = {}

    def load(self, host: Host) -> None:
        runs = host.runs.select_related("folder").prefetch_related("logs")
        self.runs = {run.pk: run for run in runs}
        self._hints = hints_of(self.runs.values())
        self._searches = Search.objects.filter(run__host=host).in_bulk()
        self._files = {}

    def pattern_of(self, run: Run) -> str:
        return self._hints[run.pk].pattern

    def living(self) -> list[Trainer]:
        return list(Trainer.objects.living().filter(run__in=self.runs))

    def give_up_outputs(self, files: Files, runs: Sequence[Run], found: Sequence[Family]) -> None:
        """The next experiment often prints to the same file, such as `nohup.out`.

        A folder's run with no trainer stops reading it, or it would take on that trainer's rows.
        """
        alive = {each.run_id for each in self.living()}
        for run in runs:
            if run.pk in alive or not (run.output_path and hasattr(run, "folder")):
                continue
            # An output that lies in the folder is the run's, whoever writes it.
            if folder_holding(run.output_path, [run.folder.path]):
                continue
            output = self._run_files(files)[run.pk].output
            printing = [each for each in found if not output.isdisjoint(each.outputs)]
            if printing and all(writes_elsewhere(files, e, run.folder.path) for e in printing):
                why = f"process {printing[0].leader.pid} prints there, and trains in another folder"
                with transaction.atomic():
                    self._fence.hold()
                    shared_output.give_up(run.pk, run.output_path, why)
                self.load(run.host)

    def choose(
        self, files: Files, runs: Sequence[Run], candidates: Sequence[Candidate]
    ) -> dict[int, Choice]:
        """Which of the candidates to link to each run. It unlinks those that prove to be wrong."""
        paths, living = self._run_files(files), self.living()
        fits = linking.fits_by_run(candidates, {run.pk: paths[run.pk] for run in runs})
        counts = Counter(candidate for own in fits.values() for candidate in own)
        elsewhere = {candidate for candidate, count in counts.items() if count > 1}
        sure = {each.pid for each in living if each.pid and each.link == Link.CHOSEN}
        elsewhere |= {candidate for candidate in counts if candidate.pid in sure}
        # A run that was added for a process has a better claim to it than one that guessed.
        for wrong in [each for each in living if each.pid in sure and queries.is_unproven(each)]:
            self.remove(wrong)
            living.remove(wrong)
        choices = {}
        for run in runs:
            own = [each for each in living if each.run_id == run.pk]
            linked = self._keep_linked(own, candidates, fits[run.pk])
            situation = Situation(
                linked, has_two_writers=cache(lambda run=run: _has_two_writers(run))
            )
            if not linked:
                situation = self._unlinked(files, run, fits[run.pk], situation)
            choices[run.pk] = linking.choose(
                paths[run.pk], fits[run.pk], situation, elsewhere=elsewhere
            )
        return choices

    def add(self, run: Run, candidate: Candidate, link: Link, *, boot: str = "") -> Trainer | None:
        if not _is_granted(run, candidate) and link != Link.PATTERN:
            candidate = replace(candidate, arguments=(), script_arguments=(), folder="")
        with transaction.atomic():
            self._fence.hold()
            # The lock keeps the run from being deleted, and its job and its process apart.
            if not Run.objects.select_for_update(no_key=True).filter(pk=run.pk).only("pk"):
                return None
            other_sort = run.trainers.living().filter(pid__isnull=candidate.pid is not None)
            if link != Link.PATTERN and candidate.pid is None:
                other_sort.filter(link__in=(Link.FOLDER, Link.COMMAND)).delete()
            if link == Link.PATTERN:
                other_sort.delete()
            if other_sort.exists():
                return None
            return Trainer.objects.create(
                run=run,
                link=link,
                pid=candidate.pid,
                start_ticks=candidate.start_ticks,
                boot=boot,
                slurm_job=candidate.slurm_job,
                started_at=candidate.started_at,
                seen_at=timezone.now(),
                position=position(run).to_json(),
                output_line=stored_output.newest_id(run),
                sealed_arguments=seal(candidate.arguments),
                sealed_script_arguments=seal(candidate.script_arguments),
                folder=sanitize(candidate.folder),
                output_path=sanitize(candidate.output),
                error_path=sanitize(candidate.error_output),
            )

    def add_again(self, run: Run, trainer: Trainer) -> Trainer | None:
        """Link another run's trainer to this one."""
        candidate = replace(
            _as_candidate(trainer),
            arguments=tuple(trainer.arguments),
            output=trainer.output_path,
            error_output=trainer.error_path,
        )
        return self.add(run, candidate, Link.OUTPUT, boot=trainer.boot)

    def remove(self, trainer: Trainer) -> None:
        """Forget a living trainer that turns out not to be the run's."""
        with transaction.atomic():
            self._fence.hold()
            Trainer.objects.living().filter(pk=trainer.pk).delete()

    def update(self, trainer: Trainer, **fields: object) -> None:
        """Record that it is still running."""
        changed = {name: value for name, value in fields.items() if getattr(trainer, name) != value}
        if changed or not trainer.seen_at or timezone.now() - trainer.seen_at > _SEEN_EVERY:
            self._write(trainer, seen_at=timezone.now(), **changed)

    def other_configs(self, files: Files, run: Run, candidate: Candidate) -> list[str]:
        """The config files that the trainer was given, unless a watched one is among them."""
        if not (_is_granted(run, candidate) or self.pattern_of(run)):
            return []
        watched = self._hints[run.pk].configs
        words = candidate.invocation[1:]
        named = [candidate.absolute(each) for each in config_arguments.files_named(words, watched)]
        self._resolve(files, [*named, *watched])
        if {self._resolved[each] for each in named} & {self._resolved[each] for each in watched}:
            return []
        given = map(candidate.absolute, config_arguments.configs_given(words, watched))
        return [sanitize(path) for path in given if path.startswith("/")]

    def end(
        self,
        files: Files,
        trainer: Trainer,
        evidence: HostEvidence,
        seen_at: datetime | None = None,
    ) -> None:
        """Record that it is gone. Its output is read at once, since a restart may overwrite it."""
        run = self.runs[trainer.run_id]
        log_time = max((mtime for _, mtime in _log_stamps(files, run)), default=None)
        is_own = not (evidence.next_run or evidence.other_job)
        outputs = _read_outputs(files, run, trainer) if is_own else []
        evidence = replace(
            evidence,
            log_time=log_time,
            error_time=outputs[-1].mtime if outputs else None,
            is_disk_full=_is_disk_full(files, run),
        )
        self._write(
            trainer,
            ended_at=timezone.now(),
            seen_at=seen_at or trainer.seen_at,
            last_step=position(run).step,
            host_evidence=asdict(evidence),
            sealed_last_lines=seal(_last_lines(outputs)),
        )

    def other_job_that_ended(self, files: Files, trainer: Trainer) -> multirun.Job | None:
        run = self.runs[trainer.run_id]
        if not multirun.is_multirun(run, trainer):
            return None
        lines = _last_lines(_read_outputs(files, run, trainer))
        return multirun.other_job_that_ended(files, run, lines)

    def record_search(self, run: Run, **fields: object) -> None:
        before = self._searches.get(run.pk)
        if before and all(getattr(before, name) == value for name, value in fields.items()):
            return
        with transaction.atomic():
            self._fence.hold()
            if Run.objects.select_for_update(no_key=True).filter(pk=run.pk).only("pk"):
                self._searches[run.pk], _ = Search.objects.update_or_create(
                    run=run, defaults=fields
                )

    def open_logs(self, run: Run, candidate: Candidate) -> frozenset[str]:
        return self._files[run.pk].logs & candidate.written

    def _write(self, trainer: Trainer, **fields: object) -> None:
        with transaction.atomic():
            self._fence.hold()
            Trainer.objects.living().filter(pk=trainer.pk).update(**fields)
        for name, value in fields.items():
            setattr(trainer, name, value)

    def _keep_linked(
        self,
        trainers: Sequence[Trainer],
        candidates: Sequence[Candidate],
        fits: dict[Candidate, Fit],
    ) -> list[Candidate]:
        kept = []
        for trainer in trainers:
            candidate = candidate_of(trainer, candidates) or _as_candidate(trainer)
            is_guess = trainer.link in (Link.FOLDER, Link.COMMAND, Link.OUTPUT) and trainer.pid
            if is_guess and linking.is_displaced(candidate, fits):
                self.remove(trainer)
            else:
                kept.append(candidate)
            self._baselines.pop(trainer.run_id, None)
        return kept

    def _unlinked(
        self, files: Files, run: Run, fits: dict[Candidate, Fit], situation: Situation
    ) -> Situation:
        before = self._baselines.pop(run.pk, None)
        if not fits:
            return situation
        labels, stamps = [each.label for each in linking.contenders(fits)], _log_stamps(files, run)
        self._baselines[run.pk] = labels, stamps
        previous, search = queries.latest(run), self._searches.get(run.pk)
        written = max((mtime for size, mtime in stamps if size), default=None)
        return replace(
            situation,
            previous=_as_candidate(previous) if previous else None,
            has_completed=bool(previous and previous.state == State.COMPLETED),
            is_first_search=not (run.group_id or (search and search.tied) or before),
            # SFTP gives a file's time in whole seconds.
            written_at=None if written is None else file_time(written + 1),
            has_grown=before is not None and before[0] == labels and before[1] != stamps,
        )

    def _run_files(self, files: Files) -> dict[int, RunFiles]:
        if time.monotonic() >= self._resolve_at:
            # A link may have been pointed elsewhere, and a log that was missing may have appeared.
            self._resolved, self._files = {}, {}
            self._resolve_at = time.monotonic() + _RESOLVE_AGAIN_SECONDS
        if not self._files:
            self._files = self._read_run_files(files)
        return self._files

    def _read_run_files(self, files: Files) -> dict[int, RunFiles]:
        given = {
            run.pk: (
                [*_log_paths(run), *filter(None, [run.heartbeat_path])],
                [*filter(None, [run.output_path])],
                self._hints[run.pk].configs,
            )
            for run in self.runs.values()
        }
        unfrozen = [given[run.pk] for run in self.runs.values() if not run.frozen]
        self._resolve(files, (path for own in unfrozen for some in own for path in some))

        def spellings(paths: Sequence[str]) -> frozenset[str]:
            return frozenset({*paths, *(self._resolved.get(path, path) for path in paths)})

        found = {pk: RunFiles(*map(spellings, own)) for pk, own in given.items()}
        # A finished run of a sweep still shares its folders and its output with the others.
        used = Counter(
            path
            for run in self.runs.values()
            if run.group_id or not run.frozen
            for path in _with_folders(found[run.pk].logs) | found[run.pk].output
        )
        shared = frozenset(path for path, count in used.items() if count > 1)
        return {pk: replace(each, shared=shared) for pk, each in found.items()}

    def _resolve(self, files: Files, paths: Iterable[str]) -> None:
        if new := sorted(set(paths) - self._resolved.keys()):
            for path, real in zip(new, files.resolve_many(new), strict=True):
                self._resolved[path] = real if isinstance(real, str) else path


def candidate_of(trainer: Trainer, candidates: Sequence[Candidate]) -> Candidate | None:
    identity = trainer.pid, trainer.start_ticks, trainer.slurm_job
    return next((c for c in candidates if (c.pid, c.start_ticks, c.slurm_job) == identity), None)


def _as_candidate(trainer: Trainer) -> Candidate:
    return Candidate(
        trainer.started_at,
        trainer.pid,
        trainer.start_ticks,
        trainer.slurm_job,
        script_arguments=tuple(trainer.script_arguments),
        folder=trainer.folder,
    )


def _is_granted(run: Run, candidate: Candidate) -> bool:
    """An operator's run shows a command line only if its process works within the grant."""
    granted = all_folders(run)
    return not granted or folder_holding(candidate.folder, granted) is not None


def _log_paths(run: Run) -> list[str]:
    return [path for log in run.logs.all() if not log.closed for path in log.paths]


def _with_folders(paths: frozenset[str]) -> set[str]:
    return {*paths, *(str(folder) for path in paths for folder in PurePosixPath(path).parents)}


def _log_stamps(files: Files, run: Run) -> list[tuple[int, float]]:
    results = files.read_many([Read(path, (Span(0, 1),)) for path in _log_paths(run)])
    return [(each.size, each.mtime) for each in results if isinstance(each, Contents)]


def _has_two_writers(run: Run) -> bool:
    """Whether the step of some metric keeps going back."""
    steps: dict[tuple[int, str], list[float]] = {}
    for row in latest_rows(run, count=_COMPARED_ROWS):
        for name in row.values:
            steps.setdefault((row.log_id, name), []).append(row.step)
    return any(sum(b < a for a, b in pairwise(own)) >= _STEPS_BACK for own in steps.values())


def _read_outputs(files: Files, run: Run, trainer: Trainer) -> list[Contents]:
    """The end of its standard output, and then of its standard error."""
    paths = [*dict.fromkeys(filter(None, (trainer.output_path, trainer.error_path)))]
    # An operator's run must not show a file from outside the operator's grants.
    granted = all_folders(run)
    for choice in (paths, [*filter(None, [run.output_path])]):
        reads = [(Read(path, (Span(-_TAIL_BYTES, _TAIL_BYTES),)), granted) for path in choice]
        if found := [each for each in read_within(files, reads) if isinstance(each, Contents)]:
            return found
    return []


def _last_lines(outputs: Sequence[Contents]) -> list[str]:
    return [line for each in outputs for line in _lines(each)[-_KEPT_LINES // len(outputs) :]]


def _lines(contents: Contents) -> list[str]:
    screen = terminal.draw(contents.parts[0])
    lines = [*screen.finished, *screen.unfinished.splitlines()]
    # A line that was cut could show the end of a secret without the name that marks it as one.
    return lines[1:] if contents.size > len(contents.parts[0]) and len(lines) > 1 else lines


def _is_disk_full(files: Files, run: Run) -> bool:
    for folder in {posixpath.dirname(path) for path in _log_paths(run)}:
        with suppress(FileError):
            space = files.disk(folder)
            if space and space.total_bytes and space.free_bytes < _FULL_DISK_BYTES:
                return True
    return False
