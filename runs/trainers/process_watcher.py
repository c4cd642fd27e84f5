"""Looks for the runs' trainers among a host's processes, and notices when one is gone."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django.utils import timezone

from runs.discovery import cgroups, families, procfs
from runs.discovery.cgroups import Cgroup
from runs.discovery.families import Family
from runs.discovery.procfs import Process, ProcessTable
from runs.errors import TailboardError
from runs.hosts import backoff
from runs.hosts.leases import renewer
from runs.hosts.models import Host
from runs.hosts.watchers import Fence
from runs.locks import Slots
from runs.models import Group, Run
from runs.remote.files import Files, HostError
from runs.tailing.models import Log
from runs.text import sanitize
from runs.trainers.endings import HostEvidence
from runs.trainers.linking import Candidate
from runs.trainers.models import Link, Trainer, seal
from runs.trainers.tracking import Tracker, candidate_of

# Checking that the linked processes are still there costs one small read each.
_CHECK_SECONDS = 2
_SLOWEST_CHECK_SECONDS = 15
# A search reads the process table. It comes sooner for a while after a run or trainer changes.
_SEARCH_SECONDS = 10
_EAGER_SECONDS = 20
# With thousands of processes or many hosts, searches come less often, down to this.
_SLOWEST_SEARCH_SECONDS = 60
# After a change, the next search waits for only this share of the rest that its cost calls for.
_HURRIED_SHARE = 0.2
_OOM_COUNT_SECONDS = 6
_NEXT_RUN_AFTER = timedelta(seconds=10)
# Longer than the time between two scans of a group's folder.
_NEW_RUN_SECONDS = 90

# When a worker starts, all its hosts are due, and their searches together would make polls late.
_searching = Slots(2)


class ProcessWatcher:
    def __init__(self, fence: Fence) -> None:
        self._tracker = Tracker(fence)
        self._table = ProcessTable()
        self._living: list[Trainer] = []
        self._check_seconds: float = _CHECK_SECONDS
        self._search_at = self._hurried_at = self._eager_until = self._count_at = 0.0
        self._checked_at: datetime | None = None
        self._boot = ""
        # By trainer: its cgroup, and the out-of-memory kills there at the last two counts.
        self._cgroups: dict[int, Cgroup] = {}
        self._oom_kills: dict[Cgroup, list[int | None]] = {}
        # By trainer whose ending waits for a run: when it was found gone, and what showed then.
        self._waiting: dict[int, tuple[float, HostEvidence]] = {}

    def load(self, host: Host) -> None:
        self._tracker.load(host)
        self._living = self._stored()
        self._check_seconds = min(
            max(_CHECK_SECONDS, host.interval_seconds), _SLOWEST_CHECK_SECONDS
        )
        self._hurry()

    def check(self, files: Files) -> float | None:
        runs = [run for run in self._tracker.runs.values() if not run.frozen]
        if not (runs or self._living):
            return None
        self._notice_endings(files)
        if time.monotonic() >= self._search_at:
            # This raises or waits while the host does not answer, and so no slot is held meanwhile.
            files.resolve("/")
            with _searching.try_take() as taken:
                if taken:
                    self._search_and_rest(files, runs)
        self._count_oom_kills(files)
        return self._check_seconds

    def _search_and_rest(self, files: Files, runs: Sequence[Run]) -> None:
        started, cpu_before = time.monotonic(), time.thread_time()
        self._search(files, runs)
        is_eager = started < self._eager_until and self._has_unlinked(runs)
        least_seconds = self._check_seconds if is_eager else _SEARCH_SECONDS
        affordable = backoff.affordable_seconds(time.thread_time() - cpu_before, renewer.hosts)
        self._search_at = started + min(max(least_seconds, affordable), _SLOWEST_SEARCH_SECONDS)
        self._hurried_at = min(started + affordable * _HURRIED_SHARE, self._search_at)

    def _hurry(self) -> None:
        self._search_at, self._eager_until = self._hurried_at, time.monotonic() + _EAGER_SECONDS

    def _stored(self) -> list[Trainer]:
        return [trainer for trainer in self._tracker.living() if trainer.pid]

    def _has_unlinked(self, runs: Sequence[Run]) -> bool:
        return not {run.pk for run in runs} <= {trainer.run_id for trainer in self._living}

    def _notice_endings(self, files: Files) -> None:
        now, pids = timezone.now(), {trainer.pid for trainer in self._living if trainer.pid}
        states = procfs.read_states(files, pids, 0) if pids else {}
        alive = {(p.pid, p.start_ticks) for p in states.values() if p.state not in "ZX"}
        if gone := [each for each in self._living if (each.pid, each.start_ticks) not in alive]:
            self._end(files, gone)
        self._checked_at = now

    def _end(self, files: Files, trainers: Sequence[Trainer]) -> None:
        boot, ended = read_boot(files), {(each.run_id, each.pid) for each in trainers}
        for trainer in trainers:
            has_restarted = bool(boot and trainer.boot and boot != trainer.boot)
            was_oom_kill = not has_restarted and self._has_new_oom_kill(files, trainer)
            evidence = HostEvidence(has_restarted=has_restarted, was_oom_kill=was_oom_kill)
            gone_at, evidence = self._waiting.pop(trainer.pk, (time.monotonic(), evidence))
            if job := self._tracker.other_job_that_ended(files, trainer):
                run = self._run_in(job.folder)
                if run is None and self._may_become_a_run(trainer, gone_at):
                    self._waiting[trainer.pk] = gone_at, evidence
                    continue
                if run and (run.pk, trainer.pid) not in ended:
                    ended.add((run.pk, trainer.pid))
                    evidence = replace(evidence, is_failed_job=job.has_failed)
                    self._hand_over(files, trainer, run, evidence)
                evidence = HostEvidence(other_job=sanitize(job.folder))
            self._tracker.end(files, trainer, evidence, self._checked_at)
            self._living.remove(trainer)
        self._hurry()

    def _run_in(self, folder: str) -> Run | None:
        runs = self._tracker.runs.values()
        return next((r for r in runs if hasattr(r, "folder") and r.folder.path == folder), None)

    def _may_become_a_run(self, trainer: Trainer, gone_at: float) -> bool:
        """A job that crashes at once is over before its group's next scan finds its folder."""
        followed = Group.objects.filter(runs=trainer.run_id, scan_after__isnull=False)
        return time.monotonic() < gone_at + _NEW_RUN_SECONDS and followed.exists()

    def _hand_over(self, files: Files, trainer: Trainer, run: Run, evidence: HostEvidence) -> None:
        is_news = evidence.is_failed_job or not run.trainers.exists()
        if is_news and (added := self._tracker.add_again(run, trainer)):
            self._tracker.end(files, added, evidence, self._checked_at)

    def _search(self, files: Files, runs: Sequence[Run]) -> None:
        self._boot = read_boot(files)
        # After a restart, another process can have the same pid and start time.
        if old := [
            each for each in self._living if self._boot and each.boot not in ("", self._boot)
        ]:
            self._end(files, old)
        candidates = self._link_all(files, [r for r in runs if not self._tracker.pattern_of(r)])
        for run in filter(self._tracker.pattern_of, runs):
            candidates = [*self._link_by_pattern(files, run), *candidates]
        self._living = self._stored()
        for trainer in self._living:
            run, fields = self._tracker.runs[trainer.run_id], {"boot": self._boot}
            if (candidate := candidate_of(trainer, candidates)) and not run.frozen:
                others = self._tracker.other_configs(files, run, candidate)
                seen = {"is_stopped": candidate.is_stopped, "pids": list(candidate.pids)}
                if trainer.sealed_variables is None:
                    seen["sealed_variables"] = seal(candidate.variables if trainer.folder else ())
                self._tracker.update(trainer, other_configs=others, **seen, **fields)
            else:
                self._tracker.update(trainer, **fields)
        self._notice_next_runs(files, candidates)

    def _link_all(self, files: Files, runs: Sequence[Run]) -> list[Candidate]:
        if not runs:
            return []
        try:
            processes = self._table.read(
                files, fresh=[each.pid for each in self._living if each.pid]
            )
        except HostError:
            raise
        except TailboardError as refusal:
            for run in runs:
                self._tracker.record_search(run, error=str(refusal))
            return []
        found = families.group(processes)
        self._tracker.give_up_outputs(files, runs, found)
        runs = [self._tracker.runs[run.pk] for run in runs if run.pk in self._tracker.runs]
        candidates = list(map(_candidate, found))
        for run_id, choice in self._tracker.choose(files, runs, candidates).items():
            run = self._tracker.runs[run_id]
            for candidate, link in choice.added.items():
                self._tracker.add(run, candidate, link, boot=self._boot)
            self._tracker.record_search(run, error="", tied_processes=choice.tied)
        return candidates

    def _link_by_pattern(self, files: Files, run: Run) -> list[Candidate]:
        try:
            matching = procfs.scan(files, self._tracker.pattern_of(run))
        except HostError:
            raise
        except TailboardError as refusal:
            self._tracker.record_search(
                run, error=f"The host's processes cannot be read. {refusal}"
            )
            return []
        candidates = [_matched_candidate(each) for each in procfs.families(matching)]
        known = {(each.pid, each.start_ticks) for each in self._living if each.run_id == run.pk}
        for candidate in candidates:
            if (candidate.pid, candidate.start_ticks) not in known:
                self._tracker.add(run, candidate, Link.PATTERN, boot=self._boot)
        self._tracker.record_search(run, error="", tied_processes=[])
        return candidates

    def _notice_next_runs(self, files: Files, candidates: Sequence[Candidate]) -> None:
        """One process can train a sweep's runs in turn, as with Hydra's multirun or Optuna."""
        runs = self._tracker.runs
        for trainer in list(self._living):
            run = runs[trainer.run_id]
            same = [runs[each.run_id] for each in self._living if each.pid == trainer.pid]
            later = [each for each in same if each.group_id == run.group_id and each.pk > run.pk]
            candidate = candidate_of(trainer, candidates)
            if not (run.group_id and later and candidate) or self._tracker.open_logs(
                run, candidate
            ):
                continue
            written = _written_at(run)
            for other in later:
                began_later = written and written < other.created_at
                if (
                    began_later
                    and written
                    and (_written_at(other) or written) - written > _NEXT_RUN_AFTER
                ):
                    self._tracker.end(files, trainer, HostEvidence(next_run=other.name))
                    self._living.remove(trainer)
                    break

    def _count_oom_kills(self, files: Files) -> None:
        is_due = time.monotonic() >= self._count_at
        self._cgroups = {
            each.pk: self._cgroups.get(each.pk) or cgroups.find(files, each.pid)
            for each in self._living
            if each.pid
        }
        counts = {each: self._oom_kills.get(each, []) for each in self._cgroups.values()}
        for cgroup, earlier in counts.items():
            if is_due or not earlier:
                counts[cgroup] = [*earlier[-1:], cgroups.read(files, cgroup).oom_kills]
        self._oom_kills = counts
        if is_due:
            self._count_at = time.monotonic() + _OOM_COUNT_SECONDS

    def _has_new_oom_kill(self, files: Files, trainer: Trainer) -> bool:
        """The older count is used, since a launcher outlives its killed rank by some seconds."""
        is_recent = time.monotonic() < self._count_at + 2 * _SLOWEST_CHECK_SECONDS
        if not (is_recent and (cgroup := self._cgroups.get(trainer.pk))):
            return False
        before, now = self._oom_kills[cgroup][0], cgroups.read(files, cgroup).oom_kills
        return before is not None and now is not None and now > before


def _written_at(run: Run) -> datetime | None:
    times = Log.objects.filter(run=run).values_list("modified_at", flat=True)
    return max(filter(None, times), default=None)


def read_boot(files: Files) -> str:
    """A container that restarts keeps its kernel's boot id, but gets a new first process."""
    (boot_id,) = cgroups.read_texts(files, ["/proc/sys/kernel/random/boot_id"])
    first = procfs.read_states(files, [1], 0).get(1)
    return f"{boot_id.strip()[:40]} {first.start_ticks if first else ''}".strip()


def _candidate(family: Family) -> Candidate:
    leader, main = family.leader, family.main
    return Candidate(
        started_at=timezone.now() - timedelta(seconds=leader.age_seconds),
        pid=leader.pid,
        start_ticks=leader.start_ticks,
        arguments=leader.arguments,
        script_arguments=main.arguments,
        folder=main.folder,
        output=family.stdout.path if family.stdout.kind == "file" else "",
        error_output=family.stderr.path if family.stderr.kind == "file" else "",
        written=frozenset(family.written_files),
        ancestors=frozenset(each.pid for each in family.ancestors),
        uses_gpu=family.uses_gpu,
        is_fork=leader.is_fork,
        is_stopped=main.state in "Tt",
        pids=tuple(family.pids),
        variables=_launch_variables(family),
    )


def _launch_variables(family: Family) -> tuple[str, ...]:
    # A launcher stays in the folder where it was started, even if its ranks move.
    folder = {} if family.leader is family.main else {"PWD": family.leader.folder}
    found = {**family.leader.variables, **folder}
    names = (*filter(procfs.is_launch_variable, sorted(found)), "PWD", "WORLD_SIZE", "SLURM_JOB_ID")
    kept = (f"{name}={found[name]}" for name in names if name in found)
    return (*kept, *family.leader.other_variables)


def _matched_candidate(processes: Sequence[Process]) -> Candidate:
    """A pattern may match any program, such as the shell that started the trainer."""
    leader, main = processes[0], processes[-1]
    streams = (main.stream(descriptor) for descriptor in (1, 2))
    stdout, stderr = (
        families.Destination("file", each.target)
        if each and each.is_on_disk
        else families.Destination("unknown")
        for each in streams
    )
    return _candidate(Family(tuple(processes), leader, main, (), stdout, stderr))
