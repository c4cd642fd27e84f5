"""Links runs to the Slurm jobs that train them, and notices when a job ends."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from runs.alerts.models import Pulse
from runs.hosts import slurm
from runs.hosts.models import Host
from runs.hosts.slurm import Job
from runs.hosts.watchers import Fence
from runs.models import Run
from runs.remote.files import Files
from runs.trainers.endings import HostEvidence
from runs.trainers.linking import Candidate
from runs.trainers.models import Link, Trainer
from runs.trainers.tracking import Tracker

# Clusters ask their users not to poll the scheduler often. It is asked sooner only for a new run,
# and for a short while after a running job's run has gone quiet.
_USUAL_SECONDS = 60
_SOONEST_SECONDS = 15
_QUIET_FOR = timedelta(minutes=2)
_LEAST_QUIET = timedelta(seconds=4)
_NO_SLURM_SECONDS = 3600
_TICK_SECONDS = 3
# A log that is written this long after a job's end has another writer.
_LATE_WRITE = timedelta(minutes=2)
_ALIVE = slurm.RUNNING | slurm.PAUSED


class JobWatcher:
    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self._tracker = Tracker(fence)
        self._asked_at = -float(_NO_SLURM_SECONDS)
        self._asked_for: set[tuple[int, str]] = set()
        self._has_slurm: bool | None = None
        self._has_running_jobs = False

    def load(self, host: Host) -> None:
        self._host = host
        self._is_loaded = False

    def check(self, files: Files) -> float | None:
        waited_seconds = time.monotonic() - self._asked_at
        if waited_seconds < _SOONEST_SECONDS:
            return _SOONEST_SECONDS - waited_seconds
        if not self._is_loaded:
            self._tracker.load(self._host)
            self._is_loaded = True
        runs = [run for run in self._tracker.runs.values() if not run.frozen]
        if not (runs or self._has_running_jobs):
            return None
        is_needed = self._has_slurm or any(run.slurm_job for run in runs)
        rest_seconds = (_USUAL_SECONDS if is_needed else _NO_SLURM_SECONDS) - waited_seconds
        is_new = not {(run.pk, run.slurm_job) for run in runs} <= self._asked_for
        if rest_seconds > 0 and not (is_needed and is_new) and not self._has_quiet_run():
            return _TICK_SECONDS if self._has_running_jobs else rest_seconds
        self._ask(files, runs)
        return _SOONEST_SECONDS

    def _has_quiet_run(self) -> bool:
        if not self._has_running_jobs:
            return False
        jobs = Trainer.objects.living().filter(run__host=self._host, pid=None)
        signs = jobs.annotate(last_row_at=Max("run__logs__last_row_at")).values_list(
            "started_at", "last_row_at", "run__pulse__longest_pause_seconds"
        )
        now = timezone.now()
        for started_at, last_row_at, pause_seconds in signs:
            usual = max(_LEAST_QUIET, timedelta(seconds=1.5 * (pause_seconds or 0)))
            if usual < now - max(started_at, last_row_at or started_at) < usual + _QUIET_FOR:
                return True
        return False

    def _ask(self, files: Files, runs: Sequence[Run]) -> None:
        self._asked_at = time.monotonic()
        self._asked_for = {(run.pk, run.slurm_job) for run in runs}
        living = [trainer for trainer in self._tracker.living() if not trainer.pid]
        states = dict(Pulse.objects.filter(run__in=runs).values_list("run", "slurm_state"))
        wanted = {run.slurm_job for run in runs if states.get(run.pk) not in slurm.ENDED}
        try:
            jobs = slurm.jobs(files, (wanted | {each.slurm_job for each in living}) - {""})
        except slurm.SlurmError as error:
            # Nothing is known, so nothing changes. `tailboard doctor` names the cause.
            self._has_slurm = not isinstance(error, slurm.NoSlurm)
            return
        self._has_slurm = True
        for trainer in living:
            self._follow(files, trainer, jobs)
        for run in runs:
            if run.slurm_job and (job := slurm.summary_of(run.slurm_job, jobs)):
                self._record_state(run, job.state, states.get(run.pk))
                self._link_given(files, run, job)
        self._link_others(files, runs, jobs)
        self._has_running_jobs = any(not trainer.pid for trainer in self._tracker.living())

    def _follow(self, files: Files, trainer: Trainer, jobs: Sequence[Job]) -> None:
        if (job := slurm.summary_of(trainer.slurm_job, jobs)) is None:
            return
        # A job that is requeued starts again under the same id. An array's tasks start in turn.
        has_new_start = job.state in _ALIVE and job.start_time != trainer.start_ticks
        was_requeued = job.id == trainer.slurm_job and (job.state in slurm.QUEUED or has_new_start)
        if job.state in slurm.ENDED or was_requeued:
            self._tracker.end(files, trainer, HostEvidence(slurm_state=job.state))
        else:
            self._tracker.update(trainer, is_stopped=job.state in slurm.PAUSED)

    def _link_given(self, files: Files, run: Run, job: Job) -> None:
        """The job that the run was added with. It may end before it is seen running."""
        if self._tracker.pattern_of(run) or run.trainers.living().filter(slurm_job=run.slurm_job):
            return
        candidate = _candidate(job, run.slurm_job)
        if job.state in _ALIVE and not run.trainers.filter(
            ended_at__gt=candidate.started_at
        ).exclude(pid=None):
            self._tracker.add(run, candidate, Link.CHOSEN)
        elif job.state in slurm.ENDED - {slurm.GONE} and not run.trainers.exists():
            written_at = run.logs.aggregate(at=Max("modified_at"))["at"]
            ended_at = datetime.fromtimestamp(job.end_time or 0, UTC)
            if job.end_time and written_at and written_at > ended_at + _LATE_WRITE:
                return
            if trainer := self._tracker.add(run, candidate, Link.CHOSEN):
                self._tracker.end(files, trainer, HostEvidence(slurm_state=job.state))

    def _link_others(self, files: Files, runs: Sequence[Run], jobs: Sequence[Job]) -> None:
        def is_free(run: Run) -> bool:
            given = slurm.summary_of(run.slurm_job, jobs) if run.slurm_job else None
            return not self._tracker.pattern_of(run) and (not given or given.state in slurm.ENDED)

        taken = {run.slurm_job for run in runs}
        running = [job for job in jobs if job.state in slurm.RUNNING and job.id not in taken]
        candidates = [_candidate(job, job.id) for job in running]
        choices = self._tracker.choose(files, [*filter(is_free, runs)], candidates)
        for run_id, choice in choices.items():
            for candidate, link in choice.added.items():
                self._tracker.add(self._tracker.runs[run_id], candidate, link)
            self._tracker.record_search(self._tracker.runs[run_id], tied_jobs=choice.tied)

    def _record_state(self, run: Run, state: str, before: str | None) -> None:
        if state[:40] != before:
            with transaction.atomic():
                self._fence.hold()
                fields = {"slurm_state": state[:40], "slurm_changed_at": timezone.now()}
                Pulse.objects.update_or_create(run=run, defaults=fields)


def _start(job: Job) -> datetime:
    return datetime.fromtimestamp(job.start_time, UTC) if job.start_time else timezone.now()


def _candidate(job: Job, job_id: str) -> Candidate:
    command = (job.command or job.name,)
    return Candidate(
        started_at=_start(job),
        start_ticks=job.start_time,
        slurm_job=job_id,
        arguments=command,
        script_arguments=command,
        folder=job.folder,
        output=job.output,
        error_output=job.error_output,
    )
